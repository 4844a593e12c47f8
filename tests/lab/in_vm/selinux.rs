//! With SELinux enforcing.

use crate::{
    harness::{Layout, Vm},
    objects::{SNIPPETS, snippet},
};

#[test]
#[ignore = "needs the lab"]
fn the_daemon_configures_the_kubelet_and_labels_its_files() {
    let vm = Vm::create(Layout::Selinux);
    vm.start();
    assert_eq!(vm.sh("getenforce"), "Enforcing\n");

    let enable = vm.sh("cd /examples/kubelet; cat policy.yaml; echo ---; cat config-dir.yaml");
    vm.drop_manifest("kubelet", &(enable + &snippet("pods", "maxPods: 200")));
    vm.wait_for_status("Working", "");
    assert_eq!(vm.wait_for_status("Done", "")["verified"], true);
    assert_eq!(vm.configz()["maxPods"], 200);
    let wrong_labels = format!("restorecon -Rnv {SNIPPETS} /etc/systemd/system /var/lib/mcfgd");
    assert_eq!(vm.sh(&wrong_labels), "");
}
