//! A node whose image has manifests, one of them with a Reboot.

use std::fs;

use crate::{
    harness::{Kubeadm, Node, source},
    objects::{MANIFESTS, files, policy, snippet},
};

const JOURNAL: &str = "/etc/systemd/journald.conf.d/90-image.conf";

pub fn put_manifests_in_image(node: &Node) {
    node.add_mcfgd("");
    let host = [
        ("/etc/at-boot", "1"),
        (JOURNAL, "[Journal]\nRuntimeMaxUse=77M\nSystemMaxUse=77M\n"),
    ];
    let manifests = snippet("pods", "maxPods: 77")
        + &files("host", &host)
        + &policy("journal", JOURNAL, &["Restart systemd-journald.service"]);
    let folder = node.path(MANIFESTS);
    fs::write(folder.join("image.yaml"), manifests).unwrap();
    let reboot = policy("reboot", "/etc/at-boot", &["Reboot"]);
    fs::write(folder.join("reboot.yaml"), reboot).unwrap();
    node.copy_in(source("systemd"), "/usr/lib/systemd/system");
    node.offline(&format!(
        "cp /examples/kubelet/{{policy,config-dir}}.yaml {MANIFESTS}; systemctl enable mcfgd.service"
    ));
}

pub fn has_joined_with_them(cluster: &Kubeadm, node: &Node) {
    let limit = cluster.kubectl("get node node2 -o jsonpath='{.status.capacity.pods}'");
    assert_eq!(limit, "77");
    // journald starts long before mcfgd does.
    let log = node.sh("journalctl -q -u systemd-journald");
    assert!(log.contains("max 77.0M"), "{log}");

    let status = node.wait_for_status("Working", "waits for `mcfgd apply`");
    assert!(status["pendingActions"].to_string().contains("Reboot"));
    assert_eq!(node.read("/etc/at-boot"), "1");
    node.mcfgd("status").says("written, action pending");
    node.sh(&format!("rm {MANIFESTS}/reboot.yaml"));
    assert_eq!(node.wait_for_status("Done", "")["rollbacks"], 0);
    super::wait_until_verified(node);
    node.sh("systemctl stop mcfgd");
}
