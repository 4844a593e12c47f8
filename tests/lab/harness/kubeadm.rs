//! Drives the `kubeadm` script, whose header describes the cluster, its registries and its name server.

use std::{ops::Deref, process::Command, sync::LazyLock};

use super::{Address, Lab, Node, Process, SLOWNESS, source};

#[derive(Clone, Copy)]
pub enum Containerd {
    V1,
    V2,
}

/// A [`Lab`] whose cluster kubeadm has set up. Each node has /usr/bin/mcfgd with default settings, but no daemon
/// until [`Node::install_daemon`].
pub struct Kubeadm {
    /// node1.
    pub control_plane: Node,
}

impl Kubeadm {
    /// Returns once the control plane's node is Ready.
    #[track_caller]
    pub fn init(containerd: Containerd) -> Self {
        static PREPARED: LazyLock<bool> = LazyLock::new(|| {
            let mut script = Command::new(source("tests/lab/kubeadm"));
            script.arg("prepare").status().unwrap().success()
        });
        assert!(*PREPARED, "kubeadm cannot run here; the reason is above");
        SLOWNESS.set(2);
        let lab = Lab::new();
        let control_plane = create(&lab, 1, containerd);
        run(&lab, &["init"]);
        Self { control_plane }
    }

    /// Boots node `n` (2 to 9), joins it, and waits until it is Ready.
    #[track_caller]
    pub fn join(&self, n: u8, containerd: Containerd) -> Node {
        self.join_with(n, containerd, |_| {})
    }

    /// As [`Self::join`], where `prepare` changes the node's files before its first boot.
    #[track_caller]
    pub fn join_with(&self, n: u8, containerd: Containerd, prepare: impl FnOnce(&Node)) -> Node {
        let node = create(self, n, containerd);
        prepare(&node);
        run(self, &["join", &n.to_string()]);
        node
    }

    /// Runs a Deployment and a Service of web pods on node `n`, and waits until all are Ready. They have the label
    /// `app=NAME` and an HTTP readiness probe, use the pod network, and come from the public registry.
    #[track_caller]
    pub fn web(&self, n: u8, name: &str, replicas: u32) {
        run(self, &["web", &n.to_string(), name, &replicas.to_string()]);
    }

    /// Kills the public registry, calls `meanwhile`, and starts the registry again.
    pub fn without_registry<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        run(self, &["stop-registry"]);
        let result = meanwhile();
        run(self, &["start-registry"]);
        result
    }
}

impl Deref for Kubeadm {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        self.control_plane.lab()
    }
}

#[track_caller]
fn create(lab: &Lab, n: u8, containerd: Containerd) -> Node {
    let version = match containerd {
        Containerd::V1 => "1",
        Containerd::V2 => "2",
    };
    let root = run(lab, &["create", &n.to_string(), version]);
    let node = Node::new(lab.clone(), Address::Container(n), root.trim_end().into());
    node.add_mcfgd("");
    node
}

#[track_caller]
fn run(lab: &Lab, args: &[&str]) -> String {
    Process::start(lab.0.script("kubeadm", args), "")
        .wait()
        .success()
}
