//! How far a rollout has got, and what would move it on, in the words of a condition.

use mcfgd_core::{
    base::text::{count, list},
    model::Unloaded,
};

use super::{
    conditions::Cause,
    rollout::{Phase, Step, WaitsFor},
};
use crate::{
    crd::{PoolStatus, Reason},
    node::{NodeInfo, Progress},
};

/// A pool after one step.
pub struct Position<'a> {
    pub pool: &'a str,
    pub target: &'a str,
    pub step: &'a Step<'a>,
    /// With the step's counts.
    pub status: &'a PoolStatus,
    pub nodes: &'a [&'a NodeInfo],
}

impl Position<'_> {
    pub fn describe(&self) -> Cause {
        let Self { target, step, .. } = self;
        let canary = step.memory.trial.as_ref().map_or("", |trial| &trial.node);
        let (reason, message) = match &step.phase {
            Phase::Complete if self.nodes.is_empty() => (
                Reason::Complete,
                format!(
                    "{}; the pool has no nodes, so {}",
                    self.so_far(),
                    self.what_a_node_would_get()
                ),
            ),
            Phase::Complete => (Reason::Complete, self.so_far()),
            Phase::Rolling => (Reason::Rolling, self.with_wait(self.so_far())),
            Phase::Paused => (Reason::Paused, self.so_far()),
            Phase::Waiting(waits_for) => return describe_wait(waits_for, &self.so_far()),
            Phase::OutsideWindow(closed) => (
                Reason::OutsideWindow,
                format!("{}; {closed}", self.so_far()),
            ),
            Phase::Canary => (
                Reason::Canary,
                self.with_wait(format!("{canary} tries {target} first")),
            ),
            Phase::Soaking { until } => (
                Reason::Soaking,
                format!("{canary} must stay well on {target} until {until:.0}"),
            ),
            Phase::Halted => (Reason::Halted, self.halt()),
            Phase::Unverified => (Reason::Unverified, self.doubt()),
            Phase::NeedsPolicy(files) => (Reason::NeedsPolicy, missing_policy(canary, files)),
            Phase::NoCanary => {
                let lost = list(step.memory.lost_nodes());
                let cause = format!(
                    "{target} is unproven, since each of its canaries vanished or gave no proof ({lost})"
                );
                (
                    Reason::NoCanary,
                    format!("{cause}; {} tries other nodes", self.command("retry")),
                )
            }
            Phase::NoRecord(nodes) => {
                let names = list(nodes.iter().map(|node| &node.name));
                let cause = format!(
                    "the pool has no record of what runs on {names}, so it removes nothing there"
                );
                let remedy = format!(
                    "apply the missing objects, or accept the removal with {}",
                    self.command("release")
                );
                (Reason::NoRecord, format!("{cause}; {remedy}"))
            }
            Phase::LacksValues => {
                let nodes = lacking(step).map(|cause| cause.message).unwrap_or_default();
                let remedy = "set what the templates ask for on each Node";
                (
                    Reason::LacksValues,
                    format!("{}; {nodes}; {remedy}", self.so_far()),
                )
            }
            Phase::Blocked => (Reason::Blocked, self.blockage()),
        };
        Cause::new(reason, message)
    }

    /// What the node that has been at work for longest says of itself.
    pub fn waiting_for(&self) -> Option<String> {
        if !matches!(self.step.phase, Phase::Canary | Phase::Rolling) {
            return None;
        }
        let at_work = self.nodes.iter().filter(|node| {
            node.progress() == Progress::Busy && node.has_answered() && !node.reason().is_empty()
        });
        let node = at_work.min_by_key(|node| node.started_at)?;
        Some(format!("{}: {}", node.name, node.reason()))
    }

    /// Why the rollout will not go on by itself, or not in the time allowed. `progress` describes its phase.
    pub fn stall(&self, progress: &Cause) -> Option<Cause> {
        let failure = self.step.memory.failure(self.target);
        match progress.reason {
            Reason::Halted if failure.is_some_and(|failure| failure.refused) => {
                return Some(Cause::new(Reason::RefusedByNode, &progress.message));
            }
            Reason::Halted
            | Reason::HaltedElsewhere
            | Reason::RolledBack
            | Reason::NeedsPolicy
            | Reason::NoCanary
            | Reason::LacksValues
            | Reason::NoRecord => {
                return Some(progress.clone());
            }
            _ => {}
        }
        let overdue = self.step.overdue.iter();
        let overdue = overdue.map(|node| {
            format!(
                "{} is past the progressDeadline: {}",
                node.name,
                self.why_overdue(node)
            )
        });
        let needs_a_person = matches!(self.step.phase, Phase::Unverified | Phase::Blocked);
        Cause::listing(Reason::NoProgress, overdue)
            .or_else(|| needs_a_person.then(|| progress.clone()))
    }

    fn command(&self, verb: &str) -> String {
        format!("`mcfgd cluster {verb} {}`", self.pool)
    }

    fn so_far(&self) -> String {
        let updated = self.status.updated_machine_count;
        format!(
            "{} is on {updated} of {}",
            self.target,
            count(self.nodes.len(), "node")
        )
    }

    fn with_wait(&self, message: String) -> String {
        match self.waiting_for() {
            Some(wait) => format!("{message}; {wait}"),
            None => message,
        }
    }

    fn what_a_node_would_get(&self) -> &'static str {
        if self.step.memory.has_verified(self.target) {
            "nothing runs it"
        } else {
            "it is untried, and one node will go first"
        }
    }

    fn halt(&self) -> String {
        let failure = self.step.memory.failure(self.target);
        let (first, why) = failure.map_or(("", ""), |failure| (&failure.node, &failure.reason));
        let has_failed_too = |node: &&&NodeInfo| {
            node.name != first && node.wants(self.target) && node.progress() == Progress::Failed
        };
        let others = self
            .nodes
            .iter()
            .filter(has_failed_too)
            .map(|node| node.name.as_str());
        let failed = list([first].into_iter().chain(others));
        let remedy = format!(
            "mend or delete the object at fault, or run {}",
            self.command("retry")
        );
        format!("{} failed on {failed} ({why}); {remedy}", self.target)
    }

    fn doubt(&self) -> String {
        let trial = self.step.memory.trial.as_ref();
        let node = self.nodes.iter().find(|node| match trial {
            Some(trial) => trial.node == node.name,
            None => !node.is_verified() || !self.step.memory.has_verified(self.target),
        });
        let (name, why) = node.map_or(("", ""), |node| {
            (
                &node.name,
                if node.ready {
                    trouble(node)
                } else {
                    "it is not Ready"
                },
            )
        });
        let remedy = match trial {
            Some(trial) if trial.doubted_since.is_some() => {
                "unless that passes soon, the pool gives this canary up".to_owned()
            }
            Some(_) => format!(
                "mend that or the objects, or have another node try with {}",
                self.command("retry")
            ),
            None => format!("mend that, or replace the node and run `kubectl delete node {name}`"),
        };
        format!(
            "{name} has {} but could not verify it ({why}); {remedy}",
            self.target
        )
    }

    fn blockage(&self) -> String {
        let unavailable = self.nodes.iter().filter(|node| !node.is_available());
        let unavailable = list(unavailable.map(|node| &node.name));
        let remedy = if self.nodes.iter().any(|node| node.control_plane) {
            "control-plane nodes go one at a time, so repair those, or use `kubectl uncordon` or `kubectl delete node`"
        } else {
            "repair those, raise it, or use `kubectl uncordon` or `kubectl delete node`"
        };
        format!(
            "{}; maxUnavailable is used up by {unavailable}; {remedy}",
            self.so_far()
        )
    }

    fn why_overdue(&self, node: &NodeInfo) -> String {
        let remove = format!("or remove it with `kubectl delete node {}`", node.name);
        match &node.report {
            _ if !node.ready && self.step.memory.is_canary(node) => {
                format!(
                    "it is not Ready; if the change is not the cause, have another node try with {}",
                    self.command("retry")
                )
            }
            _ if !node.ready => format!("it is not Ready; repair it, {remove}"),
            _ if node.is_stopped => format!("{}; start it, {remove}", trouble(node)),
            None => format!(
                "it has never reported; check that mcfgd runs there with `source: cluster`, {remove}"
            ),
            Some(_) if !node.has_answered() || node.owes_a_retry() => {
                format!("it has not answered; check that mcfgd runs there, {remove}")
            }
            Some(report) => report.reason.clone(),
        }
    }
}

