//! Manifests for the tests, and the commands that most of them run.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::harness::{Node, Output, wait_for};

pub const MANIFESTS: &str = "/etc/mcfgd/manifests";
pub const SNIPPETS: &str = "/etc/kubernetes/kubelet.conf.d";
/// Only the kubelet can tell that nothing listens there.
pub const FATAL: &str = "containerRuntimeEndpoint: unix:///run/missing.sock";

pub fn object(kind: &str, name: &str, spec: Value) -> String {
    let api = "machineconfiguration.alauda.io/v1alpha1";
    format!(
        "---\n{}\n",
        json!({ "apiVersion": api, "kind": kind, "metadata": { "name": name }, "spec": spec })
    )
}

pub fn files(name: &str, files: &[(&str, &str)]) -> String {
    let source = |text| format!("data:;base64,{}", BASE64_STANDARD.encode(text));
    let files = files
        .iter()
        .map(|(path, text)| json!({ "path": path, "contents": { "source": source(text) } }));
    let config = json!({ "ignition": { "version": "3.4.0" }, "storage": { "files": Vec::from_iter(files) } });
    object("MachineConfig", name, json!({ "config": config }))
}

pub fn snippet(name: &str, settings: &str) -> String {
    let text = format!(
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{settings}\n"
    );
    files(name, &[(&format!("{SNIPPETS}/{name}.conf"), &text)])
}

/// `actions` as `plan` shows them, such as `Restart a.service`.
pub fn actions(actions: &[&str]) -> Value {
    let action = |action: &&str| match action.split_once(' ') {
        Some((kind, unit)) => json!({ "type": kind, kind.to_lowercase(): { "serviceName": unit } }),
        None => json!({ "type": action }),
    };
    actions.iter().map(action).collect()
}

pub fn policy(name: &str, path: &str, wanted: &[&str]) -> String {
    let files = json!([{ "path": path, "actions": actions(wanted) }]);
    object(
        "MachineConfiguration",
        name,
        json!({ "nodeDisruptionPolicy": { "files": files } }),
    )
}

impl Node {
    pub fn apply(&self, manifests: &str) -> Output {
        self.feed("mcfgd apply -f -", manifests).wait()
    }

    /// Renames a manifest into the folder, as a well-behaved tool does.
    pub fn drop_manifest(&self, name: &str, manifests: &str) {
        self.feed(
            &format!("cd {MANIFESTS}; cat >.new; mv .new {name}.yaml"),
            manifests,
        )
        .wait()
        .success();
    }

    /// Turns `--config-dir` on, with a restart for every snippet.
    pub fn enable_snippets(&self) {
        self.mcfgd("apply -f /examples/kubelet/policy.yaml -f /examples/kubelet/config-dir.yaml")
            .exits(0);
    }

    pub fn status(&self) -> Value {
        self.mcfgd("status -o json").json()
    }

    /// Waits for a status in `state` whose reason has `words`. The node may be rebooting meanwhile.
    #[track_caller]
    pub fn wait_for_status(&self, state: &str, words: &str) -> Value {
        let mut status = Value::Null;
        wait_for(&format!("the state {state}, with {words:?}"), || {
            let now =
                serde_json::from_str(&self.mcfgd("status -o json").stdout).unwrap_or(Value::Null);
            if now != status {
                println!("{}: {}", now["state"], now["reason"]);
            }
            status = now;
            status["state"] == state
                && status["reason"]
                    .as_str()
                    .is_some_and(|reason| reason.contains(words))
        });
        status
    }

    #[track_caller]
    pub fn wait_for_file(&self, path: &str, text: &str) {
        wait_for(&format!("{path} to hold {text:?}"), || {
            self.try_sh(&format!("cat {path}")).stdout == text
        });
    }

    pub fn history(&self) -> Vec<Value> {
        self.mcfgd("history -o json").json()["revisions"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn invocation(&self, unit: &str) -> String {
        self.unit_property(unit, "InvocationID")
    }

    /// Adds and starts app.service, which runs /etc/app/start and then idles. Each start adds a line to /run/starts.
    pub fn add_app(&self, more: &str) {
        self.write("/etc/app/start", "true\n");
        let start =
            "ExecStart=/bin/sh -ec 'echo >>/run/starts; . /etc/app/start; exec sleep infinity'";
        self.write(
            "/usr/lib/systemd/system/app.service",
            &format!("[Service]\n{start}\n{more}\n"),
        );
        self.sh("systemctl daemon-reload; systemctl start app.service");
        wait_for("the app to start", || self.exists("/run/starts"));
    }

    pub fn app_starts(&self) -> usize {
        self.read("/run/starts").len()
    }
}

impl Output {
    /// Asserts that `words` are in the output.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }
}
