//! How far a rollout has got, in the words of a condition.

use mcfgd_core::base::text::{count, list};

use super::{
    conditions::Cause,
    rollout::{Phase, Step, WaitsFor},
};
use crate::{
    crd::{PoolStatus, Reason},
    node::{NodeInfo, Progress},
};

/// `status` has the counts and the canary of the step that gave `phase`.
pub fn describe(phase: Option<&Phase>, status: &PoolStatus, nodes: &[&NodeInfo]) -> Cause {
    let (Some(phase), Some(desired)) = (phase, &status.desired_configuration) else {
        return Cause::new(
            Reason::NoRendering,
            "every rendering of the pool so far was refused",
        );
    };
    let target = &desired.name;
    let canary = status.canary.as_ref().map_or("", |canary| &canary.node);
    let names = |test: &dyn Fn(&NodeInfo) -> bool| {
        list(
            nodes
                .iter()
                .filter(|node| test(node))
                .map(|node| &node.name),
        )
    };
    let updated = status.updated_machine_count;
    let so_far = format!("{target} is on {updated} of {}", count(nodes.len(), "node"));
    match phase {
        Phase::Complete => Cause::new(Reason::Complete, so_far),
        Phase::Rolling => Cause::new(Reason::Rolling, so_far),
        Phase::Paused => Cause::new(Reason::Paused, so_far),
        Phase::Waiting(waits_for) => describe_wait(waits_for, &so_far),
        Phase::OutsideWindow(closed) => {
            Cause::new(Reason::OutsideWindow, format!("{so_far}; {closed}"))
        }
        Phase::Canary => Cause::new(Reason::Canary, format!("{canary} tries {target} first")),
        Phase::Soaking { until } => {
            let message = format!("{canary} must stay well on {target} until {until:.0}");
            Cause::new(Reason::Soaking, message)
        }
        Phase::Halted => {
            let has_failed =
                |node: &NodeInfo| node.wants(target) && node.progress() == Progress::Failed;
            let why = nodes
                .iter()
                .find(|node| has_failed(node))
                .map_or("", |node| node.reason());
            let failed = names(&has_failed);
            let message =
                format!("{target} failed on {failed} ({why}); mend or delete the object at fault");
            Cause::new(Reason::Halted, message)
        }
        Phase::Unverified => {
            let mut holders = nodes.iter().filter(|node| node.has(target));
            let node = holders.find(|node| match status.canary {
                Some(_) => node.name == canary,
                None => !node.is_verified(),
            });
            let name = node.map_or("", |node| &node.name);
            let why = node.map_or("", |node| trouble(node));
            let remedy = match status.canary {
                Some(_) => "mend that, or cordon it to have another node try",
                None => "mend that",
            };
            let message = format!("{name} has {target} but could not verify it ({why}); {remedy}");
            Cause::new(Reason::Unverified, message)
        }
        Phase::Blocked => {
            let unavailable = names(&|node| !node.is_available());
            let message = format!("{so_far}; maxUnavailable is used up by {unavailable}");
            Cause::new(Reason::Blocked, message)
        }
    }
}

fn describe_wait(waits_for: &WaitsFor, so_far: &str) -> Cause {
    match waits_for {
        WaitsFor::Trial { pool, node } => {
            let message = format!(
                "{so_far}; {} in the pool {pool} tries the edit first",
                node.name
            );
            Cause::new(Reason::Waiting, message)
        }
        WaitsFor::Rollout { pool } => {
            let message =
                format!("{so_far}; master goes last, and the pool {pool} has not finished");
            Cause::new(Reason::Waiting, message)
        }
        WaitsFor::Halt { pool, node } => {
            let remedy = "mend or delete the object at fault";
            let message = format!(
                "{so_far}; the edit failed on {} in the pool {pool}; {remedy}",
                node.name
            );
            Cause::new(Reason::HaltedElsewhere, message)
        }
    }
}

/// Why a node is Degraded or could not verify a change.
pub fn trouble(node: &NodeInfo) -> &str {
    if node.is_stopped {
        "mcfgd is not running there"
    } else {
        node.reason()
    }
}

/// The cause of a halt, if every node that failed refused `target` and so wrote nothing. `halt` describes the phase.
pub fn refusal(halt: &Cause, target: &str, nodes: &[&NodeInfo]) -> Option<Cause> {
    let has_failed = |node: &&&NodeInfo| node.wants(target) && node.progress() == Progress::Failed;
    let failed = Vec::from_iter(nodes.iter().filter(has_failed));
    let all_refused = !failed.is_empty() && failed.iter().all(|node| node.has_refused());
    all_refused.then(|| Cause::new(Reason::RefusedByNode, halt.message.clone()))
}

/// Why the rollout will not go on by itself, or not in the time allowed. `progress` describes the step's phase.
pub fn stall(step: &Step, progress: &Cause) -> Option<Cause> {
    if matches!(
        progress.reason,
        Reason::Halted | Reason::HaltedElsewhere | Reason::RolledBack
    ) {
        return Some(progress.clone());
    }
    let overdue = step.overdue.iter().map(|node| {
        format!(
            "{} is past the progressDeadline: {}",
            node.name,
            why_overdue(node)
        )
    });
    let needs_a_person = matches!(step.phase, Phase::Unverified | Phase::Blocked);
    Cause::listing(Reason::NoProgress, overdue).or_else(|| needs_a_person.then(|| progress.clone()))
}

fn why_overdue(node: &NodeInfo) -> &str {
    if !node.ready {
        return "it is not Ready";
    }
    match &node.report {
        _ if node.is_stopped => trouble(node),
        None => "it has never reported; check that mcfgd runs there with `source: cluster`",
        Some(report) if report.attempted != node.desired => {
            "it has not answered; check that mcfgd runs there"
        }
        Some(report) => &report.reason,
    }
}
