//! Drives the `kubeadm` script, whose header describes the cluster, its registries and its name server.

use std::{ops::Deref, path::Path, process::Command, sync::LazyLock};

use super::{Address, Lab, Node, Output, Process, SLOWNESS, image, source};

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
        let cluster = Self::init_bare(containerd);
        cluster.control_plane.add_mcfgd("");
        cluster
    }

    /// As [`init`](Self::init), with nothing of mcfgd on the node.
    #[track_caller]
    pub fn init_bare(containerd: Containerd) -> Self {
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
        self.join_bare(n, containerd, |node| node.add_mcfgd(""))
    }

    /// As [`join`](Self::join), for a node that has only what `prepare` gives it before it boots.
    #[track_caller]
    pub fn join_bare(&self, n: u8, containerd: Containerd, prepare: impl FnOnce(&Node)) -> Node {
        let node = create(self, n, containerd);
        prepare(&node);
        run(self, &["join", &n.to_string()]);
        node
    }

    /// Makes an image of `binary`, which the nodes can then pull as registry.lab.invalid/mcfgd:TAG.
    #[track_caller]
    pub fn push(&self, binary: &Path, tag: &str) {
        let folder = tempfile::tempdir().unwrap();
        let archive = image::build(binary, folder.path());
        run(self, &["push", archive.to_str().unwrap(), "mcfgd", tag]);
    }

    /// Starts helm in the checkout. `args` are separated by white space.
    pub fn start_helm(&self, args: &str) -> Process {
        let words = ["helm"].into_iter().chain(args.split_whitespace());
        let mut helm = self.0.script("kubeadm", &Vec::from_iter(words));
        helm.current_dir(source(""));
        Process::start(helm, "")
    }

    #[track_caller]
    pub fn helm(&self, args: &str) -> Output {
        self.start_helm(args).wait()
    }

    /// Runs a Deployment and a Service of web pods on node `n`, and waits until all are Ready. They have the label
    /// `app=NAME` and an HTTP readiness probe, use the pod network, and come from the public registry.
    #[track_caller]
    pub fn web(&self, n: u8, name: &str, replicas: u32) {
        run(self, &["web", &n.to_string(), name, &replicas.to_string()]);
    }

    /// Changes the password of the user `lab` at the private registry.
    #[track_caller]
    pub fn set_password(&self, password: &str) {
        run(self, &["password", password]);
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
    Node::new(lab.clone(), Address::Container(n), root.trim_end().into())
}

#[track_caller]
fn run(lab: &Lab, args: &[&str]) -> String {
    Process::start(lab.0.script("kubeadm", args), "")
        .wait()
        .success()
}
