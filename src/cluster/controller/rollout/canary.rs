//! The trial of a new rendering on one node.

use std::time::Duration;

use jiff::Timestamp;
use mcfgd_core::model::Unloaded;

use super::{EndedSoak, Memory, Rollout, Verified};
use crate::{
    crd::{LostCanaries, Trial},
    forecast::needs_loading,
    node::{Cordon, NodeInfo, Progress},
};

/// The first canary and two replacements. Each may have been lost to the rendering itself.
pub(super) const MOST_CANARIES: usize = 3;
/// A node that lacks proof looks again every 15 s, and reconnects within 30 s of an outage.
const PATIENCE: Duration = Duration::from_secs(60);

impl<'a> Rollout<'a> {
    /// Starts the trial, carries it on, or ends it with the target verified.
    pub(super) fn advance_trial(&self, mut memory: Memory) -> Memory {
        memory.lost.take_if(|lost| lost.rendering != self.target);
        if memory.has_verified(&self.target) {
            // Only a node that tries it again after a failure still has a trial.
            let is_retrying = self
                .canary(&memory)
                .is_some_and(|node| node.wants(&self.target) && node.progress() != Progress::Done);
            memory
                .trial
                .take_if(|trial| !is_retrying || trial.rendering != self.target);
            return memory;
        }
        if self.has_lost_canary(&memory) {
            self.give_up_canary(&mut memory);
        }
        memory.trial = self.trial(&memory);
        if self.has_passed(&memory) {
            memory.verified = Some(Verified {
                rendering: self.target.clone(),
                at: self.now,
            });
            memory.trial = None;
            memory.lost = None;
        }
        memory
    }

