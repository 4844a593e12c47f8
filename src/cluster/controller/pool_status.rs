//! From a pool's status to its rollout, and from the rollout's next step back to a status. Pure.

use std::time::Duration;

use jiff::Timestamp;
use mcfgd_core::{
    manifest::Pool,
    model::{Closed, Schedule},
};

use super::{
    conditions::{Announce, Cause, Conditions, NextStatus},
    effect::{self, Sentences},
    history, progress,
    readiness::Readiness,
    rollout::{Memory, Outlines, Phase, PoolRollout, Rollout, Step, Trial, Verified},
};
use crate::{
    crd::{Canary, ConditionType, PoolConfiguration, PoolStatus, Reason},
    membership::Census,
    node::NodeInfo,
    rollback::Rollback,
    view::Stored,
};

/// The default, which is enough for most drains and reboots.
const PROGRESS_DEADLINE: Duration = Duration::from_secs(600);

/// What is known of one pool.
pub struct PoolFacts<'a> {
    pub name: &'a str,
    pub spec: &'a Pool,
    /// Whether the pool's own spec has an error. Its rollout is then paused, since its limits are unknown.
    pub has_errors: bool,
    pub stored: &'a Stored,
    pub before: PoolStatus,
    pub inputs_digest: &'a str,
    /// What its objects or its rollback ask for. With neither, the pool keeps its last rendering.
    pub rendered: Option<PoolConfiguration>,
    /// Why its objects or its rollback give no rendering.
    pub refusal: Option<Cause>,
    pub outlines: &'a Outlines<'a>,
    pub census: &'a Census<'a>,
    pub now: Timestamp,
}

pub struct PoolOutcome {
    pub next: NextStatus<PoolStatus>,
    pub readiness: Readiness,
    pub without_effect: Sentences,
}

