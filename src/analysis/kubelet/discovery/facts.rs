//! What is known of a node besides its files.

use std::net::IpAddr;

use super::version::{ASSUMED, Release, Version};
use crate::kubelet::forecast::{Node, Workload};

/// By default nothing is known.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub version: Option<Version>,
    pub containerd: Option<crate::runtime::Release>,
    /// The file that the unit runs as the kubelet is a script.
    pub is_script: bool,
    pub cpus: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub pids: Option<u64>,
    /// Of the file system that holds the kubelet's root directory.
    pub storage_bytes: Option<u64>,
    pub pod_cidrs: Vec<String>,
    /// The node's pods and what they use. It is needed only if [`needs_workload`](super::needs_workload).
    pub workload: Option<Workload>,
    /// Known together with the `workload`'s pods, and where a managed file gives `--node-labels`.
    pub node: Option<Node>,
    /// The addresses in `--node-ip` that are known not to be the node's.
    pub foreign_ips: Vec<IpAddr>,
    /// Whether there is an API server that ought to know those pods.
    pub is_in_cluster: bool,
    /// A running node, whose files are all there, rather than a tree under `--root`.
    pub live: bool,
}

impl Facts {
    /// The release whose rules apply to this node.
    pub(crate) fn release(&self) -> Release {
        self.version.map_or(ASSUMED, |version| version.release)
    }
}
