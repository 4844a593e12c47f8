//! What a forecast needs to know of a node, as plain data.

use std::collections::BTreeMap;

use super::pod::Pod;

#[derive(Clone, Debug)]
pub struct Workload {
    pub capacity: Capacity,
    /// The pods that are bound to the node, or why they are not known.
    pub pods: Result<Vec<Pod>, String>,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Capacity {
    pub cpus: u64,
    pub memory_bytes: u64,
    /// The part of the memory that is set aside as huge pages, of all sizes.
    pub huge_page_bytes: u64,
    /// Of the file system that holds the kubelet's root directory.
    pub storage_bytes: Option<u64>,
}

/// What the node uses now. What could not be measured is left out.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub signals: BTreeMap<Signal, Level>,
    /// The working set of all pods together.
    pub pods_memory_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub available: u64,
    pub capacity: u64,
}

/// The kubelet's eviction signals. It ignores thresholds for `containerfs`, and uses those of one of the other two
/// file systems in their place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Memory,
    NodeFs,
    NodeFsInodes,
    ImageFs,
    ImageFsInodes,
    Pids,
}

impl Signal {
    pub const ALL: [Self; 6] = [
        Self::Memory,
        Self::NodeFs,
        Self::NodeFsInodes,
        Self::ImageFs,
        Self::ImageFsInodes,
        Self::Pids,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory.available",
            Self::NodeFs => "nodefs.available",
            Self::NodeFsInodes => "nodefs.inodesFree",
            Self::ImageFs => "imagefs.available",
            Self::ImageFsInodes => "imagefs.inodesFree",
            Self::Pids => "pid.available",
        }
    }

    pub fn counts_bytes(self) -> bool {
        matches!(self, Self::Memory | Self::NodeFs | Self::ImageFs)
    }
}