impl<'a> PoolFacts<'a> {
    pub fn nodes(&self) -> &'a [&'a NodeInfo] {
        self.census.nodes_of(self.name)
    }

    fn desired(&self) -> Option<&PoolConfiguration> {
        self.rendered
            .as_ref()
            .or(self.before.desired_configuration.as_ref())
    }

    /// `None` if the pool has never had a rendering.
    pub fn rollout(&'a self) -> Option<PoolRollout<'a>> {
        let rollout = Rollout {
            target: self.desired()?.name.clone(),
            nodes: self.nodes(),
            max_unavailable: self.spec.max_unavailable.of(self.nodes().len()),
            paused: self.spec.paused || self.has_errors,
            closed: self.closed(),
            waits_for: None,
            soak_time: self.spec.soak_time,
            progress_deadline: self.spec.progress_deadline.unwrap_or(PROGRESS_DEADLINE),
            now: self.now,
        };
        Some(PoolRollout {
            name: self.name,
            rollout,
            memory: self.memory(),
            history: self
                .before
                .history
                .iter()
                .map(|entry| entry.name.as_str())
                .collect(),
        })
    }

    /// A rollback waits for no window.
    fn closed(&self) -> Option<Closed> {
        if self.stored.rollback.is_some() {
            return None;
        }
        Schedule(&[&self.spec.maintenance_windows]).closed(self.now)
    }

    pub fn next_window_change(&self) -> Option<Timestamp> {
        Schedule(&[&self.spec.maintenance_windows]).next_change(self.now)
    }

    fn memory(&self) -> Memory {
        let verified = self
            .before
            .configuration
            .as_ref()
            .and_then(|configuration| {
                Some(Verified {
                    rendering: configuration.name.clone(),
                    at: configuration.verified_at?,
                })
            });
        let trial = self.before.canary.clone().map(|canary| Trial {
            rendering: canary.configuration,
            node: canary.node,
            good_since: canary.good_since,
        });
        Memory {
            verified,
            trial,
            zone: self.before.zone.clone(),
        }
    }

    pub fn outcome(&self, step: Option<&Step>) -> PoolOutcome {
        let mut status = self.counts();
        if let Some(step) = step {
            self.remember(&step.memory, &mut status);
        }
        let phase = step.map(|step| &step.phase);
        if let Some(Phase::OutsideWindow(closed)) = phase {
            status.next_window = closed.opens;
        }
        let is_complete = phase == Some(&Phase::Complete);
        let rollback = self.rollback(is_complete);
        let progress = match &rollback {
            Some(rollback) if rollback.reason == Reason::RolledBack => rollback.clone(),
            _ => progress::describe(phase, &status, self.nodes()),
        };
        let stall = self
            .desired()
            .and_then(|target| progress::refusal(&progress, &target.name, self.nodes()))
            .or_else(|| progress::stall(step?, &progress));
        // A refusal has an event of its own.
        let announce = if self.refusal.is_none() {
            Announce::EachReason
        } else {
            Announce::Never
        };
        let readiness = match self.refusal.clone().or(stall) {
            Some(cause) => Readiness::Stalled(cause),
            None if is_complete => Readiness::Ready(progress.clone()),
            None => Readiness::Reconciling(progress.clone()),
        };

        let mut conditions = Conditions::after(&self.before.conditions, self.now);
        let why = self.refusal.as_ref().unwrap_or(&progress);
        conditions.set(
            ConditionType::Updated,
            readiness.is_ready(),
            why,
            Announce::Never,
        );
        let is_updating = phase.is_some_and(Phase::is_moving);
        conditions.set(
            ConditionType::Updating,
            is_updating,
            &progress,
            Announce::Progress,
        );
        readiness.set(&mut conditions, announce);
        self.set_degraded(&mut conditions);
        let rollback = rollback.unwrap_or_else(|| Reason::AsExpected.into());
        let is_rolled_back = rollback.reason == Reason::RolledBack;
        conditions.set(
            ConditionType::RolledBack,
            is_rolled_back,
            &rollback,
            Announce::Never,
        );
        let without_effect = effect::gather(self.nodes());
        effect::set_for_pool(&without_effect, &mut conditions);
        status.conditions = conditions.list;
        let next = NextStatus {
            status,
            events: conditions.events,
        };
        PoolOutcome {
            next,
            readiness,
            without_effect,
        }
    }

    fn rollback(&self, is_complete: bool) -> Option<Cause> {
        let Rollback { to, from } = self.stored.rollback.as_ref()?;
        let has_arrived = is_complete && self.desired().is_some_and(|desired| desired.name == *to);
        let reason = if has_arrived {
            Reason::RolledBack
        } else {
            Reason::RollingBack
        };
        let message = format!(
            "the pool is held at {to} until its objects give another rendering than {from}"
        );
        Some(Cause::new(reason, message))
    }

    fn counts(&self) -> PoolStatus {
        let count = |test: &dyn Fn(&NodeInfo) -> bool| {
            self.nodes().iter().filter(|node| test(node)).count() as i64
        };
        let desired = self.desired();
        let is_updated = |node: &NodeInfo| desired.is_some_and(|desired| node.has(&desired.name));
        PoolStatus {
            observed_generation: self.stored.generation,
            observed_inputs: self.inputs_digest.to_owned(),
            desired_configuration: desired.cloned(),
            machine_count: self.nodes().len() as i64,
            updated_machine_count: count(&is_updated),
            ready_machine_count: count(&|node| {
                is_updated(node) && node.is_available() && !node.is_stopped
            }),
            unavailable_machine_count: count(&|node| !node.is_available()),
            degraded_machine_count: count(&is_unwell),
            ..PoolStatus::default()
        }
    }

    /// The inverse of [`Self::memory`].
    fn remember(&self, memory: &Memory, status: &mut PoolStatus) {
        status.configuration = memory.verified.as_ref().and_then(|verified| {
            let mut known = self.desired().into_iter().chain(&self.before.configuration);
            Some(PoolConfiguration {
                verified_at: Some(verified.at),
                ..known
                    .find(|known| known.name == verified.rendering)?
                    .clone()
            })
        });
        // A rollback leaves the order alone, so that the next one can go further back.
        status.history = match &memory.verified {
            Some(verified) if self.stored.rollback.is_none() => {
                history::updated(&self.before.history, verified, self.outlines)
            }
            _ => self.before.history.clone(),
        };
        // The nodes with no label go first anyway, so their zone needs no remembering.
        status.zone = memory.zone.clone().filter(|zone| !zone.is_empty());
        status.canary = memory.trial.clone().map(|trial| Canary {
            node: trial.node,
            configuration: trial.rendering,
            good_since: trial.good_since,
        });
    }

    fn set_degraded(&self, conditions: &mut Conditions) {
        let render = self.refusal.as_ref();
        let nodes = self.degraded_nodes();
        let targets = self.doubtful_nodes();
        let first = render.or(nodes.as_ref()).or(targets.as_ref());
        conditions.true_if(ConditionType::Degraded, first, Announce::Never);
        conditions.true_if(ConditionType::RenderDegraded, render, Announce::EachMessage);
        conditions.true_if(
            ConditionType::NodeDegraded,
            nodes.as_ref(),
            Announce::EachReason,
        );
        conditions.true_if(
            ConditionType::TargetsDegraded,
            targets.as_ref(),
            Announce::EachReason,
        );
    }

    fn degraded_nodes(&self) -> Option<Cause> {
        let degraded = self.nodes().iter().filter(|node| is_unwell(node));
        let sentences = degraded.map(|node| format!("{}: {}", node.name, progress::trouble(node)));
        Cause::listing(Reason::NodeDegraded, sentences)
    }

    /// Nodes that another pool claims too, and listed names that no Node has.
    fn doubtful_nodes(&self) -> Option<Cause> {
        let conflicts = self.census.conflicts(self.name);
        let unknown = self.census.unknown.get(self.name).into_iter().flatten();
        let unknown = unknown.map(|name| format!("{name} is listed, but there is no such Node"));
        let reason = if conflicts.is_empty() {
            Reason::UnknownNodes
        } else {
            Reason::NodeConflict
        };
        Cause::listing(reason, conflicts.into_iter().chain(unknown))
    }
}

fn is_unwell(node: &NodeInfo) -> bool {
    node.is_degraded() || node.lacks_its_daemon()
}

/// The status of a pool whose objects have an edit that is not rendered yet.
pub fn pending(before: &PoolStatus, now: Timestamp) -> PoolStatus {
    let cause = Cause::new(Reason::Pending, "an edit is about to be rendered");
    let mut conditions = Conditions::after(&before.conditions, now);
    conditions.set_false(ConditionType::Updated, &cause, Announce::Never);
    conditions.set_false(ConditionType::RolledBack, &cause, Announce::Never);
    Readiness::Reconciling(cause).set(&mut conditions, Announce::Never);
    PoolStatus {
        conditions: conditions.with_the_rest(),
        ..before.clone()
    }
}

/// Whether the two are the same but for their counts and their messages, which quote the counts.
pub fn differ_only_in_counts(one: &PoolStatus, other: &PoolStatus) -> bool {
    let without_counts = |status: &PoolStatus| {
        let mut status = PoolStatus {
            machine_count: 0,
            updated_machine_count: 0,
            ready_machine_count: 0,
            unavailable_machine_count: 0,
            degraded_machine_count: 0,
            ..status.clone()
        };
        for condition in &mut status.conditions {
            condition.message.clear();
        }
        status
    };
    without_counts(one) == without_counts(other)
}
