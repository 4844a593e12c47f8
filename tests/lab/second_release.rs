//! State of format 2, as its release left it in each condition, which this build must open whole and carry on.
//!
//! Each folder in state-2/ was copied from a node whose /etc/app/start had been `v=old`. Never make them anew.

use serde_json::{Value, json};

use crate::harness::{Lab, Node, source, wait_for};

const STATE: &str = "/var/lib/mcfgd/state.json";

/// Puts the node as the fixture has it, in the present boot and with the present kubelet.
fn restore(node: &Node, fixture: &str) -> Value {
    node.sh(&format!(
        "cd /fixtures/{fixture}; rm -rf /var/lib/mcfgd /etc/mcfgd/manifests; cp -r state /var/lib/mcfgd; cp -r manifests /etc/mcfgd
        cp start /etc/app/start; systemctl restart app"
    ));
    let text = node.read(STATE);
    let stored: Value = serde_json::from_str(&text).unwrap();
    let text = text.replace(stored["boot"].as_str().unwrap(), node.boot_id().trim());
    let mut state: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(state["format"], 2);
    if let Some(micros) = state.pointer_mut("/activity/applying/mark/micros") {
        *micros = json!(1);
    }
    if let Some(invocation) = state.pointer_mut("/deferred/invocation") {
        *invocation = json!(node.invocation("kubelet.service"));
    }
    node.write(STATE, &state.to_string());
    state
}

/// `cure` ends the condition, and the node must then be verified with its history whole.
#[track_caller]
fn check(node: &Node, fixture: &str, prepare: &str, (state, words): (&str, &str), cure: &str) {
    println!("---- {fixture}");
    let stored = restore(node, fixture);
    node.sh(prepare);
    let status = node.wait_for_status(state, words);
    assert_eq!(
        [&status["rollbacks"], &status["revision"]],
        [&stored["rollbacks"], &stored["current"]["number"]]
    );
    assert_eq!(
        node.history().len(),
        stored["history"].as_array().unwrap().len()
    );
    node.sh(cure);
    wait_for("the node to be verified", || {
        node.status()["verified"] == true
    });
    node.mcfgd("reset").exits(0);
    assert_eq!(node.read("/etc/app/start"), "true\n");
}

#[test]
#[ignore = "needs the lab"]
fn what_format_2_held_in_each_condition_is_carried_on() {
    let lab = Lab::with_api();
    let node = lab.create(1);
    node.copy_in(source("tests/lab/state-2"), "/fixtures");
    node.start();
    node.write("/etc/mcfgd/config.yaml", "settleTime: 1s\n");
    node.add_app("[Unit]\nStartLimitIntervalSec=0");
    let drop_in = "cp -r /fixtures/deferred/kubelet.service.d /etc/systemd/system; mkdir /etc/kubernetes/kubelet.conf.d";
    let next_start = "systemctl daemon-reload; systemctl restart kubelet; mcfgd apply";
    let rolls_back = "mcfgd apply || [[ $? == 3 ]]; grep v=old /etc/app/start";

    for (fixture, prepare, expected, cure) in [
        ("proven", ":", ("Done", ""), ":"),
        (
            "held-and-paused",
            ":",
            ("Done", "paused until `mcfgd resume`; held at revision 1"),
            ":",
        ),
        (
            "rolled-back",
            ":",
            (
                "Degraded",
                "was rolled back: app.service exited with status 1",
            ),
            ":",
        ),
        (
            "unit-stopped",
            "systemctl stop app",
            ("Done", "app.service was stopped"),
            "systemctl start app",
        ),
        (
            "check-fails",
            "touch /run/broken",
            ("Done", "the health check sound fails"),
            "rm /run/broken; mcfgd apply",
        ),
        (
            "no-trial",
            "echo 1 >/etc/k",
            ("Done", "no trial pod was started"),
            "mcfgd apply",
        ),
        (
            "unhealthy",
            "touch /run/broken; systemctl restart app",
            ("Degraded", "needs a person"),
            "rm /run/broken; systemctl restart app",
        ),
        (
            "verify",
            ":",
            ("Working", "checking health"),
            "mcfgd apply; grep v=new /etc/app/start",
        ),
        (
            "back-verify",
            ":",
            ("Working", "back, since app.service exited"),
            rolls_back,
        ),
        (
            "draining",
            ":",
            ("Working", "default/bare"),
            "mcfgd apply; grep v=new /etc/app/start",
        ),
        (
            "deferred",
            drop_in,
            ("Done", "until the kubelet next starts"),
            next_start,
        ),
    ] {
        check(&node, fixture, prepare, expected, cure);
    }

    restore(&node, "api-away");
    lab.without_api(|| {
        assert_eq!(
            node.wait_for_status("Done", "the API server is away")["verified"],
            false
        )
    });
    wait_for("the node to be verified", || {
        node.status()["verified"] == true
    });
}
