//! Which node becomes the canary.

use super::{Memory, Rollout};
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
    /// It has drift, a doubt or a fault of its own, which may spoil the trial.
    Unwell,
    /// It is draining, or waiting to. The new rendering may be just what ends that, as with a new `forceAfter`.
    Draining,
    /// It has never reported, or mcfgd has stopped there.
    Silent,
    /// It has been given up for this rendering once.
    Lost,
}

impl<'a> Rollout<'a> {
    pub(super) fn may_start_trial(&self, memory: &Memory) -> bool {
        !self.stands_still(memory) && memory.lost_nodes().len() < super::canary::MOST_CANARIES
    }

    pub(super) fn choose_canary(&self, memory: &Memory) -> Option<&'a NodeInfo> {
        if !self.may_start_trial(memory) {
            return None;
        }
        let chosen = self.best_canary(memory).or_else(|| self.stand_in(memory))?;
        // What another node has been given must be taken back first.
        let is_still_trying = |node: &NodeInfo| {
            let is_unwinding = self.is_active(node) && node.attempted() == Some(&self.target);
            node.name != chosen.name && (is_unwinding || self.is_straggling(node, memory))
        };
        (!self.nodes().any(is_still_trying)).then_some(chosen)
    }

    pub(super) fn best_canary(&self, memory: &Memory) -> Option<&'a NodeInfo> {
        let has_spare = self.spare() > 0;
        // A node that is unavailable already does not count against `maxUnavailable` a second time.
        let fits_the_limit = |node: &NodeInfo| {
            let would_be_second =
                node.control_plane && !self.is_working(node) && self.working() > 0;
            has_spare || !(node.is_available() || would_be_second)
        };
        self.eligible(memory)
            .filter(|node| node.is_fit() && fits_the_limit(node))
            .filter_map(|node| Some((self.candidate(node, memory)?, node)))
            .min_by_key(|(candidate, node)| {
                // Of equals, one in the zone that is being updated already.
                (
                    *candidate,
                    node.occupancy,
                    memory.zone.as_ref() != Some(&node.zone),
                )
            })
            .map(|(_, node)| node)
    }

    /// With no healthy node to be had, one that is cordoned or down tries the rendering. One that is down may not
    /// answer for days, so it is asked only if the rendering may well be what it needs.
    fn stand_in(&self, memory: &Memory) -> Option<&'a NodeInfo> {
        let is_waiting_for_others = self
            .nodes()
            .any(|node| node.is_fit() && self.is_active(node));
        if is_waiting_for_others || self.is_proven(&self.target, memory) {
            return None;
        }
        let are_all_down = self.nodes().all(|node| !node.ready);
        let may_need_it = |node: &NodeInfo| {
            let was_changing = node.has_answered() && node.progress() != Progress::Done;
            are_all_down || was_changing || node.current().is_none() || memory.is_canary(node)
        };
        self.eligible(memory)
            .filter(|node| !node.is_fit() && !memory.has_lost(node))
            .filter(|node| node.ready || may_need_it(node))
            .filter(|node| self.is_working(node) || self.working() < self.max_unavailable)
            .min_by_key(|node| (!memory.is_canary(node), node.is_stopped, !node.ready))
    }

    /// Whether another node could take over from the canary, if only at a higher `maxUnavailable`.
    pub(super) fn has_successor(&self, memory: &Memory) -> bool {
        let stands_in = memory.trial.as_ref().is_some_and(|trial| trial.stands_in);
        self.eligible(memory)
            .any(|node| (node.is_fit() || stands_in) && !memory.has_lost(node))
    }

    /// A node with nothing starts from the verified rendering, so that its trial is of the edit alone.
    fn eligible(&self, memory: &Memory) -> impl Iterator<Item = &'a NodeInfo> {
        self.nodes().filter(move |node| {
            !node.wants(&self.target)
                && !self.lacks_values(node)
                && !self.is_held_back(node, memory)
                && !self.lacks_basis(node, memory)
        })
    }

    /// Whether the node has yet to get, or to finish, its first rendering, while the pool has a verified one.
    pub(super) fn lacks_basis(&self, node: &NodeInfo, memory: &Memory) -> bool {
        let is_getting_it = self.is_active(node) && !self.wants_unproven(node, memory);
        memory.verified.is_some()
            && node.current().is_none()
            && (node.desired.is_none() || is_getting_it)
            && self.values_for(node, memory.verified_name()).is_ok()
    }

    /// `None` for a node that should first finish what it is doing.
    fn candidate(&self, node: &NodeInfo, memory: &Memory) -> Option<Candidate> {
        if memory.is_canary(node) || self.tries_earlier(node, memory) {
            return Some(Candidate::PreviousCanary);
        }
        let candidate = match node.progress() {
            Progress::Failed => Candidate::Failed,
            Progress::Busy if node.is_degraded() => Candidate::Failed,
            Progress::Busy if node.cordon == Some(Cordon::Mcfgd) => Candidate::Draining,
            Progress::Busy if node.waiting().is_some() => Candidate::Draining,
            _ if !node.is_available() => return None,
            _ if node.report.is_none() || node.is_stopped => Candidate::Silent,
            _ if node.is_degraded() => Candidate::Unwell,
            Progress::Done if !node.is_verified() => Candidate::Unwell,
            Progress::Done => Candidate::Healthy,
            _ => Candidate::Unassigned,
        };
        Some(if memory.has_lost(node) {
            Candidate::Lost
        } else {
            candidate
        })
    }
}
