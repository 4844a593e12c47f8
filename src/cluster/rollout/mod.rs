//! Which of a pool's nodes go next. Everything here is pure; what must be remembered is in [`Memory`].

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::machine::{Cordon, Machine, Progress};

/// For how long a new Node may skip the queue. Pods are scheduled to it whether or not a pool has it.
const YOUTH: SignedDuration = SignedDuration::from_mins(10);

pub struct Rollout<'a> {
    /// The pool's latest good rendering.
    pub target: String,
    pub nodes: &'a [&'a Machine],
    pub max_unavailable: usize,
    pub paused: bool,
    pub soak_time: Duration,
    pub progress_deadline: Duration,
    pub now: Timestamp,
}

/// Kept in the pool's status, so that another controller carries on from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// The last rendering that passed its trial, and when.
    pub verified: Option<(String, Timestamp)>,
    pub trial: Option<Trial>,
}

/// A new rendering on its first node, the canary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub rendering: String,
    pub node: String,
    /// Since when the canary has been Done, verified and Ready without a break.
    pub good_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Complete,
    Paused,
    /// A node refused the target or rolled it back.
    Halted,
    Trying,
    /// The canary is Done, but could not verify the change.
    Unproven,
    Soaking {
        until: Timestamp,
    },
    Rolling,
    /// Nodes that are unavailable for other causes use up `maxUnavailable`.
    Blocked,
}

#[derive(Debug)]
pub struct Step<'a> {
    /// To be stored before the assignments are made.
    pub memory: Memory,
    pub assignments: Vec<(&'a Machine, String)>,
    pub phase: Phase,
    /// Busy for longer than the deadline.
    pub stalled: Vec<&'a Machine>,
    /// When the answer changes even if nothing else does.
    pub wake: Option<Timestamp>,
}

impl<'a> Rollout<'a> {
    pub fn step(&self, mut memory: Memory) -> Step<'a> {
        let halted = self
            .nodes
            .iter()
            .any(|node| node.wants(&self.target) && node.progress() == Progress::Failed);
        if !self.is_verified(&memory) {
            memory.trial = self.trial(memory.trial.take(), halted);
            if !halted && self.soak_end(&memory).is_some_and(|end| end <= self.now) {
                memory.verified = Some((self.target.clone(), self.now));
            }
        }
        let verified = self.is_verified(&memory);
        if verified {
            memory.trial = None;
        }

        // Nodes that were there before the rendering, or for long, are running pods and must wait their turn.
        let is_new = |node: &Machine| {
            node.desired.is_none()
                && self.now.duration_since(node.created) < YOUTH
                && memory
                    .verified
                    .as_ref()
                    .is_some_and(|(_, since)| node.created > *since)
        };
        let (joiners, waiting): (Vec<&Machine>, Vec<_>) = self
            .nodes
            .iter()
            .filter(|node| !node.wants(&self.target))
            .partition(|node| is_new(node));
        // To call off a change that has been withdrawn needs no trial and no slot: the node stays as it is.
        let (called_off, waiting): (Vec<_>, Vec<_>) = waiting
            .into_iter()
            .partition(|node| node.desired.is_some() && node.current() == Some(&self.target));
        let next = match &memory.trial {
            _ if halted => Vec::new(),
            Some(trial) => waiting
                .into_iter()
                .filter(|node| node.name == trial.node)
                .collect(),
            None => self.next(waiting, verified),
        };
        let next = called_off.into_iter().chain(next).filter(|_| !self.paused);
        let mut assignments = Vec::from_iter(next.map(|node| (node, self.target.clone())));
        if let Some((rendering, _)) = &memory.verified {
            assignments.extend(joiners.into_iter().map(|node| (node, rendering.clone())));
        }