/// Names the nodes that wait for a value, if there are any.
pub fn lacking(step: &Step) -> Option<Cause> {
    let nodes = step.lacking.iter();
    let sentences = nodes.map(|(node, why)| format!("{} {why}", node.name));
    Cause::listing(Reason::LacksValues, sentences)
}

fn missing_policy(canary: &str, files: &[&Unloaded]) -> String {
    let paths = list(
        files
            .iter()
            .filter(|file| !file.is_rest())
            .map(|file| format!("{} ({})", file.path, file.unit)),
    );
    let example = files.first().map(|file| file.remedy()).unwrap_or_default();
    format!(
        "{canary} has written files that no unit has read yet, so they are untried: {paths}; {example}"
    )
}

fn describe_wait(waits_for: &WaitsFor, so_far: &str) -> Cause {
    let (reason, cause) = match waits_for {
        WaitsFor::Trial { pool, node } => (
            Reason::Waiting,
            format!("{node} in the pool {pool} tries the edit first"),
        ),
        WaitsFor::Rollout { pool } => (
            Reason::Waiting,
            format!("master goes last, and the pool {pool} has not finished"),
        ),
        WaitsFor::Retry { pool } => {
            let cause = format!("no canary in the pool {pool} could prove the edit");
            (
                Reason::Waiting,
                format!("{cause}; `mcfgd cluster retry {pool}` tries other nodes"),
            )
        }
        WaitsFor::Halt { pool, node } => {
            let remedy =
                format!("mend or delete the object at fault, or run `mcfgd cluster retry {pool}`");
            (
                Reason::HaltedElsewhere,
                format!("the edit failed on {node} in the pool {pool}; {remedy}"),
            )
        }
    };
    Cause::new(reason, format!("{so_far}; {cause}"))
}

/// Why a node is Degraded or could not verify a change.
pub fn trouble(node: &NodeInfo) -> &str {
    if node.is_stopped {
        "mcfgd is not running there"
    } else {
        node.reason()
    }
}
