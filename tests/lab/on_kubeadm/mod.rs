//! Tests on a cluster that kubeadm has set up, with default settings.

mod chart;
mod control_plane;
mod first_boot;
mod good_changes;
mod harm;
mod jobs;

use crate::{
    harness::{Lab, Node, wait_for},
    objects::{files, policy},
};

/// A file, and a restart of `unit` for it.
fn with_restart(path: &str, text: &str, unit: &str) -> String {
    files("change", &[(path, text)])
        + &policy("change", path, &[&format!("Restart {unit}.service")])
}

fn drop_in(unit: &str, text: &str) -> String {
    let path = format!("/etc/systemd/system/{unit}.service.d/50-change.conf");
    with_restart(&path, &format!("[Service]\n{text}\n"), unit)
}

/// Each of the Deployment's pods with its container, which a restart would replace.
fn containers(lab: &Lab, app: &str) -> String {
    crate::gate::pods(lab, &format!("app={app}"))
}

#[track_caller]
fn wait_until_verified(node: &Node) {
    wait_for("the node to be verified", || {
        node.status()["verified"] == true
    });
}
