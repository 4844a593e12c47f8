//! What worked before a change. The health gate asks no more than this of the node afterwards.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    kernel::{ModuleLoad, SysctlChange},
    sign::{Destination, Sign},
};
use crate::{
    base::HostPath,
    model::{HealthCheck, Healthz, KUBELET_UNIT},
};

/// Each sign fills in its own field. One that did not hold is left empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    /// No unit, runtime or static pod is reloaded, so nothing needs time to settle.
    pub is_quick: bool,
    /// `None` in state format 1, which knew only `kubelet.service`.
    pub kubelet_unit: Option<String>,
    /// The units that the change acts on, and the kubelet's.
    pub units: BTreeMap<String, Health>,
    /// The other units that were active, but for those that come and go by design.
    pub other_units: BTreeSet<String>,
    /// The units that the change sets out to start, or to have stopped.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub switched: BTreeMap<String, Switch>,
    pub healthz: Healthz,
    pub runtime: Option<Runtime>,
    pub node_ready: bool,
    /// The Node's pressure conditions that were true. `None` if they are not known.
    pub pressures: Option<Vec<String>>,
    /// By UID, as the API server had them.
    pub running_pods: Vec<String>,
    /// As the runtime had them.
    pub workload: Vec<RunningPod>,
    /// Why the API server could not be asked about the Node and its pods.
    pub api_trouble: Option<String>,
    /// An API server on this node was ready.
    pub has_local_api: bool,
    pub has_kubelet_port: bool,
    /// That port knew the node's own client certificate.
    pub kubelet_accepts_certificate: bool,
    pub trial: Trial,
    /// By registry.
    pub pulls: BTreeMap<String, Pull>,
    /// The change writes a file that says how names are looked up.
    pub changes_resolver: bool,
    pub health_checks: Vec<CheckBaseline>,
    #[serde(rename = "pods")]
    pub static_pods: Vec<ReplacedPod>,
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
            || !self.other_units.is_empty()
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

    /// Has the gate ask for each switched unit that is to run in this direction, and for no other of them.
    pub fn expect_switched(&mut self, is_rollback: bool) {
        for (unit, switch) in &self.switched {
            self.other_units.remove(unit);
            if switch.is_on(is_rollback) {
                self.units.insert(unit.clone(), Health::Healthy);
            } else {
                self.units.remove(unit);
            }
        }
    }

    /// For a gate that may run weeks later: without the pods, and what the change itself set.
    pub fn lasting(self) -> Self {
        Self {
            kubelet_unit: self.kubelet_unit,
            healthz: self.healthz,
            runtime: self.runtime,
            node_ready: self.node_ready,
            has_local_api: self.has_local_api,
            has_kubelet_port: self.has_kubelet_port,
            kubelet_accepts_certificate: self.kubelet_accepts_certificate,
            trial: self.trial,
            pulls: self.pulls,
            health_checks: self.health_checks,
            units: self.units,
            other_units: self.other_units,
            ..Self::default()
        }
    }

    /// What a node that a rollback left broken must show, besides the signs that failed.
    pub fn essentials(&self) -> BTreeSet<Sign> {
        let units = self.units.keys().filter(|unit| self.is_healthy(unit));
        let mut signs = BTreeSet::from_iter(units.cloned().map(Sign::Unit));
        let checks = self.health_checks.iter().filter(|known| known.passed);
        signs.extend(checks.map(|known| Sign::HealthCheck(known.name.clone())));
        signs.extend(self.runtime.as_ref().map(|_| Sign::Runtime));
        signs.extend(matches!(self.trial, Trial::Worked(_)).then_some(Sign::TrialPod));
        signs
    }

    /// The kubelet's unit, as it was noted before the change.
    pub fn kubelet_unit(&self) -> &str {
        self.kubelet_unit.as_deref().unwrap_or(KUBELET_UNIT)
    }

    pub fn runtime_unit(&self) -> Option<&str> {
        self.runtime.as_ref()?.unit.as_deref()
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

/// Whether a unit runs before a change and after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Switch {
    pub was_running: bool,
    pub runs: bool,
}

impl Switch {
    pub fn is_on(self, is_rollback: bool) -> bool {
        if is_rollback {
            self.was_running
        } else {
            self.runs
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningPod {
    /// `namespace/name`.
    pub name: String,
    /// `None` if the API server did not show the pod.
    pub uid: Option<String>,
    /// The IDs of those that were running.
    pub containers: Vec<String>,
    pub was_ready: bool,
    /// How long its probes may take to notice that something is wrong.
    pub probe_seconds: u64,
    /// Its containers are meant to end.
    pub is_finite: bool,
    pub standing: Standing,
}

/// How much it says if one of a pod's containers ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    #[default]
    Steady,
    /// It has only just started, so it may be about to crash by itself.
    Young,
    Restarting,
}

/// A static pod that the kubelet starts anew for the change, or stops.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplacedPod {
    pub namespace: String,
    pub name: String,
    /// The kubelet appends this to the pod's name.
    #[serde(default)]
    pub node: String,
    pub was_ready: bool,
    /// The IDs of those that must be replaced.
    #[serde(default)]
    pub old_containers: Vec<String>,
    #[serde(default)]
    pub is_removed: bool,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkingTrial {
    pub static_pod: Option<StaticTrial>,
    /// Those that the runtime started when it was asked directly.
    pub sandboxes: Vec<SandboxTrial>,
    /// From the static pod if that was on the pod network, and otherwise from the default handler's sandbox.
    #[serde(default)]
    pub reached: BTreeSet<Destination>,
}

impl WorkingTrial {
    pub fn has_static_pod_on_pod_network(&self) -> bool {
        (self.static_pod.as_ref()).is_some_and(|trial| trial.network == Network::Pod)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StaticTrial {
    pub image: String,
    pub network: Network,
    pub pod_limit: usize,
    #[serde(default)]
    pub saw_volume: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxTrial {
    /// Empty for the runtime's default.
    pub handler: String,
    pub network: Network,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pull {
    /// By digest.
    pub image: String,
    pub answer: Answer,
}

/// What a registry said to a pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Served,
    Unauthorized,
    Forbidden,
    NotFound,
    Throttled,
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
