//! "Verified" means that the node still runs pods: the runtime, the trial pod, running pods and declared checks.

mod checks;
mod node;
mod pool;
mod soak;

use serde_json::{Value, json};

use crate::harness::{Lab, Node, wait_for};

pub const CONTAINERD: &str = "/etc/containerd/config.toml";
pub const DROP_IN: &str = "/etc/systemd/system/containerd.service.d/50-test.conf";
pub const NO_RUNC: &str = "[Service]\nEnvironment=PATH=/nowhere\n";

/// A pod of the idle image on node `n`. `more` is merged into it.
pub fn pod(n: u8, name: &str, more: &Value) -> String {
    let container =
        json!({"name": "main", "image": "lab.invalid/idle:1", "imagePullPolicy": "Never"});
    let spec =
        json!({"nodeName": format!("node{n}"), "hostNetwork": true, "containers": [container]});
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    json_patch::merge(&mut pod, more);
    pod.to_string()
}

/// Each pod with its phase and its container, which a restart would replace.
pub fn pods(lab: &Lab, selector: &str) -> String {
    let line = "{.metadata.name} {.status.phase} {.status.containerStatuses[0].containerID}";
    lab.kubectl(&format!(
        "get pods -l {selector} -o jsonpath='{{range .items[*]}}{line}{{\"\\n\"}}{{end}}'"
    ))
}

#[track_caller]
pub fn starts_a_pod(lab: &Lab, n: u8) {
    lab.pod(n, "fresh", &[]);
    lab.kubectl("delete pod fresh --now");
}

/// The manifest is gone at once, and the kubelet then removes the container and the mirror pod.
#[track_caller]
pub fn no_trial_remains(node: &Node) {
    assert!(!node.sh("ls -A /etc/kubernetes/manifests").contains("mcfgd"));
    wait_for("the trial pod to go", || {
        let tasks = "for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io containers info $task || :; done";
        !(node.lab().kubectl("get pods -n kube-system") + &node.sh(tasks)).contains("mcfgd-trial")
    });
}
