//! For tests whose nodes are only Node objects, and whose controller runs beside the API server.

use serde_json::{Value, json};

use super::{Cluster, GROUP};
use crate::harness::{BINARY, Output, Process, wait_for};

impl Cluster {
    /// Runs mcfgd with an administrator's kubeconfig. `args` are words of a shell.
    pub fn mcfgd(&self, args: &str) -> Output {
        self.lab.hub(&format!("'{BINARY}' {args}")).wait()
    }

    pub fn start_controller(&self) -> Process {
        self.start_controller_with(BINARY, "")
    }

    pub fn start_controller_with(&self, binary: &str, args: &str) -> Process {
        let kubeconfig = self.lab.kubeconfig("mcfgd-controller");
        self.lab.hub(&format!(
            "file=$(mktemp \"$KUBECONFIG.XXXX\")\ncat >\"$file\" <<'END'\n{kubeconfig}\nEND\n\
             exec '{binary}' controller --kubeconfig \"$file\" {args}"
        ))
    }

    /// Each label is `KEY` or `KEY=VALUE`.
    pub fn add_node(&self, name: &str, labels: &[&str]) {
        self.apply(&[node(name, labels)]);
    }

    pub fn desired(&self, node: &str) -> Value {
        self.annotation(node, "desiredConfig")
    }

    /// Waits until `node` is assigned `rendering`, and reports it Done.
    #[track_caller]
    pub fn finish(&self, node: &str, rendering: &str) {
        let report = format!("state=Done verified=true failed=false currentConfig={rendering}");
        self.answer(node, rendering, &report);
    }

    /// Waits until `node` is assigned `rendering`, and reports that it was rolled back.
    #[track_caller]
    pub fn fail(&self, node: &str, rendering: &str) {
        self.answer(
            node,
            rendering,
            "state=Degraded failed=true reason=kubelet-died",
        );
    }

    /// Waits until the canary is told of its soak's end, and reports that it has run the health gate again.
    #[track_caller]
    pub fn pass_soak(&self, canary: &str) {
        let soak = || self.annotation(canary, "soakEnded");
        wait_for("the soak's end", || soak().is_string());
        self.annotate(canary, &format!("agent='{}'", json!({"soak": soak()})));
    }

    #[track_caller]
    pub fn answer(&self, node: &str, rendering: &str, report: &str) {
        wait_for(&format!("{node} to be assigned {rendering}"), || {
            self.desired(node) == rendering
        });
        self.annotate(node, &format!("attemptedConfig={rendering} {report}"));
    }

    /// `annotations` are `NAME=VALUE` words, without mcfgd's prefix.
    pub fn annotate(&self, node: &str, annotations: &str) {
        let words = Vec::from_iter(annotations.split(' ').map(|word| format!("{GROUP}/{word}")));
        self.lab.kubectl(&format!(
            "annotate --overwrite node {node} {}",
            words.join(" ")
        ));
    }
}

pub fn node(name: &str, labels: &[&str]) -> Value {
    let label = |label: &&str| {
        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        (key.to_owned(), value.into())
    };
    let labels = serde_json::Map::from_iter(labels.iter().map(label));
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    })
}
