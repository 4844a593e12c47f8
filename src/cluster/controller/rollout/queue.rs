//! Whose turn it is, among the nodes that have not been assigned the target.

use super::{Memory, Rollout};
use crate::node::{Cordon, NodeInfo, Progress};

/// The order of the queue. Updating a node that is unavailable costs nothing, and may be its cure.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Failed,
    Unavailable,
    Available,
}

/// How many more nodes a limit allows.
struct Allowance(usize);

impl Allowance {
    fn take(&mut self) -> bool {
        let is_left = self.0 > 0;
        self.0 = self.0.saturating_sub(1);
        is_left
    }
}

impl<'a> Rollout<'a> {
    pub(super) fn next_in_queue(
        &self,
        mut queue: Vec<&'a NodeInfo>,
        memory: &Memory,
    ) -> Vec<&'a NodeInfo> {
        if let Some(trial) = &memory.trial {
            queue.retain(|node| node.name == trial.node);
            return queue;
        }
        // Of equals, those on which mcfgd may not be running go last.
        queue.sort_by_key(|node| (priority(node), node.report.is_none() || node.is_stopped));
        if self.is_verified(memory) {
            self.next_for_verified(queue, memory)
        } else {
            self.next_for_untried(queue)
        }
    }

    fn next_for_verified(
        &self,
        mut queue: Vec<&'a NodeInfo>,
        memory: &Memory,
    ) -> Vec<&'a NodeInfo> {
        let mut starts = self.starts();
        let mut spare = Allowance(self.spare());
        queue.retain(|node| {
            if self.is_working(node) {
                true
            } else if node.is_available() {
                memory.zone.as_ref() == Some(&node.zone) && spare.take() && starts.take()
            } else {
                starts.take()
            }
        });
        queue
    }

    /// No node is fit to be the canary. The target goes only to nodes that are down or cordoned.
    fn next_for_untried(&self, mut queue: Vec<&'a NodeInfo>) -> Vec<&'a NodeInfo> {
        let mut starts = self.starts();
        // Of those that are in the middle of another change, only one is moved to the target.
        let is_being_tried = self.nodes().any(|node| node.wants(&self.target));
        let mut redirects = Allowance(usize::from(!is_being_tried));
        queue.retain(|node| {
            if self.is_working(node) {
                (!node.ready || node.cordon == Some(Cordon::Other)) && redirects.take()
            } else {
                !node.is_available() && starts.take()
            }
        });
        queue
    }

    /// No more than `maxUnavailable` nodes work at once, even if they were unavailable before.
    fn starts(&self) -> Allowance {
        let working = self.nodes().filter(|node| self.is_working(node));
        Allowance(self.max_unavailable.saturating_sub(working.count()))
    }

    /// A node that is down and overdue is not working, and must not keep a fix from the others.
    fn is_working(&self, node: &NodeInfo) -> bool {
        node.progress() == Progress::Busy && (node.ready || !self.is_overdue(node))
    }
}

fn priority(node: &NodeInfo) -> Priority {
    if node.progress() == Progress::Failed {
        Priority::Failed
    } else if node.is_available() {
        Priority::Available
    } else {
        Priority::Unavailable
    }
}
