//! The harness itself.

use crate::harness::{BINARY, Lab, wait_for};

#[test]
#[ignore = "needs the lab"]
fn a_node_joins_runs_a_pod_survives_a_crash_and_leaves_nothing() {
    let lab = Lab::with_api();
    let node = lab.create(1);
    node.offline("echo early >/usr/early");
    node.protect_usr();
    node.start();
    assert_eq!(node.read("/usr/early"), "early\n");
    assert!(node.try_sh("touch /usr/late").stderr.contains("Read-only"));
    assert!(
        node.kubelet_is_healthy()
            && node.exists("/examples/motd.yaml")
            && !node.exists("/usr/late")
    );
    assert_eq!(node.configz()["maxPods"], 110);
    assert_eq!(
        node.mcfgd("--version").success(),
        lab.hub(&format!("'{BINARY}' --version")).wait().success()
    );

    lab.pod(1, "idle", &["--labels", "app=idle"]);
    lab.restart_api();
    assert_eq!(lab.kubectl("get pods -l app=idle -o name"), "pod/idle\n");

    let sleeper = node.spawn("echo asleep; exec sleep 1000");
    wait_for("the command to start", || sleeper.printed() == "asleep\n");
    sleeper.signal("TERM");
    sleeper.wait().exits(143);

    // As a shutdown ends it.
    node.try_sh(
        "(until grep -q stopped /proc/$$/status; do :; done; kill -KILL $$) & kill -STOP $$",
    )
    .exits(137);

    node.write("/var/it's/kept", "text");
    let invocation = node.unit_property("kubelet.service", "InvocationID");
    node.crash();
    assert_eq!(node.read("/var/it's/kept"), "text");
    assert_ne!(
        node.unit_property("kubelet.service", "InvocationID"),
        invocation
    );

    node.sh("chattr +i /etc/hostname");
    let root = node.path("/");
    drop((node, lab));
    assert!(!root.exists());
}
