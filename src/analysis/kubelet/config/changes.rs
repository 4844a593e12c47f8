//! How the settings differ between two configurations, and what it takes for that to hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Serialize;
use serde_json::Value;

use super::effective::Config;
use crate::kubelet::{schema::key::Key, startup::state_files};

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

pub fn changes(before: &Config, after: &Config) -> Vec<SettingChange> {
    let leaves = |values| BTreeMap::from_iter(Key::default().leaves(values));
    let old = leaves(&before.values);
    let new = leaves(&after.values);
    let old_shown = before.shown();
    let new_shown = after.shown();
    let reset_keys = state_files::keys_needing_reset(before, after);
    let change = |key: &Key| {
        let name = key.to_string();
        let effect = match key.top() {
            _ if reset_keys.contains(&name.as_str()) => Effect::DrainAndReset,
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
