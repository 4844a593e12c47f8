//! With SELinux enforcing.

use super::{drop_with_reboot, survives, wait_until_back};
use crate::{
    harness::{Layout, Vm, wait_for},
    objects::{SNIPPETS, snippet},
};

#[test]
#[ignore = "needs the lab"]
fn the_daemon_configures_the_kubelet_reboots_and_undoes_a_bad_fstab() {
    let vm = Vm::create(Layout::Selinux);
    vm.start();
    assert_eq!(vm.sh("getenforce"), "Enforcing\n");
    vm.add_settings("unattendedDisruption: true");
    configures_the_kubelet(&vm);
    reboots(&vm);
    let shutdown =
        vm.sh("journalctl -b -1 -u kubelet -u systemd-logind | grep -iE 'shut|inhibit|reboot'");

    // The root stays read-only, and the state folder is never mounted.
    let fstab = "/dev/vda / ext4 ro 0 0\n/dev/vdb /var ext4 no-such-option 0 0\n";
    survives(&vm, "/etc/fstab", fstab, "emergency mode");
    let wrong_labels = format!("restorecon -Rnv {SNIPPETS} /etc/fstab /etc/systemd /var/lib/mcfgd");
    assert_eq!(vm.sh(&wrong_labels), "");
    assert!(
        shutdown.contains("Shutdown manager processing shutdown event"),
        "{shutdown}"
    );
}

fn configures_the_kubelet(vm: &Vm) {
    let enable = vm.sh("cd /examples/kubelet; cat policy.yaml; echo ---; cat config-dir.yaml");
    let settings = snippet(
        "pods",
        "maxPods: 200\nshutdownGracePeriod: 4s\nlogging: {verbosity: 1}",
    );
    vm.drop_manifest("kubelet", &(enable + &settings));
    wait_for("the snippet", || {
        vm.exists(&format!("{SNIPPETS}/pods.conf"))
    });
    vm.wait_for_daemon("Done");
    assert_eq!(vm.status()["verified"], true);
    assert_eq!(vm.configz()["maxPods"], 200);
}

fn reboots(vm: &Vm) {
    let old_boot = vm.boot_id();
    drop_with_reboot(vm, "a", "/etc/a", "1");
    wait_until_back(vm, &old_boot);
    assert_eq!(vm.wait_for_status("Done", "")["verified"], true);
    assert_eq!(vm.read("/etc/a"), "1");
    assert_eq!(vm.boots(), 2);
}
