//! One pool's next status and assignments, from its last status and its nodes. Pure.

use std::time::Duration;

use jiff::Timestamp;

use super::conditions::{Conditions, Event, Tell};
use crate::{
    base::text::{count, list},
    cluster::{
        crd::{Canary, PoolConfiguration, PoolStatus},
        machine::{Machine, Progress},
        membership::Census,
        rollout::{Memory, Phase, Rollout, Step, Trial},
    },
    manifest::Pool,
};

/// Enough for most drains and reboots.
const PROGRESS_DEADLINE: Duration = Duration::from_secs(600);

/// A condition's reason and message.
pub type Fault = (&'static str, String);

pub struct PoolPass<'a> {
    pub name: &'a str,
    pub pool: &'a Pool,
    /// The pool's own spec has a fault, so what it asks for is in doubt.
    pub in_doubt: bool,
    pub generation: i64,
    /// What the objects render to now, or why the pool keeps its last rendering.
    pub rendered: Result<PoolConfiguration, Fault>,
    pub census: &'a Census<'a>,
    pub now: Timestamp,
}

pub struct Outcome<'a> {
    pub status: PoolStatus,
    pub events: Vec<Event>,
    pub assignments: Vec<(&'a Machine, String)>,
    pub wake: Option<Timestamp>,
}

impl<'a> PoolPass<'a> {
    pub fn decide(&self, before: &PoolStatus) -> Outcome<'a> {
        let nodes = self
            .census
            .members
            .get(self.name)
            .map_or(&[][..], Vec::as_slice);
        let desired = self
            .rendered
            .as_ref()
            .ok()
            .or(before.desired_configuration.as_ref());
        let step = desired.map(|desired| {
            let rollout = Rollout {
                target: desired.name.clone(),
                nodes,
                max_unavailable: self.pool.max_unavailable.of(nodes.len()),
                paused: self.pool.paused || self.in_doubt,
                soak_time: self.pool.soak_time,
                progress_deadline: self.pool.progress_deadline.unwrap_or(PROGRESS_DEADLINE),
                now: self.now,
            };
            rollout.step(memory(before))
        });

        let number =
            |test: &dyn Fn(&Machine) -> bool| nodes.iter().filter(|node| test(node)).count() as i64;
        let is_updated = |node: &Machine| desired.is_some_and(|desired| node.has(&desired.name));
        let remembered = step.as_ref().map(|step| &step.memory);
        let verified = remembered
            .and_then(|memory| memory.verified.as_ref())
            .and_then(|(name, at)| {
                let known = desired
                    .into_iter()
                    .chain(&before.configuration)
                    .find(|known| known.name == *name)?;
                Some(PoolConfiguration {
                    verified_at: Some(*at),
                    ..known.clone()
                })
            });
        let mut status = PoolStatus {
            observed_generation: self.generation,
            configuration: verified,
            desired_configuration: desired.cloned(),
            canary: remembered
                .and_then(|memory| memory.trial.clone())
                .map(|trial| Canary {
                    node: trial.node,
                    configuration: trial.rendering,
                    good_since: trial.good_since,
                }),
            machine_count: number(&|_| true),
            updated_machine_count: number(&is_updated),
            ready_machine_count: number(&|node| is_updated(node) && node.is_available()),
            unavailable_machine_count: number(&|node| !node.is_available()),
            degraded_machine_count: number(&Machine::is_degraded),
            conditions: Vec::new(),
        };

