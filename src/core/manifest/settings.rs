//! `spec.settings` of a MachineConfiguration. A node's config.yaml has the same keys, and others.

use std::{net::SocketAddr, time::Duration};

use serde_json::Value;

use crate::{
    base::{Diagnostics, Place},
    yaml::{Field, Fields, Shape},
};

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
const MOST_HISTORY: u32 = 1000;
const DRIFT: [(&str, &str); 2] = [("repair", "repair"), ("report", "report")];
const LOG_LEVELS: [(&str, &str); 2] = [("info", "info"), ("debug", "debug")];

type Reader = fn(&Field, &mut Diagnostics) -> Option<Value>;

const READERS: [(&str, Reader); 9] = [
    ("settleTime", |field, found| wait(field, 0, found)),
    ("startTimeout", |field, found| wait(field, 1, found)),
    ("bootTimeout", |field, found| wait(field, 1, found)),
    ("trialPod", boolean),
    ("drift", |field, found| {
        field.one_of(&DRIFT, found).map(Value::from)
    }),
    ("historyLimit", |field, found| {
        field.number(MOST_HISTORY, found).map(Value::from)
    }),
    ("logLevel", |field, found| {
        field.one_of(&LOG_LEVELS, found).map(Value::from)
    }),
    ("publishLogs", boolean),
    ("metricsAddress", address),
];

pub fn shape() -> Shape {
    let settle_time = Shape::duration("How long a service must stay up. The default is `10s`.");
    let start_timeout =
        Shape::duration("How long a service may take to start. The default is `90s`.");
    let boot_timeout =
        Shape::duration("How long the boot after a Reboot may take. The default is `10m`.");
    let trial_pod = Shape::boolean("Whether the health gate starts a pod. The default is true.");
    let drift = Shape::one_of(
        "What to do when someone else changes a managed file. The default is `repair`.",
        &DRIFT,
    );
    let history_limit = Shape::int32("How many changes a node's history keeps. The default is 20.")
        .min(0)
        .max(MOST_HISTORY as usize);
    let log_level = Shape::one_of(
        "How much the daemon logs. The default is `info`.",
        &LOG_LEVELS,
    );
    let publish_logs = Shape::boolean(
        "Whether a failed service's last log lines are put on the Node. They may hold secrets. The default is false.",
    );
    let metrics_address = Shape::string(
        "Where the daemon serves metrics, as in `0.0.0.0:9477`. The default is nowhere.",
    )
    .max(64);
    Shape::map("Settings of mcfgd on the nodes. A key in a node's own config.yaml wins.")
        .optional("settleTime", settle_time)
        .optional("startTimeout", start_timeout)
        .optional("bootTimeout", boot_timeout)
        .optional("trialPod", trial_pod)
        .optional("drift", drift)
        .optional("historyLimit", history_limit)
        .optional("logLevel", log_level)
        .optional("publishLogs", publish_logs)
        .optional("metricsAddress", metrics_address)
}

/// Takes these keys from `fields`. A value that is at fault is left out.
pub fn read(fields: &mut Fields, found: &mut Diagnostics) -> Vec<(String, Value, Place)> {
    let mut settings = Vec::new();
    for (key, reader) in READERS {
        if let Some(field) = fields.take(key)
            && let Some(value) = reader(&field, found)
        {
            settings.push((key.to_owned(), value, field.node.place.clone()));
        }
    }
    settings
}

fn boolean(field: &Field, found: &mut Diagnostics) -> Option<Value> {
    field.boolean(found).map(Value::from)
}

fn wait(field: &Field, least_seconds: u64, found: &mut Diagnostics) -> Option<Value> {
    let wait = field.duration(found)?;
    if (Duration::from_secs(least_seconds)..=LONGEST_WAIT).contains(&wait) {
        return Some(format!("{}s", wait.as_secs_f64()).into());
    }
    let remedy = format!("give from {least_seconds}s to 24h");
    found.push(field.error("is out of range").help(remedy));
    None
}

fn address(field: &Field, found: &mut Diagnostics) -> Option<Value> {
    let address = field.string(found)?.parse::<SocketAddr>();
    let fault = |_| {
        let fault = field.error("is not valid");
        fault.help("write it as 127.0.0.1:9477")
    };
    Some(found.record(address.map_err(fault))?.to_string().into())
}
