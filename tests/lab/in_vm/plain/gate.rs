//! What the health gate and the drain need a real kernel for: pod cgroups, and a clock that can be set.

use serde_json::json;

use crate::{
    gate::{no_trial_remains, pods, starts_a_pod},
    harness::{Vm, wait_for},
    objects::{files, object, policy, snippet},
};

#[test]
#[ignore = "needs the lab"]
fn a_limit_under_which_no_pod_starts_is_rolled_back() {
    let vm = Vm::shared();
    let lab = vm.lab();
    lab.pod(9, "steady", &["--labels", "work=yes"]);
    let running = pods(lab, "work");
    // The gate waits this long for the trial pod. `VM_START_TIMEOUT` gives a busy machine more.
    let timeout = std::env::var("VM_START_TIMEOUT").unwrap_or("90s".to_owned());
    vm.write(
        "/etc/mcfgd/config.yaml",
        &format!("settleTime: 2s\nstartTimeout: {timeout}\n"),
    );
    let enable =
        vm.sh("cat /examples/kubelet/config-dir.yaml; echo ---; cat /examples/kubelet/policy.yaml");

    vm.apply(&(enable + &snippet("pids", "podPidsLimit: 1")))
        .exits(3)
        .says("a trial pod did not start");
    assert_eq!(pods(lab, "work"), running);
    starts_a_pod(lab, 9);
    no_trial_remains(&vm);
}

#[test]
#[ignore = "needs the lab"]
fn a_step_of_the_clock_does_not_force_a_drain() {
    let vm = Vm::shared();
    vm.lab().pod(9, "bare", &[]);
    vm.add_settings("unattendedDisruption: true");
    let force = object(
        "MachineConfiguration",
        "cluster",
        json!({"drain": {"forceAfter": "1h"}}),
    );
    vm.drop_manifest(
        "a",
        &(files("a", &[("/etc/a", "1")]) + &policy("a", "/etc/a", &["Drain"]) + &force),
    );
    let until = || {
        vm.status()["blockingPods"][0]["until"]
            .as_str()
            .map(|time| time.parse::<jiff::Timestamp>().unwrap())
    };
    wait_for("the drain", || until().is_some());
    let before = until().unwrap();

    vm.sh("date -s '+2 hours'");
    let moved = || until().unwrap().duration_since(before).as_secs();
    wait_for("the drain to notice", || moved() > 0);
    assert!((7195..=7205).contains(&moved()), "{}", moved());
    assert_eq!(
        vm.lab()
            .kubectl("get pod bare -o jsonpath={.status.phase}{.metadata.deletionTimestamp}"),
        "Running"
    );
    vm.sh("date -s '-2 hours'");
}
