//! Which of a pool's nodes go next. Everything here is pure; what must be remembered is in [`Memory`].

mod canary;
mod pools;
mod queue;
#[cfg(test)]
mod tests;
mod zones;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mcfgd_core::model::Closed;

use crate::node::{NodeInfo, Progress};

pub use self::pools::{Outlines, PoolRollout, step_all};

/// For how long a new Node may skip the queue. After that it is likely to run pods, whether or not a pool has it.
const JOINS_FOR: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone)]
pub struct Rollout<'a> {
    /// The rendering that the nodes should get.
    pub target: String,
    pub nodes: &'a [&'a NodeInfo],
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

/// Kept in the pool's status, so that another controller carries on from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub verified: Option<Verified>,
    pub trial: Option<Trial>,
    /// The zone whose turn it is.
    pub zone: Option<String>,
}

/// The last rendering that passed its trial.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified {
    pub rendering: String,
    pub at: Timestamp,
}

/// A new rendering on its first node, the canary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub rendering: String,
    pub node: String,
    /// Since when the canary has been Done, verified and Ready without a break.
    pub good_since: Option<Timestamp>,
}

/// What in another pool keeps this one from going on with an edit that they share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitsFor<'a> {
    /// That pool's canary is trying it.
    Trial { pool: &'a str, node: &'a NodeInfo },
    /// It failed on that node.
    Halt { pool: &'a str, node: &'a NodeInfo },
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

#[derive(Debug)]
pub struct Step<'a> {
    /// To be stored before the assignments are made.
    pub memory: Memory,
    pub assignments: Vec<Assignment<'a>>,
    /// The nodes that must not begin a drain, or go on with one.
    pub paused: Vec<&'a NodeInfo>,
    pub ended_soak: Option<EndedSoak<'a>>,
    pub phase: Phase<'a>,
    /// The nodes that have been busy for longer than `progressDeadline`.
    pub overdue: Vec<&'a NodeInfo>,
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
    pub rendering: String,
}

impl<'a> Rollout<'a> {
    pub fn step(&self, memory: Memory) -> Step<'a> {
        let mut memory = self.advance_trial(memory);
        memory.zone = self.zone(&memory).map(str::to_owned);
        let assignments = self.assignments(&memory);
        let deadlines = self.nodes().filter_map(|node| self.deadline(node));
        let wake = deadlines
            .chain(self.soak_end(&memory))
            .filter(|at| *at > self.now)
            .min();
        let phase = self.phase(&memory, &assignments);
        Step {
            overdue: self.nodes().filter(|node| self.is_overdue(node)).collect(),
            ended_soak: self.unjudged_soak(&memory),
            paused: self
                .nodes()
                .filter(|node| self.is_paused(node, &phase))
                .collect(),
            memory,
            phase,
            assignments,
            wake,
        }
    }

    fn assignments(&self, memory: &Memory) -> Vec<Assignment<'a>> {
        let mut joiners = Vec::new();
        let mut next = Vec::new();
        let mut queue = Vec::new();
        for node in self.nodes().filter(|node| !node.wants(&self.target)) {
            if self.is_joining(node, memory) {
                joiners.push(node);
            } else if node.desired.is_some() && node.current() == Some(&self.target) {
                // Its change was withdrawn before it was applied. To stay as it is, it needs no trial and no turn.
                next.push(node);
            } else {
                queue.push(node);
            }
        }
        if !self.is_halted() && self.waits_for.is_none() {
            next.extend(self.next_in_queue(queue, memory));
        }
        if self.paused {
            next.clear();
        }
        let assign = |node, rendering: &str| Assignment {
            node,
            rendering: rendering.to_owned(),
        };
        let mut assignments =
            Vec::from_iter(next.into_iter().map(|node| assign(node, &self.target)));
        if let Some(verified) = &memory.verified {
            assignments.extend(
                joiners
                    .into_iter()
                    .map(|node| assign(node, &verified.rendering)),
            );
        }
        assignments
    }

    /// A Node that is older than the verified rendering was passed over then, and must wait its turn now. One that
    /// still has its taint runs no pods yet, whatever its age.
    fn is_joining(&self, node: &NodeInfo, memory: &Memory) -> bool {
        let Some(verified) = &memory.verified else {
            return false;
        };
        let is_new =
            node.created > verified.at && self.now.duration_since(node.created) < JOINS_FOR;
        node.desired.is_none() && (is_new || node.is_tainted())
    }

    /// A node that is getting its first rendering is never paused. While the pool only waits for another, a drain that
    /// is under way goes on, or two pools that take turns would keep setting back each other's `forceAfter`.
    fn is_paused(&self, node: &NodeInfo, phase: &Phase) -> bool {
        if node.progress() != Progress::Busy || node.current().is_none() {
            return false;
        }
        match self.waits_for {
            Some(WaitsFor::Halt { .. }) => true,
            Some(_) if node.waiting().is_some() => true,
            _ => self.paused || *phase == Phase::Halted,
        }
    }

    fn phase(&self, memory: &Memory, assignments: &[Assignment]) -> Phase<'a> {
        if self.is_halted() {
            return Phase::Halted;
        }
        if memory.trial.is_none() && self.nodes().all(|node| node.has(&self.target)) {
            if !self.nodes().all(NodeInfo::is_verified) {
                return Phase::Unverified;
            }
            if self.nodes.is_empty() || self.is_verified(memory) {
                return Phase::Complete;
            }
        }
        if self.paused {
            return Phase::Paused;
        }
        if let Some(halt @ WaitsFor::Halt { .. }) = self.waits_for {
            return Phase::Waiting(halt);
        }
        let canary = self.canary(memory);
        let is_waiting = |node: &NodeInfo| node.wants(&self.target) && node.waiting().is_some();
        if let Some(canary) = canary.filter(|canary| !is_waiting(canary)) {
            return match self.soak_end(memory) {
                Some(until) => Phase::Soaking { until },
                None if canary.has(&self.target) && canary.ready => Phase::Unverified,
                None => Phase::Canary,
            };
        }
        if let Some(waits_for) = self.waits_for {
            return Phase::Waiting(waits_for);
        }
        let is_at_work = !assignments.is_empty() || self.nodes().any(|node| self.is_active(node));
        if let Some(closed) = self.awaited_window()
            && !is_at_work
        {
            return Phase::OutsideWindow(closed);
        }
        let is_busy = |node: &NodeInfo| node.progress() == Progress::Busy;
        if !assignments.is_empty() || self.nodes().any(is_busy) {
            Phase::Rolling
        } else {
            Phase::Blocked
        }
    }

    fn nodes(&self) -> impl Iterator<Item = &'a NodeInfo> + use<'a> {
        self.nodes.iter().copied()
    }

    /// The window that opens first, of those that nodes wait for.
    fn awaited_window(&self) -> Option<Closed> {
        self.nodes()
            .filter_map(NodeInfo::awaited_window)
            .min_by_key(|closed| (closed.opens.is_none(), closed.opens))
            .cloned()
    }

    fn is_halted(&self) -> bool {
        self.nodes()
            .any(|node| node.wants(&self.target) && node.progress() == Progress::Failed)
    }

    fn is_verified(&self, memory: &Memory) -> bool {
        let verified = memory.verified.as_ref();
        verified.is_some_and(|verified| verified.rendering == self.target)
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