    pub(super) fn canary(&self, memory: &Memory) -> Option<&'a NodeInfo> {
        let trial = memory.trial.as_ref()?;
        self.nodes().find(|node| trial.is_on(node))
    }

    pub(super) fn give_up_canary(&self, memory: &mut Memory) {
        let Some(trial) = memory.trial.take() else {
            return;
        };
        let lost = memory.lost.get_or_insert_with(|| LostCanaries {
            rendering: self.target.clone(),
            nodes: Vec::new(),
        });
        if lost.nodes.len() < MOST_CANARIES {
            lost.nodes.push(trial.node);
        }
    }

    pub(super) fn is_out_of_canaries(&self, memory: &Memory) -> bool {
        memory.trial.is_none() && memory.lost_nodes().len() >= MOST_CANARIES
    }

    /// A canary that fails or goes down is not lost: the rendering may be the cause, so no other node may try it.
    fn has_lost_canary(&self, memory: &Memory) -> bool {
        let Some(trial) = memory
            .trial
            .as_ref()
            .filter(|trial| trial.rendering == self.target)
        else {
            return false;
        };
        if self.is_halted(memory) {
            return false;
        }
        let Some(node) = self.canary(memory) else {
            return true;
        };
        let is_taken_away = node.cordon == Some(Cordon::Other) && !trial.stands_in;
        let is_late = self.patience_end(memory).is_some_and(|end| end <= self.now);
        node.wants(&self.target)
            && !self.is_good(node, memory)
            && (is_late || (is_taken_away && self.has_successor(memory)))
    }

    /// When the canary is given up, if it has still not answered or has still no proof.
    pub(super) fn patience_end(&self, memory: &Memory) -> Option<Timestamp> {
        let trial = memory.trial.as_ref()?;
        let node = self.canary(memory)?;
        if let Some(since) = trial.doubted_since {
            return since.checked_add(PATIENCE.min(self.progress_deadline)).ok();
        }
        let is_silent = node.progress() == Progress::Busy && !node.has_answered();
        if !is_silent || !(node.ready || trial.stands_in) || !self.has_successor(memory) {
            return None;
        }
        let wait = if node.is_stopped {
            PATIENCE
        } else {
            PATIENCE.max(self.progress_deadline)
        };
        node.started_at?.checked_add(wait).ok()
    }

    fn has_passed(&self, memory: &Memory) -> bool {
        let Some(canary) = self
            .canary(memory)
            .filter(|node| self.is_good(node, memory))
        else {
            return false;
        };
        let has_soaked = self.soak_end(memory).is_some_and(|end| end <= self.now)
            && self.unjudged_soak(memory).is_none();
        // A canary that is good without proof has none to give after a soak either.
        (has_soaked || !canary.is_verified()) && !self.is_halted(memory)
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
        self.is_active(node) && !node.wants(&self.target) && self.wants_unproven(node, memory)
    }

    /// The files that the target changes, and that the node has written but no unit has read. Those of the verified
    /// rendering are on the other nodes already.
    pub(super) fn unloaded(&self, node: &'a NodeInfo, memory: &Memory) -> Vec<&'a Unloaded> {
        if !node.has(&self.target) || self.is_proven(&self.target, memory) {
            return Vec::new();
        }
        let from = &self.outline(memory.verified_name()).rendering;
        let to = &self.outline(Some(&self.target)).rendering;
        let files = node.report.iter().flat_map(|report| &report.unloaded);
        files
            .filter(|file| file.is_rest() || needs_loading(from, to, &file.path))
            .collect()
    }

    /// Whether the node is Ready, has the target, and shows that it works. A return to a rendering that has passed
    /// before needs no more than that the node keeps it: what it returns from may have left it unable to show more.
    pub(super) fn is_good(&self, node: &'a NodeInfo, memory: &Memory) -> bool {
        let has_proof = || node.is_verified() && self.unloaded(node, memory).is_empty();
        node.has(&self.target)
            && node.ready
            && !node.is_stopped
            && (self.is_proven(&self.target, memory) || has_proof())
    }

    fn trial(&self, memory: &Memory) -> Option<Trial> {
        let earlier = memory
            .trial
            .as_ref()
            .filter(|trial| trial.rendering == self.target);
        let canary = self.canary(memory).filter(|node| node.wants(&self.target));
        let (node, trial) = match earlier.zip(canary) {
            Some(_) if self.makes_way(memory) => return None,
            Some((trial, node)) => (node, trial.clone()),
            None => {
                let node = self
                    .adopt_canary(memory)
                    .or_else(|| self.choose_canary(memory))?;
                (node, Trial::new(&self.target, node))
            }
        };
        let is_good = self.is_good(node, memory);
        // Proof that was there and has gone speaks against the rendering, so such a canary is not replaced.
        let has_faltered = trial.has_faltered || (trial.good_since.is_some() && !is_good);
        let lacks_proof = node.has(&self.target)
            && node.ready
            && !is_good
            && !has_faltered
            && self.unloaded(node, memory).is_empty();
        Some(Trial {
            good_since: is_good.then_some(trial.good_since.unwrap_or(self.now)),
            doubted_since: lacks_proof.then_some(trial.doubted_since.unwrap_or(self.now)),
            has_faltered,
            ..trial
        })
    }

    /// Whether the canary was down when it was chosen, and has not been heard of since.
    pub(super) fn has_dormant_canary(&self, memory: &Memory) -> bool {
        let stands_in = memory.trial.as_ref().is_some_and(|trial| trial.stands_in);
        let is_dormant =
            |node: &NodeInfo| !(node.ready || node.wants(&self.target) && node.has_answered());
        stands_in && self.canary(memory).is_some_and(is_dormant)
    }

    /// A dormant canary makes way for any node that can try the edit now, in this pool or another.
    fn makes_way(&self, memory: &Memory) -> bool {
        self.has_dormant_canary(memory)
            && (self.waits_for.is_some() || self.best_canary(memory).is_some())
    }

    /// A node may have the target from before, if an edit was made and taken back meanwhile.
    fn adopt_canary(&self, memory: &Memory) -> Option<&'a NodeInfo> {
        let is_trying = |node: &&NodeInfo| {
            let has_begun = node.progress() == Progress::Busy && node.has_answered();
            let is_due = node.is_fit() && self.is_active(node);
            node.wants(&self.target) && (has_begun || is_due) && !memory.has_lost(node)
        };
        let awaits_a_policy =
            |node: &&'a NodeInfo| !self.unloaded(node, memory).is_empty() && !memory.has_lost(node);
        let good = self.nodes().find(|node| self.is_good(node, memory));
        good.or_else(|| self.nodes().find(is_trying))
            .or_else(|| self.nodes().find(awaits_a_policy))
    }
}
