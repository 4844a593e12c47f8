//! Nodes that run a rendering of which the cluster has no record, as after its objects were lost. That such a node's
//! files are missing from the target does not mean that anyone has deleted them.

use mcfgd_core::model::Premise;

use super::{Memory, Rollout};
use crate::node::NodeInfo;

impl<'a> Rollout<'a> {
    /// What the node runs, if that is unknown.
    pub(super) fn unrecorded(&self, node: &'a NodeInfo, memory: &Memory) -> Option<&'a str> {
        // A stored rendering alone is no record: a backup may bring it back before the objects that it was made from.
        let has_a_past = memory.verified.is_some() || memory.trial.is_some();
        node.current().filter(|current| {
            *current != self.target
                && !self.recorded.contains(current)
                && !(has_a_past && self.outlines.contains_key(current))
        })
    }

    /// Whether the target might take from the node what no one has asked to remove.
    pub(super) fn is_held_back(&self, node: &'a NodeInfo, memory: &Memory) -> bool {
        self.unrecorded(node, memory).is_some()
            && !self.is_released(node)
            && !self.has_its_objects(node)
    }

    /// Until the objects are back the target is not worth a trial, and a new node should not start from it.
    pub(super) fn awaits_objects(&self, memory: &Memory) -> bool {
        memory.verified.is_none() && self.nodes().any(|node| self.is_held_back(node, memory))
    }

    pub fn premise(&self, node: &NodeInfo) -> Option<Premise> {
        if node.report.is_none() {
            return Some(Premise::RunsNothing);
        }
        self.is_released(node).then_some(Premise::Released)
    }

    fn is_released(&self, node: &NodeInfo) -> bool {
        node.current()
            .is_some_and(|current| self.requests.released.contains(current))
    }

    /// Whether every object that the node's rendering was made from is back.
    fn has_its_objects(&self, node: &NodeInfo) -> bool {
        let was_on_its_way = node.wants(&self.target) && node.premise != Some(Premise::RunsNothing);
        let sources = node
            .report
            .as_ref()
            .and_then(|report| report.sources.as_ref());
        was_on_its_way || sources.is_some_and(|sources| sources.is_subset(self.sources))
    }
}
