//! What worked before a change. The health gate asks no more than this of the node afterwards.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    kernel::{AppliedFiles, ModuleLoad, SysctlChange},
    model::Healthz,
};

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
    /// With the earlier live values, which a rollback restores.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sysctls: Vec<SysctlChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<ModuleLoad>,
}

impl Baseline {
    /// Whether the health gate has anything to look at.
    pub fn has_gate(&self) -> bool {
        !self.units.is_empty() || !self.static_pods.is_empty() || self.concerns_kernel()
    }

    pub fn concerns_kernel(&self) -> bool {
        !self.sysctls.is_empty() || !self.modules.is_empty()
    }

    /// Whether the unit that applies `files` was stopped, and so will not be restarted.
    pub fn has_stopped(&self, files: &AppliedFiles) -> bool {
        let mut units = self.units.iter();
        units.any(|(unit, health)| *health == Health::Stopped && files.is_applied_by(unit))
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
