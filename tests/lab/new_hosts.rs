//! Hosts on which mcfgd cannot see a kubelet at work: one that it does not recognise, and one at its first boot.

use std::fs;

use crate::{
    harness::{Lab, source},
    objects::{MANIFESTS, files, policy},
};

#[test]
#[ignore = "needs the lab"]
fn an_unknown_host_says_what_is_not_checked_until_its_unit_is_named() {
    let node = Lab::new().create(1);
    node.offline(
        "systemctl disable kubelet
        cd /usr/lib/systemd/system
        mv kubelet.service microshift.service; mv kubelet.service.d microshift.service.d
        systemctl enable microshift",
    );
    node.start();
    let unknown = "mcfgd finds no kubelet here";
    node.apply(&files("a", &[("/etc/a", "1")]))
        .exits(0)
        .says(&format!("Not checked: pods and the Node, as {unknown}"));
    node.mcfgd("status").says(unknown).says("`kubeletUnit`");

    node.sh("echo 'kubeletUnit: microshift.service' >>/etc/mcfgd/config.yaml");
    node.apply(&files("a", &[("/etc/a", "2")])).exits(0);
    assert!(!node.mcfgd("status").stdout.contains("pods and the Node"));
    node.sh("journalctl -u microshift | grep mcfgd-trial-");
}

#[test]
#[ignore = "needs the lab"]
fn a_file_of_the_first_boot_is_taken_back_if_its_unit_fails() {
    const DROP_IN: &str = "/etc/systemd/system/containerd.service.d/bad.conf";
    let node = Lab::new().create(1);
    let bad = "[Service]\nExecStartPre=/bin/false\n";
    let manifests = files("image", &[(DROP_IN, bad), ("/etc/good", "1")])
        + &policy("image", DROP_IN, &["Restart containerd.service"]);
    fs::write(node.path(MANIFESTS).join("image.yaml"), manifests).unwrap();
    node.copy_in(source("systemd"), "/usr/lib/systemd/system");
    node.offline("systemctl enable mcfgd.service");
    node.start();
    node.wait_for_status("Degraded", "at its next start");
    assert!(!node.exists(DROP_IN) && node.exists("/etc/good"));
}
