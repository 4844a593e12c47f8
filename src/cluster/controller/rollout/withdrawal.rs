//! Taking assignments back. An assignment stays on a Node until it is replaced, and a node that was away applies it
//! on its return, whatever has happened since.

use mcfgd_core::model::Premise;

use super::{Assignment, Memory, Rollout, WaitsFor};
use crate::node::{NodeInfo, Progress};

impl<'a> Rollout<'a> {
    /// Tells the node to stay as it is, if it should not go on with what it was given.
    pub(super) fn withdrawal(&self, node: &'a NodeInfo, memory: &Memory) -> Option<Assignment<'a>> {
        // What it has from another pool, it can no longer read.
        let is_stored = |name: &&str| {
            let pool = &self.outline(Some(&self.target)).rendering.role;
            let outline = self.outlines.get(name);
            outline.is_some_and(|it| it.rendering.role == *pool) && self.runs(node, name)
        };
        self.must_give_back(node, memory).then(|| Assignment {
            node,
            rendering: node.current().filter(is_stored).map(str::to_owned),
        })
    }

    /// Whether the node has been given a rendering that never passed, and may yet apply it.
    pub(super) fn is_straggling(&self, node: &'a NodeInfo, memory: &Memory) -> bool {
        node.is_changing() && self.wants_unproven(node, memory) && !self.is_held_back(node, memory)
    }

    fn must_give_back(&self, node: &'a NodeInfo, memory: &Memory) -> bool {
        if node.progress() == Progress::Failed {
            return self.is_second_failure(node, memory);
        }
        if !node.is_changing() {
            return false;
        }
        // It was taken for a new node, and is none.
        if node.premise == Some(Premise::RunsNothing) && node.current().is_some() {
            return true;
        }
        if self.is_held_back(node, memory) {
            // What it was given before the objects were lost was given knowingly.
            return node
                .desired
                .as_deref()
                .is_some_and(|name| self.outlines.contains_key(name));
        }
        let has_failed =
            self.is_halted(memory) || matches!(self.waits_for, Some(WaitsFor::Halt { .. }));
        let is_too_late = has_failed && node.wants(&self.target) && !node.has_answered();
        if !self.wants_unproven(node, memory) {
            return is_too_late && node.current().is_some() && (!node.ready || node.is_stopped);
        }
        if memory.is_canary(node) {
            return is_too_late;
        }
        // While no other trial can begin, an earlier one may as well run to its end.
        let may_finish =
            self.tries_earlier(node, memory) && memory.trial.is_none() && self.stands_still(memory);
        !may_finish
    }
}