        let deadlines = || {
            self.nodes
                .iter()
                .filter_map(|node| Some((*node, self.deadline(node)?)))
        };
        let stalled = deadlines()
            .filter(|(_, end)| *end <= self.now)
            .map(|(node, _)| node)
            .collect();
        let wake = deadlines()
            .map(|(_, end)| end)
            .chain(self.soak_end(&memory))
            .filter(|at| *at > self.now)
            .min();
        let phase = self.phase(&memory, halted, !assignments.is_empty());
        Step {
            memory,
            assignments,
            phase,
            stalled,
            wake,
        }
    }

    fn is_verified(&self, memory: &Memory) -> bool {
        memory
            .verified
            .as_ref()
            .is_some_and(|(name, _)| *name == self.target)
    }

    fn proves(&self, node: &Machine) -> bool {
        node.has(&self.target)
            && node.ready
            && node.report.as_ref().is_some_and(|report| report.verified)
    }

    fn soak_end(&self, memory: &Memory) -> Option<Timestamp> {
        memory
            .trial
            .as_ref()?
            .good_since?
            .checked_add(self.soak_time)
            .ok()
    }

    fn deadline(&self, node: &Machine) -> Option<Timestamp> {
        node.assigned_at
            .filter(|_| node.progress() == Progress::Busy)?
            .checked_add(self.progress_deadline)
            .ok()
    }

    /// How many more available nodes may be taken.
    fn spare(&self) -> usize {
        self.max_unavailable.saturating_sub(
            self.nodes
                .iter()
                .filter(|node| !node.is_available())
                .count(),
        )
    }

    /// Carries the trial on, or finds a node for one.
    fn trial(&self, last: Option<Trial>, halted: bool) -> Option<Trial> {
        let canary = last
            .as_ref()
            .and_then(|last| self.nodes.iter().find(|node| node.name == last.node));
        // A canary that fails or goes silent keeps the trial: the rendering may be the cause. Cordoning it is
        // how a person says that it is not.
        let kept = canary.filter(|node| {
            node.wants(&self.target) && (self.proves(node) || node.cordon != Some(Cordon::Other))
        });
        let node = match kept.or_else(|| self.nodes.iter().find(|node| self.proves(node))) {
            Some(node) => node,
            None if halted || self.paused => return None,
            None => self.choose_canary(canary.copied())?,
        };
        let since = last.filter(|last| last.rendering == self.target && last.node == node.name);
        let good_since = self
            .proves(node)
            .then(|| since.and_then(|last| last.good_since).unwrap_or(self.now));
        Some(Trial {
            rendering: self.target.clone(),
            node: node.name.clone(),
            good_since,
        })
    }

    fn choose_canary(&self, previous: Option<&Machine>) -> Option<&'a Machine> {
        let spare = self.spare() > 0;
        let is_previous =
            |node: &Machine| previous.is_some_and(|previous| previous.name == node.name);
        let fit = self
            .nodes
            .iter()
            .filter(|node| node.ready && node.cordon != Some(Cordon::Other));
        let ranked = fit
            .filter(|node| !node.wants(&self.target))
            .filter_map(|node| {
                let rank = match node.progress() {
                    // It has, or is working on, a rendering that never passed. The fix goes there.
                    _ if is_previous(node) && (spare || !node.is_available()) => 0,
                    Progress::Failed => 1,
                    // What holds its drain may be just what the new rendering overrules.
                    Progress::Busy if node.cordon == Some(Cordon::Mcfgd) => 5,
                    _ if !spare || !node.is_available() => return None,
                    _ if node.report.is_none() => 6,
                    _ if node.is_degraded() => 4,
                    Progress::Done => 2,
                    _ => 3,
                };
                Some((rank, *node))
            });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, node)| node)
    }

    /// Unavailable nodes go first, since that costs nothing and may be their cure. A rendering that is not
    /// verified comes here only when no node is fit to try it, and then goes to no available node.
    fn next(&self, mut waiting: Vec<&'a Machine>, verified: bool) -> Vec<&'a Machine> {
        // A node that is down and long overdue is not working, and must not keep a fix from the others.
        let is_working = |node: &Machine| {
            node.progress() == Progress::Busy
                && (node.ready || self.deadline(node).is_none_or(|end| end > self.now))
        };
        let mut slots = self
            .max_unavailable
            .saturating_sub(self.nodes.iter().filter(|node| is_working(node)).count());
        let mut spare = if verified { self.spare() } else { 0 };
        // Of those that are at work already, one tries a rendering that is not verified.
        let mut redirects = if verified {
            usize::MAX
        } else {
            usize::from(!self.nodes.iter().any(|node| node.wants(&self.target)))
        };
        let take = |budget: &mut usize| budget.checked_sub(1).map(|left| *budget = left).is_some();
        waiting.sort_by_key(|node| {
            (
                node.progress() != Progress::Failed,
                node.is_available(),
                node.report.is_none(),
            )
        });
        waiting.retain(|node| match node.is_available() {
            _ if is_working(node) => {
                (verified || !node.ready || node.cordon == Some(Cordon::Other))
                    && take(&mut redirects)
            }
            true => spare > 0 && take(&mut slots) && take(&mut spare),
            false => take(&mut slots),
        });
        waiting
    }

    fn phase(&self, memory: &Memory, halted: bool, assigning: bool) -> Phase {
        let canary = memory
            .trial
            .as_ref()
            .and_then(|trial| self.nodes.iter().find(|node| node.name == trial.node));
        if halted {
            Phase::Halted
        } else if self.nodes.iter().all(|node| node.has(&self.target)) {
            Phase::Complete
        } else if self.paused {
            Phase::Paused
        } else if let Some(until) = self.soak_end(memory) {
            Phase::Soaking { until }
        } else if let Some(canary) = canary {
            if canary.has(&self.target) && canary.ready {
                Phase::Unproven
            } else {
                Phase::Trying
            }
        } else if assigning
            || self
                .nodes
                .iter()
                .any(|node| node.progress() == Progress::Busy)
        {
            Phase::Rolling
        } else {
            Phase::Blocked
        }
    }
}
