//! What the controller and the commands keep of each Node. It is small, since there may be thousands.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mcfgd_api::{Address, CORDONED, DISRUPTION_LIMITS, Metadata, PROVEN, VALUES, Versioned};
use mcfgd_core::model::{
    Closed, DisruptionLimits, NodeState, NodeValues, Placeholders, Premise, Waiting,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::annotations::{
    self, ASSIGNED_AT, DESIRED, NodeReport, OCCUPANCY, PREMISE, PROTECTED, RESUMED_AT, SOAK_ENDED,
};
use crate::{annotations::Annotated, requests::Retry};

pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const OLD_CONTROL_PLANE: &str = "node-role.kubernetes.io/master";
const ZONE: &str = "topology.kubernetes.io/zone";
/// The key of the taint with which a node may register, to stay empty until it is configured.
pub const UNCONFIGURED: &str = "machineconfiguration.alauda.io/unconfigured";

/// With one of these set to `true`, Karpenter or the cluster autoscaler does not scale a Node away.
pub const SCALE_DOWN_GUARDS: [&str; 2] = [
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
];

/// The parts of a Node that [`NodeInfo`] is made from.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeSummary {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    addresses: Vec<Address>,
    #[serde(rename = "nodeInfo")]
    system: System,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct System {
    #[serde(rename = "bootID")]
    boot: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl NodeSummary {
    pub fn values(&self, wanted: &Placeholders) -> NodeValues {
        if wanted.is_empty() {
            return NodeValues::default();
        }
        let all = self.metadata.node_values(&self.status.addresses);
        all.only(wanted)
    }
}

impl Versioned for NodeSummary {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeInfo {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    /// Only those that some pool's selector asks about.
    pub labels: BTreeMap<String, String>,
    /// Only those that some template asks for.
    pub values: NodeValues,
    pub control_plane: bool,
    /// Empty for a Node with no zone label.
    pub zone: String,
    /// While it has the [`UNCONFIGURED`] taint: the taints that must stay when that one is removed.
    pub other_taints: Option<Vec<Value>>,
    pub ready: bool,
    pub cordon: Option<Cordon>,
    pub occupancy: Occupancy,
    pub protection: Protection,
    pub desired: Option<String>,
    /// The tag of the values that it was given with `desired`.
    pub given_values: Option<String>,
    pub proven: Option<String>,
    pub premise: Option<Premise>,
    /// The `cluster retry` that it has been told of since it was assigned `desired`.
    pub retry: Option<Retry>,
    /// When it was assigned that, or when it last stopped waiting for a window or for its pool.
    pub started_at: Option<Timestamp>,
    pub limits: DisruptionLimits,
    /// The last soak whose end it was told of.
    pub ended_soak: Option<String>,
    /// Without its details.
    pub report: Option<NodeReport>,
    /// The daemon said that it stops, or has not reported since the node booted.
    pub is_stopped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cordon {
    /// For a drain.
    Mcfgd,
    /// A person's, or another program's.
    Other,
}

/// What a node's pods let a trial show, from the most to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Occupancy {
    /// It has pods to watch, and room for one more.
    Partial,
    #[default]
    Unknown,
    Empty,
    Full,
}

/// How a Node stands with the [`SCALE_DOWN_GUARDS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protection {
    /// The controller has protected it.
    pub is_on: bool,
    /// For each guard, whether someone else has set it.
    foreign: [bool; 2],
}

impl Protection {
    fn read(node: &Metadata) -> Self {
        let ours = node.annotation(PROTECTED);
        Self {
            is_on: ours.is_some(),
            foreign: SCALE_DOWN_GUARDS.map(|key| {
                node.annotation(key).is_some() && !ours.is_some_and(|ours| ours.contains(key))
            }),
        }
    }

    pub fn is_foreign(self, guard: &str) -> bool {
        SCALE_DOWN_GUARDS
            .into_iter()
            .zip(self.foreign)
            .any(|(key, is_foreign)| key == guard && is_foreign)
    }
}

/// How far a node has got with what it was assigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Unassigned,
    /// Working, or yet to answer.
    Busy,
    /// It has the rendering, though it may be Degraded for another cause, such as drift.
    Done,
    /// It refused the rendering, or rolled it back.
    Failed,
}

impl NodeInfo {
    pub fn new(node: NodeSummary, label_keys: &BTreeSet<String>) -> Self {
        let metadata = node.metadata;
        let cordon = if metadata.annotation(CORDONED).is_some() {
            Cordon::Mcfgd
        } else {
            Cordon::Other
        };
        let (ours, other_taints): (Vec<_>, _) = node
            .spec
            .taints
            .into_iter()
            .partition(|taint| taint["key"] == UNCONFIGURED);
        let report = NodeReport::read(&metadata).map(|report| NodeReport {
            details: String::new(),
            ..report
        });
        let boot = node.status.system.boot;
        let agent = report.as_ref().and_then(|report| report.agent.as_ref());
        Self {
            is_stopped: agent
                .is_some_and(|agent| agent.has_stopped || (!boot.is_empty() && agent.boot != boot)),
            zone: metadata.labels.get(ZONE).cloned().unwrap_or_default(),
            other_taints: (!ours.is_empty()).then_some(other_taints),
            created: metadata.creation_timestamp,
            control_plane: [CONTROL_PLANE, OLD_CONTROL_PLANE]
                .iter()
                .any(|key| metadata.labels.contains_key(*key)),
            ready: node
                .status
                .conditions
                .iter()
                .any(|condition| condition.r#type == "Ready" && condition.status == "True"),
            cordon: node.spec.unschedulable.then_some(cordon),
            occupancy: annotations::word(&metadata, OCCUPANCY).unwrap_or_default(),
            protection: Protection::read(&metadata),
            desired: annotations::name(&metadata, DESIRED),
            values: NodeValues::default(),
            given_values: NodeValues::read(metadata.annotation(VALUES)).tag(),
            proven: annotations::name(&metadata, PROVEN),
            premise: annotations::word(&metadata, PREMISE),
            retry: Retry::read(&metadata),
            started_at: annotations::time(&metadata, ASSIGNED_AT)
                .max(annotations::time(&metadata, RESUMED_AT)),
            limits: DisruptionLimits::read(metadata.annotation(DISRUPTION_LIMITS)),
            ended_soak: annotations::name(&metadata, SOAK_ENDED),
            report,
            labels: metadata
                .labels
                .into_iter()
                .filter(|(key, _)| label_keys.contains(key))
                .collect(),
            name: metadata.name,
            uid: metadata.uid,
        }
    }

    pub fn is_tainted(&self) -> bool {
        self.other_taints.is_some()
    }

    pub fn current(&self) -> Option<&str> {
        self.report.as_ref()?.current.as_deref()
    }

    pub fn attempted(&self) -> Option<&str> {
        self.report.as_ref()?.attempted.as_deref()
    }

    /// Whether it is Ready, and no one but mcfgd has cordoned it.
    pub fn is_fit(&self) -> bool {
        self.ready && self.cordon != Some(Cordon::Other)
    }

    /// Whether it has been given another rendering than it has, and may yet apply that.
    pub fn is_changing(&self) -> bool {
        self.progress() == Progress::Busy && self.current() != self.desired.as_deref()
    }

    /// Whether its report is from before the `cluster retry` that it has been told of.
    pub fn owes_a_retry(&self) -> bool {
        let retried = self
            .report
            .as_ref()
            .and_then(|report| report.retried.as_deref());
        self.retry
            .as_ref()
            .is_some_and(|retry| Some(retry.as_str()) != retried)
    }

    pub fn reason(&self) -> &str {
        self.report.as_ref().map_or("", |report| &report.reason)
    }

    pub fn wants(&self, rendering: &str) -> bool {
        self.desired.as_deref() == Some(rendering)
    }

    /// A report about another rendering than the assigned one means that the node has not answered yet.
    pub fn progress(&self) -> Progress {
        if self.desired.is_none() {
            return Progress::Unassigned;
        }
        let Some(report) = &self.report else {
            return Progress::Busy;
        };
        let has_it = report.current == self.desired && report.current_values == self.given_values;
        if self.is_degraded() && report.failed {
            if self.owes_a_retry() {
                Progress::Busy
            } else {
                Progress::Failed
            }
        } else if has_it && (report.state == NodeState::Done || self.is_degraded()) {
            Progress::Done
        } else {
            Progress::Busy
        }
    }

    /// Whether it reports Degraded on its assigned rendering, for any cause.
    pub fn is_degraded(&self) -> bool {
        let state = self.report.as_ref().map(|report| report.state);
        state == Some(NodeState::Degraded) && self.has_answered()
    }

    /// Whether its report is about what it was assigned. A node that cannot read a rendering names no values.
    pub fn has_answered(&self) -> bool {
        self.report.as_ref().is_some_and(|report| {
            let values = &report.attempted_values;
            report.attempted == self.desired && (values.is_none() || *values == self.given_values)
        })
    }

    /// Whether it has been given just the values that its Node has now for `wanted`.
    pub fn was_given_its_values(&self, wanted: &Placeholders) -> bool {
        wanted.is_empty() || self.has_values(wanted, self.given_values.as_deref())
    }

    /// Whether its files have those values.
    pub fn runs_its_values(&self, wanted: &Placeholders) -> bool {
        let report = self.report.as_ref();
        self.has_values(wanted, report.and_then(|it| it.current_values.as_deref()))
    }

    fn has_values(&self, wanted: &Placeholders, tag: Option<&str>) -> bool {
        let values = self.values.pick(wanted);
        values.is_ok_and(|values| values.tag().as_deref() == tag)
    }

    /// Why it has not begun on the rendering that it was assigned, if that is a window or its pool.
    pub fn waiting(&self) -> Option<&Waiting> {
        if !self.has_answered() || self.is_stopped {
            return None;
        }
        self.report.as_ref()?.waiting.as_ref()
    }

    pub fn awaited_window(&self) -> Option<&Closed> {
        match self.waiting()? {
            Waiting::Window(closed) => Some(closed),
            Waiting::Pool => None,
        }
    }

    /// Of mcfgd.
    pub fn version(&self) -> Option<&str> {
        Some(&self.report.as_ref()?.agent.as_ref()?.version)
    }

    /// Whether it has refused its assignment, as against rolled it back.
    pub fn has_refused(&self) -> bool {
        self.progress() == Progress::Failed
            && self.report.as_ref().is_some_and(|report| report.refused)
    }

    /// The daemon stops with every reboot, so this counts only on a Ready node that is not in the middle of a change.
    pub fn lacks_its_daemon(&self) -> bool {
        self.is_stopped && self.ready && self.progress() != Progress::Busy
    }

    pub fn is_verified(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.passed)
    }

    pub fn has_judged(&self, soak: &str) -> bool {
        self.report
            .as_ref()
            .is_some_and(|report| report.judged_soak.as_deref() == Some(soak))
    }

    pub fn has(&self, rendering: &str) -> bool {
        self.wants(rendering) && self.progress() == Progress::Done
    }

    /// A node that is not available counts towards `maxUnavailable`.
    pub fn is_available(&self) -> bool {
        self.ready
            && self.cordon.is_none()
            && matches!(self.progress(), Progress::Unassigned | Progress::Done)
    }
}
