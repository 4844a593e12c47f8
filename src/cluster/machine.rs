//! The little that the controller keeps of each Node.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::annotations::{self, ASSIGNED_AT, DESIRED, NodeReport};
use crate::{
    api::{CORDONED, Node},
    model::NodeState,
};

pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const OLD_CONTROL_PLANE: &str = "node-role.kubernetes.io/master";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    pub name: String,
    pub created: Timestamp,
    /// Only those that some pool's selector asks about.
    pub labels: BTreeMap<String, String>,
    pub control_plane: bool,
    pub ready: bool,
    pub cordon: Option<Cordon>,
    pub desired: Option<String>,
    pub assigned_at: Option<Timestamp>,
    pub report: Option<NodeReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cordon {
    Mcfgd,
    Other,
}

/// How far a node has got with what it was assigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Unassigned,
    /// Working, or yet to answer.
    Busy,
    /// It has the rendering, though it may be Degraded for another cause, such as drift.
    Done,
    Failed,
}

impl Machine {
    pub fn new(node: Node, label_keys: &BTreeSet<String>) -> Self {
        let metadata = node.metadata;
        let maker = if metadata.annotation(CORDONED).is_some() {
            Cordon::Mcfgd
        } else {
            Cordon::Other
        };
        Self {
            created: metadata.creation_timestamp,
            control_plane: [CONTROL_PLANE, OLD_CONTROL_PLANE]
                .iter()
                .any(|key| metadata.labels.contains_key(*key)),
            ready: node.status.is_ready(),
            cordon: node.spec.unschedulable.then_some(maker),
            desired: annotations::name(&metadata, DESIRED),
            assigned_at: metadata
                .annotation(ASSIGNED_AT)
                .and_then(|time| time.parse().ok()),
            report: NodeReport::read(&metadata),
            labels: metadata
                .labels
                .into_iter()
                .filter(|(key, _)| label_keys.contains(key))
                .collect(),
            name: metadata.name,
        }
    }

    pub fn current(&self) -> Option<&str> {
        self.report.as_ref()?.current.as_deref()
    }

    pub fn reason(&self) -> &str {
        self.report.as_ref().map_or("", |report| &report.reason)
    }

    pub fn wants(&self, rendering: &str) -> bool {
        self.desired.as_deref() == Some(rendering)
    }

    /// A report about another rendering than the assigned one is old news.
    pub fn progress(&self) -> Progress {
        match &self.report {
            _ if self.desired.is_none() => Progress::Unassigned,
            Some(report) if report.state == NodeState::Done && report.current == self.desired => {
                Progress::Done
            }
            Some(report) if self.is_degraded() && report.failed => Progress::Failed,
            Some(report) if self.is_degraded() && report.current == self.desired => Progress::Done,
            _ => Progress::Busy,
        }
    }

    /// For any cause.
    pub fn is_degraded(&self) -> bool {
        self.report.as_ref().is_some_and(|report| {
            report.state == NodeState::Degraded && report.attempted == self.desired
        })
    }

    pub fn has(&self, rendering: &str) -> bool {
        self.wants(rendering) && self.progress() == Progress::Done
    }

    pub fn is_available(&self) -> bool {
        self.ready
            && self.cordon.is_none()
            && matches!(self.progress(), Progress::Unassigned | Progress::Done)
    }
}
