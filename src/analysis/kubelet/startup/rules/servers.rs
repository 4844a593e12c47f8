//! Rules on the kubelet's ports, its TLS settings and its logs.

use std::collections::BTreeSet;

use mcfgd_core::base::text::list;
use serde_json::Value;

use super::findings::Findings;
use crate::kubelet::{
    discovery::version::KNOWN, schema::quantity::Quantity, startup::problem::Consequence,
};

pub fn check(found: &mut Findings) {
    ports(found);
    tls(found);
    curves(found);
    logs(found);
}

fn ports(found: &mut Findings) {
    let config = found.config;
    let is_open = |key: &str| config.int(key) > 0 && (key != "port" || config.is("enableServer"));
    let address = config.text("address");
    let healthz_address = config.text("healthzBindAddress");
    let is_wildcard = |address| matches!(address, "0.0.0.0" | "::");
    let share_address =
        address == healthz_address || is_wildcard(address) || is_wildcard(healthz_address);
    for keys @ [one, other] in [
        ["readOnlyPort", "port"],
        ["healthzPort", "port"],
        ["healthzPort", "readOnlyPort"],
    ] {
        let collide =
            config.int(one) == config.int(other) && (one != "healthzPort" || share_address);
        if is_open(one) && is_open(other) && collide {
            found.stops(
                &keys,
                format!("`{one}` and `{other}` are both {}", config.int(one)),
                "choose a free port",
            );
        }
    }
    if config.get("port") == 0 {
        found.stops(
            &["port"],
            "`port` must be between 1 and 65535",
            "correct the value",
        );
    }
}

fn tls(found: &mut Findings) {
    let config = found.config;
    let keys @ [certificate, key] = ["tlsCertFile", "tlsPrivateKeyFile"];
    if config.is("enableServer") && config.is_set(certificate) != config.is_set(key) {
        found.stops(
            &keys,
            format!("`{certificate}` and `{key}` need each other"),
            "set both or neither",
        );
    }
    let needed = [
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    ];
    let suites = config.items("tlsCipherSuites");
    let are_used = config.is("enableServer") && config.text("tlsMinVersion") != "VersionTLS13";
    if are_used
        && !suites.is_empty()
        && !suites
            .iter()
            .any(|suite| needed.iter().any(|name| suite == name))
    {
        let remedy = format!("add {}", needed.join(" or "));
        found.stops(
            &["tlsCipherSuites", "tlsMinVersion"],
            "`tlsCipherSuites` lacks a suite that HTTP/2 needs",
            remedy,
        );
    }
}

fn curves(found: &mut Findings) {
    const KEY: &str = "tlsCurvePreferences";
    /// The IDs that Go 1.26 has: P-256, P-384, P-521, X25519, and the three hybrids with ML-KEM.
    const CURVES: [i64; 7] = [23, 24, 25, 29, 4587, 4588, 4589];
    let config = found.config;
    let mut seen = BTreeSet::new();
    for id in config.items(KEY).iter().filter_map(Value::as_i64) {
        if !seen.insert(id) {
            found.stops(&[KEY], format!("`{KEY}` has {id} twice"), "remove one");
        } else if !CURVES.contains(&id) {
            let consequence = if KNOWN.contains(&config.release) {
                Consequence::Stops
            } else {
                Consequence::Uncertain
            };
            let cause = format!(
                "`{KEY}` has {id}, which is not a curve that mcfgd knows the kubelet to support"
            );
            found.add(
                consequence,
                &[KEY],
                cause,
                format!("choose from {}", list(CURVES)),
            );
        }
    }
}

fn logs(found: &mut Findings) {
    let config = found.config;
    // A zero in a file means the default, so only the flag can give this value.
    let flush = "logging.flushFrequency";
    if config.release >= 35 && config.text(flush) == "0s" {
        found.stops(
            &[flush],
            format!("`{flush}` must be above zero"),
            "correct the value",
        );
    }
    if config.text("logging.format") == "json" {
        found.needs_gate("logging.format", "LoggingBetaOptions");
        if config.is_set("logging.vmodule") {
            let cause = "`logging.vmodule` works only with the text format";
            found.stops(
                &["logging.vmodule", "logging.format"],
                cause,
                "remove one of the two",
            );
        }
    }
    for format in ["text", "json"] {
        let [split, buffer] = ["splitStream", "infoBufferSize"]
            .map(|name| format!("logging.options.{format}.{name}"));
        if config.is(&split) {
            found.needs_gate(&split, "LoggingAlphaOptions");
        }
        if Quantity::parse(config.text(&buffer)).is_some_and(|size| size.nanos != 0) {
            found.needs_gate(&buffer, "LoggingAlphaOptions");
        }
    }
    let keys @ [query, handler] = ["enableSystemLogQuery", "enableSystemLogHandler"];
    if config.is(query) && config.get(handler) == false {
        found.stops(
            &keys,
            format!("`{query}` needs `{handler}`"),
            format!("set `{handler}: true`"),
        );
    }
    let key = "showHiddenMetricsForVersion";
    let previous = format!("1.{}", config.release.saturating_sub(1));
    if config.is_set(key) && config.text(key) != previous {
        let remedy = "it must follow every upgrade, so remove it when you can";
        found.stops(
            &[key],
            format!("`{key}` must name the release before the kubelet's"),
            remedy,
        );
    }
}
