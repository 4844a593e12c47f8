//! Hosts on which mcfgd cannot see a kubelet at work: one that it does not recognise, and one at its first boot.

use std::fs;

use serde_json::json;

use crate::{
    harness::{Lab, source},
    objects::{MANIFESTS, files, object, policy},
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

#[test]
#[ignore = "needs the lab"]
fn an_images_values_give_way_to_the_nodes_own_which_then_stay() {
    let lab = Lab::with_api();
    let node = lab.create(1);
    let template = r#"{{ node.name }} {{ node.labels["kubernetes.io/os"] }}"#;
    let file = json!({"path": "/etc/place", "contents": {"template": template}});
    let config = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}});
    let manifest = object("MachineConfig", "place", json!({"config": config}));
    fs::write(node.path(MANIFESTS).join("place.yaml"), manifest).unwrap();
    let metadata = json!({"name": "builder", "labels": {"kubernetes.io/os": "linux"}});
    let builder = json!({"kind": "Node", "metadata": metadata});
    fs::write(node.path("/builder.json"), builder.to_string()).unwrap();
    node.offline("mcfgd apply --root / --node-object /builder.json; grep builder /etc/place");
    node.start();
    node.install_daemon();
    node.wait_for_file("/etc/place", "node1 linux");
    node.wait_for_status("Done", "");

    // No controller makes such nodes take turns, so a changed label waits for a command.
    lab.kubectl("label node node1 rack=a");
    let manifest = node.read(&format!("{MANIFESTS}/place.yaml"));
    node.drop_manifest("place", &manifest.replace("kubernetes.io/os", "rack"));
    node.wait_for_file("/etc/place", "node1 a");
    lab.kubectl("label node node1 rack=b --overwrite");
    node.drop_manifest("other", &files("other", &[("/etc/other", "1")]));
    node.wait_for_file("/etc/other", "1");
    assert_eq!(node.read("/etc/place"), "node1 a");
    node.mcfgd("apply").exits(0);
    assert_eq!(node.read("/etc/place"), "node1 b");
}
