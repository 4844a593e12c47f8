//! What worked before a change. The health gate asks no more than this of the node afterwards.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::kernel::{ModuleLoad, SysctlChange};
use crate::{
    base::HostPath,
    model::{Action, HealthCheck, Healthz, KUBELET_UNIT},
};

/// For when the process behind the runtime's socket does not tell its unit.
const USUAL_RUNTIMES: [&str; 2] = ["containerd.service", "crio.service"];

/// Each probe fills in its own field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    /// `None` in state format 1, which knew only `kubelet.service`.
    pub kubelet_unit: Option<String>,
    pub units: BTreeMap<String, Health>,
    /// Empty if the kubelet did not answer.
    pub healthz: Healthz,
    /// `None` if it was not ready.
    pub runtime: Option<Runtime>,
    pub node_ready: bool,
    /// The Node's pressure conditions that were true. `None` if they are not known.
    pub pressures: Option<Vec<String>>,
    /// By UID.
    pub running_pods: Vec<String>,
    /// Why the API server could not be asked about the Node and its pods.
    pub api_trouble: Option<String>,
    pub trial: Trial,
    pub health_checks: Vec<CheckBaseline>,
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
        !self.units.is_empty()
            || !self.static_pods.is_empty()
            || !self.health_checks.is_empty()
            || self.concerns_kernel()
    }

    pub fn concerns_kernel(&self) -> bool {
        !self.sysctls.is_empty() || !self.modules.is_empty()
    }

    /// Whether the unit that `is_it` picks was stopped, and so will not be restarted.
    pub fn has_stopped(&self, is_it: impl Fn(&str) -> bool) -> bool {
        let mut units = self.units.iter();
        units.any(|(unit, health)| *health == Health::Stopped && is_it(unit))
    }

    /// Whether `actions` restart or reload what starts pods.
    pub fn needs_trial<'a>(&self, actions: impl IntoIterator<Item = &'a Action>) -> bool {
        let runtime = self
            .runtime
            .as_ref()
            .and_then(|runtime| runtime.unit.as_deref());
        let starts_pods = |unit| {
            unit == self.kubelet_unit() || Some(unit) == runtime || USUAL_RUNTIMES.contains(&unit)
        };
        actions
            .into_iter()
            .any(|action| *action == Action::Reboot || action.unit().is_some_and(starts_pods))
    }

    /// For a gate that runs later or on the way back, when a pod that is lost says nothing about the files.
    pub fn without_pods(self) -> Self {
        Self {
            pressures: None,
            running_pods: Vec::new(),
            api_trouble: None,
            static_pods: Vec::new(),
            ..self
        }
    }

    /// The kubelet's unit, as it was noted before the change.
    pub fn kubelet_unit(&self) -> &str {
        self.kubelet_unit.as_deref().unwrap_or(KUBELET_UNIT)
    }

    pub fn kubelet_is_healthy(&self) -> bool {
        self.is_healthy(self.kubelet_unit())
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    pub socket: HostPath,
    /// The service that listens there.
    pub unit: Option<String>,
    pub had_network: bool,
}

/// How a trial pod fared before the change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trial {
    #[default]
    NotNeeded,
    Worked(WorkingTrial),
    /// It could not be tried, or did not start.
    DidNotWork,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkingTrial {
    pub image: String,
    pub network: Network,
    pub pod_limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Network {
    Pod,
    Host,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckBaseline {
    pub name: String,
    pub check: HealthCheck,
    pub passed: bool,
}
