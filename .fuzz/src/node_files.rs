//! A whole plan on a node in memory, which reaches the readers of the node's own files and the patches to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use mcfgd_analysis::{
    kubelet,
    plan::{self, Context, Disk, Mode, Obstacle, Owner},
};
use mcfgd_core::{
    base::{Content, Diagnostics, HostPath, Kind, Overlay, Planned, Tree},
    manifest, render,
    stored::{Form, Item},
};
use serde_json::{Value, json};

use crate::tree_of;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDFQ1MrPc0eo/r9FUTowsQgA12v79zKeQh+9tK5q9GBE";
const CONTAINERD: &str = "/etc/containerd/config.toml";
const BASE: &str = "/var/lib/kubelet/config.yaml";
const STOCK: [(&str, &[u8]); 4] = [
    (
        "/etc/systemd/system/kubelet.service",
        b"[Service]\nExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --config-dir=/snippets",
    ),
    ("/etc/systemd/system/containerd.service", b"[Service]\nExecStart=/usr/bin/containerd"),
    (BASE, b"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nstaticPodPath: /pods"),
    ("/etc/passwd", b"a:x:1:1::/home/a:/bin/sh"),
];

/// The first byte picks one of the node's files. Its contents follow, then a NUL, and then the manifest's text for it.
pub fn node_files(bytes: &[u8]) {
    let Some((kind, bytes)) = bytes.split_first() else {
        return;
    };
    let mut parts = bytes.splitn(2, |byte| *byte == 0);
    let own = parts.next().unwrap_or_default();
    let (path, spec) = case(
        *kind,
        &String::from_utf8_lossy(parts.next().unwrap_or_default()),
    );
    let mut tree = tree_of(&STOCK);
    tree.put(HostPath::clean(path), Planned::File(own.to_vec().into()));

    let object = json!({
        "apiVersion": "machineconfiguration.alauda.io/v1alpha1",
        "kind": "MachineConfig",
        "metadata": {"name": "a"},
        "spec": spec,
    });
    let found = &mut Diagnostics::default();
    let objects = manifest::parse("fuzz", object.to_string().as_bytes(), found);
    let rendering = render::render(&objects, "worker", found).rendering;
    let kubelet = kubelet::inspect(&tree);
    kubelet::pull_credentials(&tree, &kubelet, "a.example.org/b");
    let context = Context {
        disk: &Memory(tree),
        kubelet: &kubelet,
        ledger: &Default::default(),
        owner: Owner::Root,
        now: &Default::default(),
        live: false,
        kernel: None,
        was_accepted: false,
        goes_back: false,
        rules: &Default::default(),
        mode: Mode::Normal,
        failed_units: &BTreeSet::new(),
        repair: Default::default(),
        drifted: &BTreeMap::new(),
    };
    let draft = plan::draft(&context, &rendering, found);
    let Ok(plan) = draft.complete(&Default::default(), &BTreeMap::new(), found) else {
        return;
    };
    // A patch must leave a file that can still be read.
    for step in plan
        .steps()
        .filter(|step| step.path.name().ends_with(".json"))
    {
        let after = step.after.as_ref().and_then(Item::bytes);
        assert!(after.is_none_or(|bytes| serde_json::from_slice::<Value>(bytes).is_ok()));
    }
}

/// A file of the node, and a spec that makes the plan read it.
fn case(kind: u8, text: &str) -> (&'static str, Value) {
    let patch = |kind| json!({"type": kind, "content": text});
    let file_patch = |path, kind| {
        (
            path,
            json!({"filePatches": [{"path": path, "patch": patch(kind)}]}),
        )
    };
    let pod_patch = |kind| json!({"staticPodPatches": [{"target": "a", "patch": patch(kind)}]});
    let config =
        |key: &str, value| json!({"config": {"ignition": {"version": "3.4.0"}, key: value}});
    let keys = || {
        config(
            "passwd",
            json!({"users": [{"name": "a", "sshAuthorizedKeys": [KEY]}]}),
        )
    };
    let file = |path| {
        config(
            "storage",
            json!({"files": [{"path": path, "contents": {"inline": text}}]}),
        )
    };
    match kind % 11 {
        0 => file_patch(CONTAINERD, "MergePatch"),
        1 => file_patch("/a.yaml", "MergePatch"),
        2 => file_patch("/a.json", "JSON"),
        3 => ("/pods/a.yaml", pod_patch("MergePatch")),
        4 => ("/pods/a.yaml", pod_patch("JSON")),
        5 => ("/etc/passwd", keys()),
        6 => ("/home/a/.ssh/authorized_keys", keys()),
        7 => (CONTAINERD, file("/etc/containerd/conf.d/a.toml")),
        8 => (BASE, file("/snippets/a.conf")),
        9 => (
            "/var/lib/kubelet/cpu_manager_state",
            file("/snippets/a.conf"),
        ),
        _ => ("/var/lib/kubelet/config.json", json!({})),
    }
}

struct Memory(Overlay<'static>);

impl Tree for Memory {
    fn kind(&self, path: &HostPath) -> io::Result<Option<Kind>> {
        self.0.kind(path)
    }

    fn bytes(&self, file: &HostPath) -> io::Result<Content> {
        self.0.bytes(file)
    }

    fn names(&self, folder: &HostPath) -> io::Result<BTreeSet<String>> {
        self.0.names(folder)
    }
}

impl Disk for Memory {
    fn item(&self, path: &HostPath) -> io::Result<Option<Item>> {
        let form = match self.kind(path)? {
            None => return Ok(None),
            Some(Kind::File) => Form::File(self.bytes(path)?),
            Some(_) => Form::Folder,
        };
        Ok(Some(Item::new(form, 0o755, (0, 0))))
    }

    fn obstacle(&self, _: &HostPath) -> io::Result<Option<Obstacle>> {
        Ok(None)
    }

    fn label(&self, _: &HostPath, _: &Form) -> io::Result<Option<String>> {
        Ok(None)
    }
}
