//! Pods for which the memory manager's Static policy would find no memory at the kubelet's next start.
//!
//! The manager forgets an init container once it has run. A kubelet that starts again therefore pins memory for it
//! anew, out of what the running containers have left.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::pod::Pod;

/// In the kubelet's root directory.
pub const STATE_FILE: &str = "memory_manager_state";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    policy_name: String,
    machine_state: BTreeMap<String, NumaNode>,
    /// By the pod's UID, and then by container.
    entries: BTreeMap<String, BTreeMap<String, IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NumaNode {
    memory_map: BTreeMap<String, Table>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Table {
    free: u64,
}

/// Only those that all NUMA nodes together could not serve. A `state` that cannot be read shows none.
pub fn starved<'a>(state: &[u8], pods: &[&'a Pod]) -> Vec<&'a Pod> {
    let state: State = serde_json::from_slice(state).unwrap_or_default();
    if state.policy_name != "Static" {
        return Vec::new();
    }
    let numa_nodes = state.machine_state.values();
    let mut free = numa_nodes
        .filter_map(|node| Some(node.memory_map.get("memory")?.free))
        .fold(0, u64::saturating_add);
    let mut queue = pods.to_vec();
    queue.sort_by_key(|pod| &pod.created);
    let mut starved = Vec::new();
    for pod in queue {
        let Some(pinned) = state.entries.get(&pod.uid) else {
            continue;
        };
        let init_containers = pod.init_memory.iter();
        let forgotten = init_containers.filter(|(name, _)| !pinned.contains_key(*name));
        let needed = forgotten.map(|(_, bytes)| *bytes).max().unwrap_or(0);
        match free.checked_sub(needed) {
            Some(left) => free = left,
            None => starved.push(pod),
        }
    }
    starved
}
