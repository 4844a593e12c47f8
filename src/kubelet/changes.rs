//! How the settings differ between two configurations, and what it takes for that to hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Serialize;
use serde_json::Value;

use super::{config::Config, go, schema::Key};
use crate::base::{HostPath, Tree};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingChange {
    /// Dotted, down to a value that is not a map.
    pub key: String,
    /// Null where the key is not set. Secrets are masked.
    pub old: Value,
    pub new: Value,
    pub effect: Effect,
}

/// When a change takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    OnRestart,
    NewPods,
    NewNode,
    DrainAndReset,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OnRestart => "on restart",
            Self::NewPods => "for new pods only",
            Self::NewNode => "only when the Node is registered",
            Self::DrainAndReset => "after a drain and a state reset",
        })
    }
}

/// A resource manager that keeps its state in a file, and stops the kubelet if the settings contradict it.
struct Manager {
    policy: &'static str,
    state_file: &'static str,
    /// The further keys that the state depends on, in a configuration for which `is_bound` holds.
    built_on: &'static [&'static str],
    is_bound: fn(&Config) -> bool,
}

const STRICT: &str = "cpuManagerPolicyOptions.strict-cpu-reservation";
const RESERVED_CPUS: &str = "reservedSystemCPUs";
const MANAGERS: [Manager; 2] = [
    Manager {
        policy: "cpuManagerPolicy",
        state_file: "cpu_manager_state",
        built_on: &[STRICT, RESERVED_CPUS],
        is_bound: |config| go::boolean(config.text(STRICT)) == Some(true),
    },
    Manager {
        policy: "memoryManagerPolicy",
        state_file: "memory_manager_state",
        built_on: &["reservedMemory"],
        is_bound: |config| config.text("memoryManagerPolicy") == "Static",
    },
];

/// Whether setting `key`, or later unsetting it, is likely to need a drain on a node with one of `configs`.
pub fn may_need_drain(key: &Key, configs: [&Config; 2]) -> bool {
    MANAGERS.iter().any(|manager| {
        // The reserved CPUs are the one key that is of use with no manager too.
        let counts =
            |name: &&str| *name != RESERVED_CPUS || configs.into_iter().any(manager.is_bound);
        let mut keys = manager
            .built_on
            .iter()
            .copied()
            .filter(counts)
            .chain([manager.policy]);
        keys.any(|name| Key::parse(name).overlaps(key))
    })
}

impl Manager {
    /// The keys whose change from `before` to `after` spoils the state.
    fn spoilers(&self, before: &Config, after: &Config) -> Vec<&'static str> {
        let (old, new) = (before.shown(), after.shown());
        let built_on = if [before, after].into_iter().any(self.is_bound) {
            self.built_on
        } else {
            &[]
        };
        let keys = built_on.iter().copied().chain([self.policy]);
        keys.filter(|key| Key::parse(key).get(&old) != Key::parse(key).get(&new))
            .collect()
    }
}

pub fn changes(before: &Config, after: &Config) -> Vec<SettingChange> {
    let leaves = |values| BTreeMap::from_iter(Key::default().leaves(values));
    let (old, new) = (leaves(&before.values), leaves(&after.values));
    let (old_shown, new_shown) = (before.shown(), after.shown());
    let spoilers = Vec::from_iter(
        MANAGERS
            .iter()
            .flat_map(|manager| manager.spoilers(before, after)),
    );
    let change = |key: &Key| {
        let name = key.to_string();
        let effect = match key.top() {
            _ if spoilers.contains(&name.as_str()) => Effect::DrainAndReset,
            "topologyManagerPolicy" | "topologyManagerScope" | "topologyManagerPolicyOptions" => {
                Effect::NewPods
            }
            "podPidsLimit" | "seccompDefault" | "singleProcessOOMKill" | "defaultPodSysctls" => {
                Effect::NewPods
            }
            "registerWithTaints" => Effect::NewNode,
            _ => Effect::OnRestart,
        };
        let [old, new] =
            [&old_shown, &new_shown].map(|shown| key.get(shown).cloned().unwrap_or_default());
        SettingChange {
            key: name,
            old,
            new,
            effect,
        }
    };
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
    keys.into_iter()
        .filter(|key| old.get(key) != new.get(key))
        .map(change)
        .collect()
}

/// The state files in `root_dir` that would stop the kubelet after the change. One that contradicts only the
/// node's own settings is not mcfgd's to reset.
pub fn resets(
    tree: &dyn Tree,
    root_dir: &HostPath,
    [stock, before, after]: [&Config; 3],
) -> Vec<HostPath> {
    let reset = |manager: &Manager| {
        let file = root_dir.join(manager.state_file);
        // A state that cannot be read counts as one of the policy before.
        let state = tree
            .read(&file)
            .transpose()?
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        let held = state
            .as_ref()
            .and_then(|state| state["policyName"].as_str())
            .unwrap_or(before.text(manager.policy));
        let policy = after.text(manager.policy);
        let is_spoilt = if held == policy {
            before.text(manager.policy) == policy && !manager.spoilers(before, after).is_empty()
        } else {
            [stock, before]
                .iter()
                .any(|config| config.text(manager.policy) != policy)
        };
        is_spoilt.then_some(file)
    };
    MANAGERS.iter().filter_map(reset).collect()
}
