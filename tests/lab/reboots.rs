//! What stands in the way of a Reboot: an inhibitor, and a state folder that does not last.

use crate::{
    harness::{Lab, Node, wait_for},
    objects::{files, policy},
};

const UNATTENDED: &str = "settleTime: 2s\nunattendedDisruption: true\n";
const RESCUE_RECORD: &str = "/etc/systemd/mcfgd-rescue.json";

fn change_with_reboot() -> String {
    files("a", &[("/etc/a", "1")]) + &policy("a", "/etc/a", &["Reboot"])
}

fn is_cordoned(node: &Node) -> bool {
    let cordon = "get node node1 -o jsonpath={.spec.unschedulable}";
    node.lab().kubectl(cordon) == "true"
}

/// Has each boot remove these paths before mcfgd starts.
fn lose_at_each_boot(node: &Node, paths: &[&str]) {
    let lines: String = paths.iter().map(|path| format!("R! {path}\n")).collect();
    node.write("/etc/tmpfiles.d/lose.conf", &lines);
}

/// Waits for the one reboot, and shows that no boot leads to another.
fn reboots_only_once(node: &Node, old_boot: &str) {
    node.wait_for_boot(old_boot);
    for _ in 0..2 {
        let boot = node.boot_id();
        node.wait_for_status("Degraded", "lost its state");
        assert!(!node.exists("/etc/a"));
        assert_eq!(node.boot_id(), boot);
        node.crash();
    }
    node.wait_for_status("Degraded", "lost its state");
}

fn waits_for_an_inhibitor(node: &Node, state: &str) {
    node.write("/etc/mcfgd/config.yaml", UNATTENDED);
    node.install_daemon();
    node.sh("systemd-run --unit updater systemd-inhibit --what=shutdown --who=updater --why='packages are being installed' sleep infinity");
    wait_for("the inhibitor", || {
        node.sh("systemd-inhibit --list").contains("updater")
    });
    let old_boot = node.boot_id();

    node.drop_manifest("a", &change_with_reboot());
    let status = node.wait_for_status("Working", "updater (packages are being installed)");
    assert!(
        status["reason"].as_str().unwrap().contains(state),
        "{status}"
    );
    assert_eq!(node.boot_id(), old_boot);

    node.try_sh("systemctl stop updater");
    node.wait_for_boot(&old_boot);
    assert_eq!(node.wait_for_status("Done", "")["rollbacks"], 0);
    assert_eq!(node.read("/etc/a"), "1");
    assert!(!node.exists(RESCUE_RECORD));

    // This boot follows no change.
    node.crash();
    assert_eq!(
        node.unit_property("mcfgd-rescue.service", "ConditionResult"),
        "no"
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_reboot_waits_for_a_block_inhibitor() {
    waits_for_an_inhibitor(&Lab::new().boot(1), "applying");
}

#[test]
#[ignore = "needs the lab"]
fn in_a_cluster_it_waits_before_it_writes() {
    waits_for_an_inhibitor(&Lab::with_api().boot(1), "draining");
}

#[test]
#[ignore = "needs the lab"]
fn a_node_in_no_cluster_that_loses_its_state_at_each_boot_reboots_once() {
    let node = Lab::new().boot(1);
    node.write("/etc/mcfgd/config.yaml", UNATTENDED);
    node.install_daemon();
    lose_at_each_boot(&node, &["/var/lib/mcfgd", "/etc/a"]);
    let old_boot = node.boot_id();
    node.drop_manifest("a", &change_with_reboot());
    reboots_only_once(&node, &old_boot);

    // Once the state has outlived a boot, the change goes through by itself.
    lose_at_each_boot(&node, &[]);
    node.crash();
    node.wait_for_status("Done", "");
    assert_eq!(node.read("/etc/a"), "1");
    assert!(!node.exists(RESCUE_RECORD));
}

#[test]
#[ignore = "needs the lab"]
fn the_node_object_alone_ends_a_reboot_loop_and_a_cordon() {
    let node = Lab::with_api().boot(1);
    node.write("/etc/mcfgd/config.yaml", UNATTENDED);
    node.install_daemon();
    lose_at_each_boot(&node, &["/var/lib/mcfgd", "/etc/a", RESCUE_RECORD]);
    let old_boot = node.boot_id();
    node.drop_manifest("a", &change_with_reboot());
    reboots_only_once(&node, &old_boot);
    wait_for("the cordon to go", || !is_cordoned(&node));

    lose_at_each_boot(&node, &[]);
    let old_boot = node.boot_id();
    node.try_sh("mcfgd resume");
    node.wait_for_boot(&old_boot);
    node.wait_for_status("Done", "");
    assert!(!is_cordoned(&node));
    let annotations = "get node node1 -o jsonpath={.metadata.annotations}";
    assert!(
        !node
            .lab()
            .kubectl(annotations)
            .contains("machineconfiguration")
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_state_folder_in_memory_allows_only_files_in_memory() {
    let node = Lab::new().boot(1);
    node.sh(
        "mkdir /var/lib/mcfgd /mnt/memory /mnt/disk /srv/volatile /srv/kept
             mount -t tmpfs state /var/lib/mcfgd
             mount -t tmpfs memory /mnt/memory
             overlay() {
               mkdir $1/upper $1/work
               mount -t overlay -o lowerdir=$2,upperdir=$1/upper,workdir=$1/work overlay $2
             }
             overlay /mnt/memory /srv/volatile
             overlay /mnt/disk /srv/kept",
    );
    node.apply(&files(
        "a",
        &[("/run/a", "1"), ("/srv/volatile/new/a", "1")],
    ))
    .exits(0);

    for path in ["/etc/b", "/srv/kept/b"] {
        let kept = files("b", &[(path, "1")]);
        for command in ["plan", "apply"] {
            let run = node.feed(&format!("mcfgd {command} -f -"), &kept);
            run.wait().exits(1).says(&format!("{path} would outlive"));
        }
    }
    node.drop_manifest("b", &files("b", &[("/etc/b", "1")]));
    node.wait_for_status("Degraded", "/etc/b would outlive");

    // An image is built wherever there is room.
    node.sh("mkdir -p /srv/image/var; mount -t tmpfs var /srv/image/var");
    node.mcfgd("apply --root /srv/image -f /examples/motd.yaml")
        .exits(0);
}
