//! What a pool is doing, or what it waits for.

use jiff::Timestamp;
use mcfgd_core::model::{Closed, Unloaded};

use super::{Assignment, Memory, Rollout};
use crate::node::{NodeInfo, Progress};

/// What in another pool keeps this one from going on with an edit that they share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitsFor<'a> {
    /// That pool's canary is trying it.
    Trial { pool: &'a str, node: String },
    /// It failed on that node.
    Halt { pool: &'a str, node: String },
    /// That pool has lost as many canaries to it as it may.
    Retry { pool: &'a str },
    /// This pool is `master`, and that pool has not finished.
    Rollout { pool: &'a str },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase<'a> {
    Complete,
    Paused,
    Waiting(WaitsFor<'a>),
    /// No node is at work, and some wait for a maintenance window.
    OutsideWindow(Closed),
    /// A node refused the target or rolled it back.
    Halted,
    /// The canary is applying the target.
    Canary,
    /// The canary, or in the end any node, has the target but could not verify it.
    Unverified,
    /// The canary has written these files, and nothing has made their units read them.
    NeedsPolicy(Vec<&'a Unloaded>),
    /// Every canary has vanished or given no proof.
    NoCanary,
    /// These nodes run what the cluster has no record of.
    NoRecord(Vec<&'a NodeInfo>),
    /// Every node is up to date, but for those that lack a value for a template.
    LacksValues,
    Soaking {
        until: Timestamp,
    },
    Rolling,
    /// Nodes that are unavailable for other causes use up `maxUnavailable`.
    Blocked,
}

impl Phase<'_> {
    pub fn is_moving(&self) -> bool {
        matches!(self, Self::Canary | Self::Soaking { .. } | Self::Rolling)
    }
}

impl<'a> Rollout<'a> {
    pub(super) fn phase(&self, memory: &Memory, assignments: &[Assignment]) -> Phase<'a> {
        let held_back = Vec::from_iter(self.nodes().filter(|node| self.is_held_back(node, memory)));
        if self.awaits_objects(memory) {
            return Phase::NoRecord(held_back);
        }
        if self.is_halted(memory) {
            return Phase::Halted;
        }
        if self.is_out_of_canaries(memory) {
            return Phase::NoCanary;
        }
        if memory.trial.is_none() && self.nodes().all(|node| self.is_up_to_date(node)) {
            if self.nodes.is_empty() {
                return Phase::Complete;
            }
            let is_verified = self.is_verified(memory) && self.nodes().all(NodeInfo::is_verified);
            return if is_verified {
                Phase::Complete
            } else {
                Phase::Unverified
            };
        }
        if self.paused {
            return Phase::Paused;
        }
        if let Some(halt @ WaitsFor::Halt { .. }) = &self.waits_for {
            return Phase::Waiting(halt.clone());
        }
        let is_waiting = |node: &NodeInfo| node.wants(&self.target) && node.waiting().is_some();
        if let Some(canary) = self.canary(memory).filter(|canary| !is_waiting(canary)) {
            return self.phase_of_trial(canary, memory);
        }
        if let Some(waits_for) = &self.waits_for {
            return Phase::Waiting(waits_for.clone());
        }
        let is_at_work = !assignments.is_empty() || self.nodes().any(|node| self.is_active(node));
        if let Some(closed) = self.awaited_window()
            && !is_at_work
        {
            return Phase::OutsideWindow(closed);
        }
        let is_busy = |node: &'a NodeInfo| {
            node.progress() == Progress::Busy && !self.is_held_back(node, memory)
        };
        if !assignments.is_empty() || self.nodes().any(is_busy) {
            Phase::Rolling
        } else if !held_back.is_empty() {
            Phase::NoRecord(held_back)
        } else if self.nodes().any(|node| self.lacks_values(node))
            && (self.nodes()).all(|node| self.is_up_to_date(node) || self.lacks_values(node))
        {
            Phase::LacksValues
        } else {
            Phase::Blocked
        }
    }

    fn phase_of_trial(&self, canary: &'a NodeInfo, memory: &Memory) -> Phase<'a> {
        let unloaded = self.unloaded(canary, memory);
        match self.soak_end(memory) {
            Some(until) => Phase::Soaking { until },
            None if !unloaded.is_empty() => Phase::NeedsPolicy(unloaded),
            None if canary.has(&self.target) => Phase::Unverified,
            None => Phase::Canary,
        }
    }

    /// The window that opens first, of those that nodes wait for.
    fn awaited_window(&self) -> Option<Closed> {
        self.nodes()
            .filter_map(NodeInfo::awaited_window)
            .min_by_key(|closed| (closed.opens.is_none(), closed.opens))
            .cloned()
    }
}
