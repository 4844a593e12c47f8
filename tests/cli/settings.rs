//! `spec.settings` in a MachineConfiguration.

use serde_json::{Value, json};

use crate::support::*;

fn settings(name: &str, settings: Value) -> String {
    let spec = json!({"settings": settings});
    object("MachineConfiguration", json!({"name": name}), spec)
}

#[test]
fn settings_hold_once_they_are_applied_unless_the_nodes_file_has_the_key() {
    let host = Host::new();
    let revisions_after_a_change = |text: &str| {
        host.apply(config("a", [file("/etc/a", text)])).exits(0);
        host.json("history")["revisions"].as_array().unwrap().len()
    };
    host.apply(settings("s", json!({"historyLimit": 1})))
        .exits(0);
    assert_eq!(["1", "2"].map(revisions_after_a_change), [1, 1]);

    host.write("/etc/mcfgd/config.yaml", "historyLimit: 2\n");
    assert_eq!(["3", "4"].map(revisions_after_a_change), [2, 2]);

    host.remove("/etc/mcfgd/config.yaml");
    host.run("delete s").exits(0);
    assert_eq!(["5", "6"].map(revisions_after_a_change), [2, 3]);
}

#[test]
fn settings_are_checked_and_must_agree() {
    let host = Host::new();
    let minute = settings("a", json!({"settleTime": "1m"}));
    host.pipe(
        "validate -",
        minute.clone() + &settings("b", json!({"settleTime": "60s"})),
    )
    .exits(0);
    host.pipe(
        "validate -",
        minute + &settings("b", json!({"settleTime": "2m"})),
    )
    .exits(1)
    .says("two values of the setting settleTime disagree");
    for (wrong, fault) in [
        (
            json!({"source": "cluster"}),
            "unknown field `spec.settings.source`",
        ),
        (json!({"startTimeout": "0s"}), "give from 1s to 24h"),
        (json!({"trialpod": false}), "did you mean `trialPod`?"),
        (
            json!({"metricsAddress": ":9477"}),
            "write it as 127.0.0.1:9477",
        ),
    ] {
        host.pipe("validate -", settings("a", wrong))
            .exits(1)
            .says(fault);
    }
}
