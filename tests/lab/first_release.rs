//! State that the first release left in each phase of a change, which this build must carry on.
//!
//! Each folder in state-1/ was copied from a node after its `mcfgd apply` was killed or had ended. The node had
//! `v=old` in /etc/app/start, and was changing that to `v=new` or to a line that fails. Never make them anew.

use serde_json::{Value, json};

use crate::harness::{Lab, Node, source, wait_for};

const STATE: &str = "/var/lib/mcfgd/state.json";
const START: &str = "/etc/app/start";

/// Puts the node as the fixture has it, with its journal in the present boot.
fn restore(node: &Node, fixture: &str) {
    node.sh(&format!(
        "cd /fixtures/{fixture}; rm -rf /var/lib/mcfgd; cp -r state /var/lib/mcfgd
        cp app.yaml /etc/mcfgd/manifests; cp start {START}"
    ));
    let mut state: Value = serde_json::from_str(&node.read(STATE)).unwrap();
    assert_eq!(state["format"], 1);
    if state["journal"].is_object() {
        let started: u64 = node
            .unit_property("app.service", "InactiveExitTimestampMonotonic")
            .parse()
            .unwrap();
        state["journal"]["mark"] = json!({"boot": node.boot_id().trim(), "micros": started + 1});
        node.write(STATE, &state.to_string());
    }
}

#[test]
#[ignore = "needs the lab"]
fn what_the_first_release_left_is_carried_on() {
    let lab = Lab::with_api();
    let node = lab.create(1);
    node.copy_in(source("tests/lab/state-1"), "/fixtures");
    node.start();
    node.add_app("[Unit]\nStartLimitIntervalSec=0");

    // The fixture, whether the app had been restarted onto its file, and then what must come of it.
    for (fixture, had_restarted, exit, start, restarts) in [
        ("write", false, 0, "v=new\n", 1),
        ("act", false, 0, "v=new\n", 1),
        ("verify", true, 0, "v=new\n", 0),
        ("verify-bad", true, 3, "v=old\n", 1),
        ("back-write", false, 3, "v=old\n", 1),
        ("back-act", false, 3, "v=old\n", 1),
        ("back-verify", true, 3, "v=old\n", 0),
        ("held", false, 0, "v=old\n", 0),
        ("paused", false, 1, "v=old\n", 0),
    ] {
        println!("{fixture}");
        let mut starts = node.app_starts();
        if had_restarted {
            node.sh(&format!(
                "cp /fixtures/{fixture}/start {START}; systemctl restart app"
            ));
            starts += 1;
        }
        restore(&node, fixture);
        node.mcfgd("apply").exits(exit);
        assert_eq!(
            (node.read(START).as_str(), node.app_starts()),
            (start, starts + restarts)
        );
        assert_eq!(
            [&node.status()["verified"], &node.status()["rollbacks"]],
            [&json!(true), &json!(u8::from(exit == 3))]
        );
    }
    node.sh("mcfgd resume; mcfgd apply");
    assert_eq!(node.read(START), "v=new\n");

    // The first release could leave this, if it rolled back with its state's disk full.
    restore(&node, "verify-bad");
    node.write(START, "v=old\n");
    node.mcfgd("apply").exits(3);
    assert_eq!(node.read(START), "v=old\n");

    restore(&node, "rolled-back");
    node.wait_for_status(
        "Degraded",
        "was rolled back: app.service exited with status 1",
    );

    let cordon = || {
        lab.kubectl("cordon node1");
        lab.kubectl("annotate node node1 machineconfiguration.alauda.io/cordoned=true")
    };
    let is_cordoned = || lab.kubectl("get node node1 -o jsonpath={.spec.unschedulable}") == "true";
    restore(&node, "drain");
    cordon();
    node.wait_for_status("Working", "default/bare");
    node.install_daemon();
    node.wait_for_status("Done", "");
    assert!(node.read(START) == "v=new\n" && !is_cordoned());

    node.sh("systemctl stop mcfgd");
    restore(&node, "reboot");
    cordon();
    let boot = node.boot_id();
    // The reboot may end the command before it has exited.
    node.try_sh("mcfgd apply");
    node.wait_for_boot(&boot);
    assert_eq!(node.wait_for_status("Done", "")["revision"], 2);
    wait_for("the uncordon", || !is_cordoned());
}