        let mut conditions = Conditions::after(&before.conditions, self.now);
        let phase = step.as_ref().map(|step| &step.phase);
        let (reason, message) = progress(phase, &status, nodes);
        let moving = matches!(
            phase,
            Some(Phase::Trying | Phase::Soaking { .. } | Phase::Rolling)
        );
        conditions.set(
            "Updated",
            phase == Some(&Phase::Complete),
            reason,
            &message,
            Tell::Never,
        );
        conditions.set("Updating", moving, reason, &message, Tell::Progress);
        conditions.fault(
            "Stalled",
            stall(step.as_ref(), reason, &message).as_ref(),
            Tell::Warn,
        );
        self.degraded(&mut conditions, nodes);
        status.conditions = conditions.list;
        let (assignments, wake) = step
            .map(|step| (step.assignments, step.wake))
            .unwrap_or_default();
        Outcome {
            status,
            events: conditions.events,
            assignments,
            wake,
        }
    }

    fn degraded(&self, conditions: &mut Conditions, nodes: &[&Machine]) {
        let render = self.rendered.as_ref().err();
        let failed = nodes.iter().filter(|node| node.is_degraded());
        let failed = listed(
            "NodeDegraded",
            failed.map(|node| format!("{}: {}", node.name, node.reason())),
        );
        let conflicts = self.census.conflicts(self.name);
        let unknown = self.census.unknown.get(self.name).into_iter().flatten();
        let unknown = unknown.map(|name| format!("{name} is listed, but there is no such Node"));
        let reason = if conflicts.is_empty() {
            "UnknownNodes"
        } else {
            "NodeConflict"
        };
        let targets = listed(reason, conflicts.into_iter().chain(unknown));
        conditions.fault(
            "Degraded",
            render.or(failed.as_ref()).or(targets.as_ref()),
            Tell::Never,
        );
        conditions.fault("RenderDegraded", render, Tell::WarnOfEach);
        conditions.fault("NodeDegraded", failed.as_ref(), Tell::Warn);
        conditions.fault("TargetsDegraded", targets.as_ref(), Tell::Warn);
    }
}

fn memory(status: &PoolStatus) -> Memory {
    Memory {
        verified: status
            .configuration
            .as_ref()
            .and_then(|known| Some((known.name.clone(), known.verified_at?))),
        trial: status.canary.clone().map(|canary| Trial {
            rendering: canary.configuration,
            node: canary.node,
            good_since: canary.good_since,
        }),
    }
}

fn listed(reason: &'static str, items: impl Iterator<Item = String>) -> Option<Fault> {
    Some((reason, list(items))).filter(|(_, message)| !message.is_empty())
}

fn progress(phase: Option<&Phase>, status: &PoolStatus, nodes: &[&Machine]) -> Fault {
    let target = status
        .desired_configuration
        .as_ref()
        .map_or("", |desired| &desired.name);
    let canary = status.canary.as_ref().map_or("", |canary| &canary.node);
    let names = |test: &dyn Fn(&Machine) -> bool| {
        list(
            nodes
                .iter()
                .filter(|node| test(node))
                .map(|node| &node.name),
        )
    };
    let so_far = format!(
        "{target} is on {} of {}",
        status.updated_machine_count,
        count(nodes.len(), "node")
    );
    match phase {
        None => (
            "NoRendering",
            "the pool has had no rendering without a fault".to_owned(),
        ),
        Some(Phase::Complete) => ("Complete", so_far),
        Some(Phase::Rolling) => ("Rolling", so_far),
        Some(Phase::Paused) => ("Paused", so_far),
        Some(Phase::Trying) => ("Canary", format!("{canary} tries {target} first")),
        Some(Phase::Soaking { until }) => (
            "Soaking",
            format!("{canary} must stay well on {target} until {until:.0}"),
        ),
        Some(Phase::Halted) => {
            let failed = names(&|node| node.wants(target) && node.progress() == Progress::Failed);
            (
                "Halted",
                format!("{target} failed on {failed}; mend or delete the object at fault"),
            )
        }
        Some(Phase::Unproven) => {
            let why = nodes
                .iter()
                .find(|node| node.name == canary)
                .map_or("", |node| node.reason());
            let remedy = "mend that, or cordon it to have another node try";
            (
                "Unverified",
                format!("{canary} has {target} but could not verify it ({why}); {remedy}"),
            )
        }
        Some(Phase::Blocked) => {
            let unavailable = names(&|node| !node.is_available());
            (
                "Blocked",
                format!("{so_far}; maxUnavailable is used up by {unavailable}"),
            )
        }
    }
}

/// A rollout that will not go on by itself, or not in the time allowed.
fn stall(step: Option<&Step>, reason: &'static str, message: &str) -> Option<Fault> {
    let step = step?;
    let overdue = step.stalled.iter().map(|node| {
        let why = match &node.report {
            _ if !node.ready => "it is not Ready",
            None => "it has never reported; check that mcfgd runs there with `source: cluster`",
            Some(report) if report.attempted != node.desired => {
                "it has not answered; check that mcfgd runs there"
            }
            Some(report) => &report.reason,
        };
        format!("{} is past the progressDeadline: {why}", node.name)
    });
    let waits = matches!(step.phase, Phase::Unproven | Phase::Blocked);
    listed("NoProgress", overdue).or_else(|| waits.then(|| (reason, message.to_owned())))
}
