//! The trial of a new rendering on one node.

use jiff::Timestamp;

use super::{EndedSoak, Memory, Rollout, Trial, Verified};
use crate::node::{Cordon, NodeInfo, Progress};

/// The kinds of node that can be a canary, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Candidate {
    /// It has, or is working on, a rendering that never passed. The fix should go there.
    PreviousCanary,
    Failed,
    Healthy,
    /// It runs mcfgd, but has had no rendering yet.
    Unassigned,
    /// It has drift or a fault of its own, which may spoil the trial.
    Degraded,
    /// It is draining, or waiting to. The new rendering may be just what ends that, as with a new `forceAfter`.
    Draining,
    /// It has never reported, or mcfgd has stopped there.
    Silent,
}

impl<'a> Rollout<'a> {
    /// Starts the trial, carries it on, or ends it with the target verified.
    pub(super) fn advance_trial(&self, mut memory: Memory) -> Memory {
        if !self.is_verified(&memory) {
            memory.trial = self.trial(&memory);
            let has_soaked = self.soak_end(&memory).is_some_and(|end| end <= self.now);
            if has_soaked && self.unjudged_soak(&memory).is_none() && !self.is_halted() {
                memory.verified = Some(Verified {
                    rendering: self.target.clone(),
                    at: self.now,
                });
            }
        }
        if self.is_verified(&memory) {
            memory.trial = None;
        }
        memory
    }

    pub(super) fn canary(&self, memory: &Memory) -> Option<&'a NodeInfo> {
        let trial = memory.trial.as_ref()?;
        self.nodes().find(|node| node.name == trial.node)
    }

    pub(super) fn soak_end(&self, memory: &Memory) -> Option<Timestamp> {
        let good_since = memory.trial.as_ref()?.good_since?;
        good_since.checked_add(self.soak_time).ok()
    }

    /// A soak that has ended, while its canary has yet to run the health gate again.
    pub(super) fn unjudged_soak(&self, memory: &Memory) -> Option<EndedSoak<'a>> {
        let canary = self.canary(memory)?;
        let end = self.soak_end(memory)?;
        if self.soak_time.is_zero() || self.now < end {
            return None;
        }
        // The pool's status keeps whole seconds.
        let name = format!("{end:.0}");
        (!canary.has_judged(&name)).then_some(EndedSoak { canary, name })
    }

    /// Whether the node is working on a rendering that never passed, and is no longer the target.
    pub(super) fn tries_earlier(&self, node: &NodeInfo, memory: &Memory) -> bool {
        let verified = memory.verified.as_ref();
        let is_untried = verified.is_none_or(|verified| !node.wants(&verified.rendering));
        self.is_active(node) && is_untried && !node.wants(&self.target)
    }

    /// Whether the node is Ready, has the target, and has verified it.
    fn is_good(&self, node: &NodeInfo) -> bool {
        node.has(&self.target) && node.ready && node.is_verified() && !node.is_stopped
    }

    fn trial(&self, memory: &Memory) -> Option<Trial> {
        let previous = self.canary(memory);
        // A canary that fails or goes silent keeps the trial, since the rendering may be the cause. A person who
        // knows better cordons it.
        let kept = previous.filter(|node| {
            node.wants(&self.target) && (self.is_good(node) || node.cordon != Some(Cordon::Other))
        });
        // A node may have the target from before, if an edit was made and taken back meanwhile.
        let is_trying = |node: &NodeInfo| {
            let is_fit = node.ready && node.cordon != Some(Cordon::Other);
            node.wants(&self.target) && is_fit && (self.is_active(node) || node.waiting().is_some())
        };
        let good = self.nodes().find(|node| self.is_good(node));
        let trying = self.nodes().find(|node| is_trying(node));
        let node = match kept.or(good).or(trying) {
            Some(node) => node,
            None if self.is_halted() || self.paused || self.waits_for.is_some() => return None,
            None => self.choose_canary(memory)?,
        };
        let is_same = |trial: &&Trial| trial.rendering == self.target && trial.node == node.name;
        let same_trial = memory.trial.as_ref().filter(is_same);
        let good_since = same_trial.and_then(|trial| trial.good_since);
        Some(Trial {
            rendering: self.target.clone(),
            node: node.name.clone(),
            good_since: self.is_good(node).then_some(good_since.unwrap_or(self.now)),
        })
    }

    fn choose_canary(&self, memory: &Memory) -> Option<&'a NodeInfo> {
        let has_spare = self.spare() > 0;
        // A node that is unavailable already does not count against `maxUnavailable` a second time.
        let fits_the_limit = |node: &NodeInfo| has_spare || !node.is_available();
        self.nodes()
            .filter(|node| node.ready && node.cordon != Some(Cordon::Other))
            .filter(|node| !node.wants(&self.target) && fits_the_limit(node))
            .filter_map(|node| Some((self.candidate(node, memory)?, node)))
            // Of equals, one in the zone that is being updated already.
            .min_by_key(|(candidate, node)| (*candidate, memory.zone.as_ref() != Some(&node.zone)))
            .map(|(_, node)| node)
    }

    /// `None` for a node that should first finish what it is doing.
    fn candidate(&self, node: &NodeInfo, memory: &Memory) -> Option<Candidate> {
        let was_canary = memory
            .trial
            .as_ref()
            .is_some_and(|trial| trial.node == node.name);
        if was_canary || self.tries_earlier(node, memory) {
            return Some(Candidate::PreviousCanary);
        }
        match node.progress() {
            Progress::Failed => Some(Candidate::Failed),
            Progress::Busy if node.cordon == Some(Cordon::Mcfgd) => Some(Candidate::Draining),
            Progress::Busy if node.waiting().is_some() => Some(Candidate::Draining),
            _ if !node.is_available() => None,
            _ if node.report.is_none() || node.is_stopped => Some(Candidate::Silent),
            _ if node.is_degraded() => Some(Candidate::Degraded),
            Progress::Done => Some(Candidate::Healthy),
            _ => Some(Candidate::Unassigned),
        }
    }
}
