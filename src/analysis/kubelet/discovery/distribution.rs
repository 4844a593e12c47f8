//! The kinds of host that mcfgd knows, and where each keeps its kubelet's unit and files.

/// The kubelet's unit wherever systemd runs the kubelet itself.
pub const UNIT: &str = mcfgd_core::model::KUBELET_UNIT;
/// Where snippets go on a kubeadm host.
pub const SNIPPET_FOLDER: &str = "/etc/kubernetes/kubelet.conf.d";
/// The base file that kubeadm writes.
pub const BASE_FILE: &str = "/var/lib/kubelet/config.yaml";
/// Where packages keep the kubelet's variables. A script may read them by itself.
pub const VARIABLE_FILES: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];
/// The default of `--root-dir`.
pub const ROOT_DIR: &str = "/var/lib/kubelet";

/// One kind of host. The paths are its defaults; a node's own flags and files go before them.
pub struct Distribution {
    pub name: &'static str,
    pub worker_unit: &'static str,
    pub control_plane_unit: &'static str,
    /// A path that only this kind has, among those that share a unit's name.
    pub(crate) marker: Option<&'static str>,
    /// `None` where systemd runs the kubelet itself.
    pub(crate) supervisor: Option<Supervisor>,
    pub(crate) base_file: Option<&'static str>,
    pub snippets: Snippets,
    pub(crate) kubeconfig: &'static str,
    pub(crate) bootstrap_kubeconfig: Option<&'static str>,
    /// Other files that the platform writes for the kubelet.
    pub(crate) generated_files: &'static [&'static str],
    pub(crate) static_pod_folder: Option<&'static str>,
    pub(crate) runtime_socket: &'static str,
    pub(crate) image_store: &'static str,
    /// Its kubelet only logs a feature gate that it does not know, and its base file has many.
    pub(crate) ignores_unknown_gates: bool,
}

/// A program that starts the kubelet, and starts it again when it dies. Its unit stays active meanwhile.
pub(crate) struct Supervisor {
    pub program: &'static str,
    /// The default of its `--data-dir`. The table's paths below it move with it.
    pub data_dir: &'static str,
    /// The file that it reads its options from, if it has one.
    pub options_file: Option<&'static str>,
    /// `None` if the kubelet is built into the program.
    pub kubelet_binary: Option<&'static str>,
    pub root_dir: &'static str,
}

/// Whether the kubelet reads snippets as the host ships.
#[derive(Clone, Copy)]
pub enum Snippets {
    Always {
        folder: &'static str,
    },
    /// After `kubelet enable`, which adds the flag to the host's stock `exec_start`.
    OnceEnabled {
        folder: &'static str,
        exec_start: &'static str,
        /// The platform turns the same folder on by itself, but only on some nodes.
        on_some_nodes: bool,
    },
    Never {
        instead: &'static str,
    },
}

pub const KUBEADM: Distribution = Distribution {
    name: "kubeadm",
    worker_unit: UNIT,
    control_plane_unit: UNIT,
    marker: None,
    supervisor: None,
    base_file: Some(BASE_FILE),
    snippets: Snippets::OnceEnabled {
        folder: SNIPPET_FOLDER,
        exec_start: "/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS \
                     $KUBELET_EXTRA_ARGS",
        on_some_nodes: false,
    },
    kubeconfig: "/etc/kubernetes/kubelet.conf",
    bootstrap_kubeconfig: Some("/etc/kubernetes/bootstrap-kubelet.conf"),
    generated_files: &[],
    static_pod_folder: None,
    runtime_socket: "/run/containerd/containerd.sock",
    image_store: "/var/lib/containerd",
    ignores_unknown_gates: false,
};

pub const OPENSHIFT: Distribution = Distribution {
    name: "OpenShift",
    marker: Some("/usr/local/bin/kubenswrapper"),
    base_file: Some("/etc/kubernetes/kubelet.conf"),
    snippets: Snippets::Always {
        folder: "/etc/openshift/kubelet.conf.d",
    },
    kubeconfig: "/var/lib/kubelet/kubeconfig",
    bootstrap_kubeconfig: Some("/etc/kubernetes/kubeconfig"),
    generated_files: &["/etc/openshift/kubelet.conf.d/20-auto-sizing.conf"],
    runtime_socket: "/var/run/crio/crio.sock",
    image_store: "/var/lib/containers/storage",
    ignores_unknown_gates: true,
    ..KUBEADM
};

const EKS: Distribution = Distribution {
    name: "EKS",
    marker: Some("/usr/bin/nodeadm"),
    base_file: Some("/etc/kubernetes/kubelet/config.json"),
    snippets: Snippets::OnceEnabled {
        folder: "/etc/kubernetes/kubelet/config.json.d",
        exec_start: "/usr/bin/kubelet $NODEADM_KUBELET_ARGS",
        on_some_nodes: true,
    },
    kubeconfig: "/var/lib/kubelet/kubeconfig",
    bootstrap_kubeconfig: Some("/var/lib/kubelet/bootstrap-kubeconfig"),
    generated_files: &[
        "/etc/eks/kubelet/environment",
        "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf",
    ],
    ..KUBEADM
};

