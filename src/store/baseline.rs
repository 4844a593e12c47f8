//! What worked before a change. The health gate asks no more than this of the node afterwards.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::Healthz;

/// Each probe fills in its own field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    pub units: BTreeMap<String, Health>,
    /// Empty if the kubelet did not answer.
    pub healthz: Healthz,
    pub node_ready: bool,
    #[serde(rename = "pods")]
    pub static_pods: Vec<PatchedPod>,
}

impl Baseline {
    /// Whether the health gate has anything to look at.
    pub fn has_gate(&self) -> bool {
        !self.units.is_empty() || !self.static_pods.is_empty()
    }

    pub fn is_healthy(&self, unit: &str) -> bool {
        self.units.get(unit) == Some(&Health::Healthy)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Healthy,
    Failing,
    Stopped,
}

/// A static pod that the kubelet starts anew for the change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PatchedPod {
    pub namespace: String,
    pub name: String,
    /// The hash of the manifest that must be replaced.
    pub old_hash: Option<String>,
    pub was_ready: bool,
}
