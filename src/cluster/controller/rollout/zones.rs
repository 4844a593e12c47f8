//! One zone is finished before the next begins. Nodes with no zone label make up a zone of their own.

use super::{Memory, Rollout};
use crate::node::{Cordon, NodeInfo, Progress};

impl<'a> Rollout<'a> {
    /// The canary's zone goes first, and the others follow by name.
    pub(super) fn zone(&self, memory: &Memory) -> Option<&'a str> {
        if let Some(canary) = self.canary(memory) {
            return Some(&canary.zone);
        }
        let unfinished = self
            .nodes()
            .filter(|node| self.keeps_its_zone_open(node) && !self.is_held_back(node, memory));
        let zones = unfinished.map(|node| node.zone.as_str());
        zones.min_by_key(|zone| (memory.zone.as_deref() != Some(zone), *zone))
    }

    /// A node that mcfgd has emptied counts until it is back. One that is down or silent for other causes does not.
    fn keeps_its_zone_open(&self, node: &NodeInfo) -> bool {
        let awaits_its_turn =
            node.is_available() && self.is_behind(node) && !self.lacks_values(node);
        let is_drained = node.progress() == Progress::Busy && node.cordon == Some(Cordon::Mcfgd);
        awaits_its_turn || is_drained || node.waiting().is_some() || self.is_active(node)
    }
}