const K3S: Distribution = Distribution {
    name: "k3s",
    worker_unit: "k3s-agent.service",
    control_plane_unit: "k3s.service",
    marker: None,
    supervisor: Some(Supervisor {
        program: "k3s",
        data_dir: "/var/lib/rancher/k3s",
        options_file: Some("/etc/rancher/k3s/config.yaml"),
        kubelet_binary: None,
        root_dir: ROOT_DIR,
    }),
    base_file: None,
    snippets: Snippets::Always {
        folder: "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d",
    },
    kubeconfig: "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    bootstrap_kubeconfig: None,
    generated_files: &[
        "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf",
        "/var/lib/rancher/k3s/agent/client-kubelet.crt",
        "/var/lib/rancher/k3s/agent/client-kubelet.key",
    ],
    static_pod_folder: Some("/var/lib/rancher/k3s/agent/pod-manifests"),
    runtime_socket: "/run/k3s/containerd/containerd.sock",
    image_store: "/var/lib/rancher/k3s/agent/containerd",
    ignores_unknown_gates: false,
};

const RKE2: Distribution = Distribution {
    name: "RKE2",
    worker_unit: "rke2-agent.service",
    control_plane_unit: "rke2-server.service",
    supervisor: Some(Supervisor {
        program: "rke2",
        data_dir: "/var/lib/rancher/rke2",
        options_file: Some("/etc/rancher/rke2/config.yaml"),
        kubelet_binary: Some("/var/lib/rancher/rke2/bin/kubelet"),
        root_dir: ROOT_DIR,
    }),
    snippets: Snippets::Always {
        folder: "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d",
    },
    kubeconfig: "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    generated_files: &[
        "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/00-rke2-defaults.conf",
        "/var/lib/rancher/rke2/agent/client-kubelet.crt",
        "/var/lib/rancher/rke2/agent/client-kubelet.key",
    ],
    static_pod_folder: Some("/var/lib/rancher/rke2/agent/pod-manifests"),
    image_store: "/var/lib/rancher/rke2/agent/containerd",
    ..K3S
};

const K0S: Distribution = Distribution {
    name: "k0s",
    worker_unit: "k0sworker.service",
    control_plane_unit: "k0scontroller.service",
    marker: None,
    supervisor: Some(Supervisor {
        program: "k0s",
        data_dir: "/var/lib/k0s",
        options_file: None,
        kubelet_binary: Some("/var/lib/k0s/bin/kubelet"),
        root_dir: "/var/lib/k0s/kubelet",
    }),
    base_file: Some("/run/k0s/kubelet/config.yaml"),
    snippets: Snippets::Never {
        instead: "put the settings in a worker profile, under `spec.workerProfiles` in k0s's cluster configuration",
    },
    kubeconfig: "/var/lib/k0s/kubelet.conf",
    bootstrap_kubeconfig: None,
    generated_files: &[],
    static_pod_folder: None,
    runtime_socket: "/run/k0s/containerd.sock",
    image_store: "/var/lib/k0s/containerd",
    ignores_unknown_gates: false,
};

/// Where a host fits several, the first wins.
pub const DISTRIBUTIONS: [&Distribution; 6] = [&KUBEADM, &OPENSHIFT, &EKS, &K3S, &RKE2, &K0S];

impl Distribution {
    /// In any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        DISTRIBUTIONS
            .into_iter()
            .find(|known| known.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn snippet_folder(&self) -> Option<&'static str> {
        match self.snippets {
            Snippets::Always { folder } | Snippets::OnceEnabled { folder, .. } => Some(folder),
            Snippets::Never { .. } => None,
        }
    }

    /// The unit that runs the kubelet on a node of this role.
    pub fn unit_for(&self, role: &str) -> &'static str {
        if role == "master" {
            self.control_plane_unit
        } else {
            self.worker_unit
        }
    }

    pub fn runs_crio(&self) -> bool {
        self.runtime_socket.contains("crio")
    }

    /// A supervisor runs the container runtime too.
    pub fn runtime_unit_for(&self, role: &str) -> &'static str {
        if self.supervisor.is_some() {
            self.unit_for(role)
        } else if self.runs_crio() {
            "crio.service"
        } else {
            "containerd.service"
        }
    }
}

/// The snippet folders of all kinds of host.
pub fn snippet_folders() -> impl Iterator<Item = &'static str> {
    DISTRIBUTIONS
        .into_iter()
        .filter_map(Distribution::snippet_folder)
}

/// Whether `unit` runs the kubelet on some kind of host.
pub fn is_kubelet_unit(unit: &str) -> bool {
    DISTRIBUTIONS
        .iter()
        .any(|known| known.worker_unit == unit || known.control_plane_unit == unit)
}
