//! The CPU and memory managers keep their state in files. The kubelet does not start if its settings contradict
//! one, so some changes need a drain and then the removal of the file.

use mcfgd_core::base::{HostPath, Tree};
use serde_json::Value;

use crate::kubelet::{
    config::effective::Config,
    review::view::Comparison,
    schema::{
        go::{self, CpuSet},
        key::Key,
    },
};

struct Manager {
    /// The key that selects the manager's policy.
    policy: &'static str,
    state_file: &'static str,
    /// Other keys that the state depends on, but only in a configuration for which `records_keys` is true.
    recorded_keys: &'static [&'static str],
    records_keys: fn(&Config) -> bool,
}

const STRICT: &str = "cpuManagerPolicyOptions.strict-cpu-reservation";
const RESERVED_CPUS: &str = "reservedSystemCPUs";
const MANAGERS: [Manager; 2] = [
    Manager {
        policy: "cpuManagerPolicy",
        state_file: "cpu_manager_state",
        recorded_keys: &[STRICT, RESERVED_CPUS],
        records_keys: |config| go::boolean(config.text(STRICT)) == Some(true),
    },
    Manager {
        policy: "memoryManagerPolicy",
        state_file: "memory_manager_state",
        recorded_keys: &["reservedMemory"],
        records_keys: |config| config.text("memoryManagerPolicy") == "Static",
    },
];

/// Whether setting `key`, or later unsetting it, is likely to need a drain on a node with these configurations.
pub fn may_need_drain(key: &Key, before: &Config, after: &Config) -> bool {
    MANAGERS.iter().any(|manager| {
        let mut keys = [manager.recorded_keys, &[manager.policy]].concat();
        // Reserved CPUs are often used with no CPU manager at all, and then need no drain.
        if !manager.records_in_either(before, after) {
            keys.retain(|name| *name != RESERVED_CPUS);
        }
        keys.iter().any(|name| Key::parse(name).overlaps(key))
    })
}

/// The changed keys that invalidate a manager's state.
pub fn keys_needing_reset(before: &Config, after: &Config) -> Vec<&'static str> {
    MANAGERS
        .iter()
        .flat_map(|manager| manager.changed_keys(before, after))
        .collect()
}

/// The state files in `root_dir` that would stop the kubelet after the change. A file that contradicts only the
/// node's own settings is left alone, since mcfgd did not cause that.
pub fn to_reset(
    tree: &dyn Tree,
    root_dir: &HostPath,
    configs: Comparison<&Config>,
) -> Vec<HostPath> {
    let mut files = Vec::new();
    for manager in &MANAGERS {
        let file = root_dir.join(manager.state_file);
        let Some(content) = tree.read(&file).transpose() else {
            continue;
        };
        let policy = configs.map(|config| config.text(manager.policy));
        let state = content
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        // A state that cannot be read is taken to belong to the policy in force.
        let stored = state
            .as_ref()
            .and_then(|state| state["policyName"].as_str())
            .unwrap_or(policy.before);
        let is_invalid = if stored == policy.after {
            let has_changed_keys = !manager
                .changed_keys(configs.before, configs.after)
                .is_empty();
            let reserves_pinned = state
                .as_ref()
                .is_some_and(|state| reserves_pinned_cpus(state, configs));
            policy.before == policy.after && (has_changed_keys || reserves_pinned)
        } else {
            policy.stock != policy.after || policy.before != policy.after
        };
        if is_invalid {
            files.push(file);
        }
    }
    files
}

/// Whether the change reserves a CPU that the CPU manager's `state` has given to a pod.
fn reserves_pinned_cpus(state: &Value, configs: Comparison<&Config>) -> bool {
    let reserved = configs.map(|config| config.text(RESERVED_CPUS));
    let shared = state["defaultCpuSet"].as_str().and_then(CpuSet::parse);
    let has_pinned = state["entries"]
        .as_object()
        .is_some_and(|pods| !pods.is_empty());
    let is_taken = |(reserved, shared): (CpuSet, CpuSet)| !reserved.is_within(&shared);
    has_pinned
        && reserved.before != reserved.after
        && CpuSet::parse(reserved.after)
            .zip(shared)
            .is_some_and(is_taken)
}

impl Manager {
    fn records_in_either(&self, before: &Config, after: &Config) -> bool {
        (self.records_keys)(before) || (self.records_keys)(after)
    }

    /// The keys that the state depends on and that differ between the two configurations.
    fn changed_keys(&self, before: &Config, after: &Config) -> Vec<&'static str> {
        let mut keys = vec![self.policy];
        if self.records_in_either(before, after) {
            keys.extend(self.recorded_keys);
        }
        let old = before.shown();
        let new = after.shown();
        keys.retain(|key| Key::parse(key).get(&old) != Key::parse(key).get(&new));
        keys
    }
}
