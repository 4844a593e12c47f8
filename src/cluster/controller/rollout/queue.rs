//! Whose turn it is, among the nodes that have not been assigned the target.

use jiff::SignedDuration;

use super::{Assignment, Memory, Rollout};
use crate::node::{NodeInfo, Progress};

/// For how long a new Node may skip the queue. After that it is likely to run pods, whether or not a pool has it.
const JOINS_FOR: SignedDuration = SignedDuration::from_mins(10);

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
    pub(super) fn assignments(&self, memory: &Memory) -> Vec<Assignment<'a>> {
        let mut joiners = Vec::new();
        let mut next = Vec::new();
        let mut queue = Vec::new();
        let behind = self.nodes().filter(|node| self.is_behind(node));
        for node in behind.filter(|node| !self.is_held_back(node, memory)) {
            if self.is_joining(node, memory) {
                joiners.push(node);
            } else if node.desired.is_some() && self.runs(node, &self.target) {
                // Its change was withdrawn before it was applied. To stay as it is, it needs no trial and no turn.
                next.extend((!self.paused).then_some(node));
            } else if !self.lacks_values(node) {
                queue.push(node);
            }
        }
        if !self.stands_still(memory) {
            joiners.extend(
                self.future_canary(&queue, memory)
                    .filter(|_| joiners.is_empty()),
            );
            next.extend(self.next_in_queue(queue, memory));
        }
        // Even new control-plane nodes go one at a time: each is a member of etcd.
        let mut control_plane = Allowance(usize::from(next.is_empty() && self.working() == 0));
        joiners.retain(|node| !node.control_plane || control_plane.take());

        let assign = |node, rendering: Option<&str>| Assignment {
            node,
            rendering: rendering.map(str::to_owned),
        };
        let mut assignments = Vec::from_iter(
            next.into_iter()
                .map(|node| assign(node, Some(&self.target))),
        );
        assignments.extend(
            joiners
                .into_iter()
                .map(|node| assign(node, memory.verified_name())),
        );
        for withdrawal in self
            .nodes()
            .filter_map(|node| self.withdrawal(node, memory))
        {
            if assignments
                .iter()
                .all(|given| given.node.name != withdrawal.node.name)
            {
                assignments.push(withdrawal);
            }
        }
        assignments
    }

    /// A Node that is older than the verified rendering was passed over then, and must wait its turn now. One that
    /// still has its taint runs no pods yet, whatever its age. One that runs a configuration is never new.
    fn is_joining(&self, node: &NodeInfo, memory: &Memory) -> bool {
        let Some(verified) = &memory.verified else {
            return false;
        };
        let is_new =
            || node.created > verified.at && self.now.duration_since(node.created) < JOINS_FOR;
        node.desired.is_none()
            && node.current().is_none()
            && (is_new() || node.is_tainted())
            && self.values_for(node, Some(&verified.rendering)).is_ok()
    }

    /// While no node can be the canary, one that has nothing gets the verified rendering, so that it can be.
    fn future_canary(&self, queue: &[&'a NodeInfo], memory: &Memory) -> Option<&'a NodeInfo> {
        if memory.trial.is_some() || self.is_verified(memory) || !self.may_start_trial(memory) {
            return None;
        }
        if self.best_canary(memory).is_some() || self.nodes().any(|node| self.is_active(node)) {
            return None;
        }
        let has_room = |node: &NodeInfo| {
            self.working() < self.max_unavailable && (!node.is_available() || self.spare() > 0)
        };
        let fresh = queue
            .iter()
            .copied()
            .filter(|node| node.desired.is_none() && self.lacks_basis(node, memory));
        fresh
            .min_by_key(|node| (!node.is_available(), node.report.is_none()))
            .filter(|node| has_room(node))
    }

    fn next_in_queue(&self, mut queue: Vec<&'a NodeInfo>, memory: &Memory) -> Vec<&'a NodeInfo> {
        if memory.trial.is_some() {
            queue.retain(|node| memory.is_canary(node));
            return queue;
        }
        if !self.is_proven(&self.target, memory) || self.is_out_of_canaries(memory) {
            return Vec::new();
        }
        if !self.is_verified(memory) {
            // No node is fit to lead the return to this rendering. It may well be what the others need.
            queue.retain(|node| !node.is_fit());
        }
        // Of equals, those on which mcfgd may not be running go last.
        queue.sort_by_key(|node| (priority(node), node.report.is_none() || node.is_stopped));
        self.next_for_verified(queue, memory)
    }

    fn next_for_verified(
        &self,
        mut queue: Vec<&'a NodeInfo>,
        memory: &Memory,
    ) -> Vec<&'a NodeInfo> {
        // No more than `maxUnavailable` nodes work at once, even if they were unavailable before.
        let mut starts = Allowance(self.max_unavailable.saturating_sub(self.working()));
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

    pub(super) fn working(&self) -> usize {
        self.nodes().filter(|node| self.is_working(node)).count()
    }

    /// A node that is down and overdue is not working, and must not keep a fix from the others.
    pub(super) fn is_working(&self, node: &NodeInfo) -> bool {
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
