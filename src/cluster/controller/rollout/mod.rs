//! Which of a pool's nodes go next. Everything here is pure; what must be remembered is in [`Memory`].

mod canary;
mod choice;
mod failures;
mod memory;
mod phase;
mod pools;
mod queue;
mod record;
#[cfg(test)]
mod tests;
mod values;
mod withdrawal;
mod zones;

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use mcfgd_core::model::Closed;

use crate::{
    node::{NodeInfo, Progress},
    outline::{self, Outline, Outlines},
    requests::Requests,
};

pub use self::{
    memory::{Memory, Verified},
    phase::{Phase, WaitsFor},
    pools::{PoolRollout, step_all},
};

#[derive(Clone)]
pub struct Rollout<'a> {
    /// The rendering that the nodes should get.
    pub target: String,
    /// The objects that the pool has now, as [`mcfgd_core::model::Rendering::sources`] names them.
    pub sources: &'a BTreeSet<String>,
    pub nodes: &'a [&'a NodeInfo],
    /// The renderings that the pool has verified, the latest first.
    pub history: Vec<&'a str>,
    /// The renderings that the status of any pool names.
    pub recorded: &'a BTreeSet<&'a str>,
    pub outlines: &'a Outlines<'a>,
    pub requests: &'a Requests,
    pub max_unavailable: usize,
    pub paused: bool,
    /// `None` while a maintenance window is open, or if the pool has none. Each node keeps to the windows by itself.
    pub closed: Option<Closed>,
    /// Set by [`step_all`].
    pub waits_for: Option<WaitsFor<'a>>,
    pub soak_time: Duration,
    pub progress_deadline: Duration,
    pub now: Timestamp,
}

#[derive(Debug)]
pub struct Step<'a> {
    /// To be stored before the assignments are made.
    pub memory: Memory,
    pub assignments: Vec<Assignment<'a>>,
    /// The nodes that must not begin a drain, or go on with one.
    pub paused: Vec<&'a NodeInfo>,
    /// The nodes that must be told of the pool's `cluster retry`.
    pub retries: Vec<&'a NodeInfo>,
    /// The canary, for as long as no autoscaler may take it away.
    pub protected: Option<&'a NodeInfo>,
    pub ended_soak: Option<EndedSoak<'a>>,
    pub phase: Phase<'a>,
    /// The nodes that have been busy for longer than `progressDeadline`.
    pub overdue: Vec<&'a NodeInfo>,
    /// The nodes that lack a value for the target's templates, each with why.
    pub lacking: Vec<(&'a NodeInfo, String)>,
    /// What nodes run that the cluster has no record of.
    pub unrecorded: BTreeSet<&'a str>,
    /// When the step changes even if nothing else does.
    pub wake: Option<Timestamp>,
}

/// The canary is to run its health gate again.
#[derive(Debug)]
pub struct EndedSoak<'a> {
    pub canary: &'a NodeInfo,
    /// Tells this soak from the canary's earlier ones.
    pub name: String,
}

#[derive(Debug)]
pub struct Assignment<'a> {
    pub node: &'a NodeInfo,
    /// With none, the node keeps whatever it has.
    pub rendering: Option<String>,
}

impl<'a> Rollout<'a> {
    pub fn step(&self, mut memory: Memory) -> Step<'a> {
        let retries = self.take_retry(&mut memory);
        self.note_failures(&mut memory);
        let mut memory = self.advance_trial(memory);
        memory.zone = self.zone(&memory).map(str::to_owned);
        let assignments = self.assignments(&memory);
        let deadlines = self.nodes().filter_map(|node| self.deadline(node));
        let wake = deadlines
            .chain(self.soak_end(&memory))
            .chain(self.patience_end(&memory))
            .filter(|at| *at > self.now)
            .min();
        Step {
            phase: self.phase(&memory, &assignments),
            overdue: self.nodes().filter(|node| self.is_overdue(node)).collect(),
            lacking: self.lacking(),
            ended_soak: self.unjudged_soak(&memory),
            paused: self
                .nodes()
                .filter(|node| self.is_paused(node, &memory))
                .collect(),
            protected: self.canary(&memory).filter(|_| !self.is_halted(&memory)),
            unrecorded: self
                .nodes()
                .filter_map(|node| self.unrecorded(node, &memory))
                .collect(),
            memory,
            assignments,
            retries,
            wake,
        }
    }

    /// Whether the rendering has passed on a canary of this pool, now or earlier.
    pub fn is_proven(&self, rendering: &str, memory: &Memory) -> bool {
        memory.has_verified(rendering) || self.history.contains(&rendering)
    }

    fn wants_unproven(&self, node: &NodeInfo, memory: &Memory) -> bool {
        node.desired
            .as_ref()
            .is_some_and(|desired| !self.is_proven(desired, memory))
    }

    /// Whether the target may spread.
    fn is_verified(&self, memory: &Memory) -> bool {
        memory.has_verified(&self.target) && memory.trial.is_none()
    }

    /// Whether no node may be given the target for now.
    fn stands_still(&self, memory: &Memory) -> bool {
        self.paused
            || self.waits_for.is_some()
            || self.is_halted(memory)
            || self.awaits_objects(memory)
    }

    /// A node that is getting its first rendering is never paused. While the pool only waits for another, a drain that
    /// is under way goes on, or two pools that take turns would keep setting back each other's `forceAfter`.
    fn is_paused(&self, node: &NodeInfo, memory: &Memory) -> bool {
        if node.progress() != Progress::Busy || node.current().is_none() {
            return false;
        }
        match self.waits_for {
            Some(WaitsFor::Halt { .. }) => true,
            Some(_) if node.waiting().is_some() => true,
            _ => self.paused || self.is_halted(memory),
        }
    }

    fn nodes(&self) -> impl Iterator<Item = &'a NodeInfo> + use<'a> {
        self.nodes.iter().copied()
    }

    fn outline(&self, name: Option<&str>) -> &'a Outline {
        outline::or_nothing(self.outlines, name)
    }

    /// When a busy node reaches `progressDeadline`. One that waits for a window or for its pool never does.
    fn deadline(&self, node: &NodeInfo) -> Option<Timestamp> {
        if node.progress() != Progress::Busy || node.waiting().is_some() {
            return None;
        }
        node.started_at?.checked_add(self.progress_deadline).ok()
    }

    fn is_overdue(&self, node: &NodeInfo) -> bool {
        self.deadline(node).is_some_and(|end| end <= self.now)
    }

    /// Whether a node is at work and can be expected to finish. One that was down before it was assigned is not.
    fn is_active(&self, node: &NodeInfo) -> bool {
        let is_alive = node.ready || node.has_answered();
        node.progress() == Progress::Busy
            && is_alive
            && node.waiting().is_none()
            && !self.is_overdue(node)
    }

    /// How many more nodes may become unavailable.
    fn spare(&self) -> usize {
        let unavailable = self.nodes().filter(|node| !node.is_available());
        self.max_unavailable.saturating_sub(unavailable.count())
    }
}
