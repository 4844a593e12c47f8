//! What halts a pool, and what `cluster retry` does about it.

use super::{Memory, Rollout};
use crate::{
    crd::{Failure, Trial},
    node::{NodeInfo, Progress},
};

const MOST_FAILURES: usize = 10;

impl<'a> Rollout<'a> {
    pub(super) fn is_halted(&self, memory: &Memory) -> bool {
        memory.failure(&self.target).is_some()
    }

    /// A failure outlasts its node. It ends with `cluster retry`, or when that same node gets past it.
    pub(super) fn note_failures(&self, memory: &mut Memory) {
        if let Some(node) = self
            .failed_node(memory)
            .filter(|node| self.has_recovered(node))
        {
            self.try_again_on(Some(node), memory);
        }
        // A revert must not halt on what one node once made of a rendering that has passed.
        let counts = |rendering: &str, memory: &Memory| {
            rendering == self.target || !self.is_proven(rendering, memory)
        };
        let mut failures = std::mem::take(&mut memory.failures);
        failures.retain(|failure| counts(&failure.rendering, memory));
        let settled = self.nodes().filter(|node| !self.has_new_values(node));
        for failure in settled.filter_map(failure_of) {
            match failures
                .iter_mut()
                .find(|known| known.rendering == failure.rendering)
            {
                Some(known) if known.node == failure.node => *known = failure,
                None if counts(&failure.rendering, memory) => failures.insert(0, failure),
                _ => {}
            }
        }
        failures.truncate(MOST_FAILURES);
        memory.failures = failures;
    }

    fn failed_node(&self, memory: &Memory) -> Option<&'a NodeInfo> {
        let failure = memory.failure(&self.target)?;
        self.nodes().find(|node| node.name == failure.node)
    }

    /// The cause of a refusal may pass, a person on the node may have tried again, and a new value may be the fix.
    fn has_recovered(&self, node: &NodeInfo) -> bool {
        let is_at_work = node.wants(&self.target) && node.has_answered() && !node.is_degraded();
        node.has(&self.target) || is_at_work || self.has_new_values(node)
    }

    fn try_again_on(&self, node: Option<&NodeInfo>, memory: &mut Memory) {
        memory
            .failures
            .retain(|failure| failure.rendering != self.target);
        memory.trial = node.map(|node| Trial::new(&self.target, node));
    }

    /// Returns the nodes that must be told of a new `cluster retry`. The memory changes only once they all have been,
    /// so that a controller which takes over in between neither loses the request nor halts on an old report.
    pub(super) fn take_retry(&self, memory: &mut Memory) -> Vec<&'a NodeInfo> {
        let Some(retry) = self
            .requests
            .retry
            .as_ref()
            .filter(|_| self.has_new_retry(memory))
        else {
            return Vec::new();
        };
        let is_asked = |node: &NodeInfo| match retry.node() {
            Some(name) => node.name == name && node.desired.is_some(),
            None => self.has_given_up(node) && !self.is_second_failure(node, memory),
        };
        let untold = Vec::from_iter(
            self.nodes()
                .filter(|node| is_asked(node) && node.retry.as_ref() != Some(retry)),
        );
        if !untold.is_empty()
            || self
                .nodes()
                .any(|node| self.is_second_failure(node, memory))
        {
            return untold;
        }
        memory.retry = Some(retry.to_string());
        if retry.node().is_some() {
            return untold;
        }
        memory.lost = None;
        let is_beyond_hope = self.canary(memory).is_some_and(|node| {
            let has_faltered = node.has(&self.target) && !node.is_verified();
            (has_faltered || !node.ready) && node.retry.as_ref() != Some(retry)
        });
        if self.is_halted(memory) {
            self.try_again_on(self.failed_node(memory), memory);
        } else if is_beyond_hope && self.has_successor(memory) {
            self.give_up_canary(memory);
        }
        untold
    }

    pub(super) fn has_new_retry(&self, memory: &Memory) -> bool {
        let retry = self.requests.retry.as_ref();
        retry.is_some_and(|retry| memory.retry.as_deref() != Some(retry.as_str()))
    }

    /// Whether it has refused the target or rolled it back, whatever it blames for that.
    fn has_given_up(&self, node: &NodeInfo) -> bool {
        node.wants(&self.target) && node.is_degraded() && node.progress() != Progress::Done
    }

    /// Only one node tries an unproven rendering again. Any other that failed it is to give it back.
    pub(super) fn is_second_failure(&self, node: &NodeInfo, memory: &Memory) -> bool {
        let is_for_the_pool = self
            .requests
            .retry
            .as_ref()
            .is_some_and(|retry| retry.node().is_none());
        is_for_the_pool
            && self.has_new_retry(memory)
            && node.wants(&self.target)
            && node.progress() == Progress::Failed
            && node.current() != Some(&self.target)
            && !self.is_proven(&self.target, memory)
            && memory
                .failure(&self.target)
                .is_some_and(|failure| failure.node != node.name)
    }
}

fn failure_of(node: &NodeInfo) -> Option<Failure> {
    let rendering = node
        .desired
        .as_ref()
        .filter(|_| node.progress() == Progress::Failed)?;
    Some(Failure {
        rendering: rendering.clone(),
        node: node.name.clone(),
        from: node.current().map(str::to_owned),
        reason: node.reason().to_owned(),
        refused: node.has_refused(),
    })
}
