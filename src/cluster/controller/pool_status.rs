//! From a pool's status to its rollout, and from the rollout's next step back to a status. Pure.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use mcfgd_core::{
    base::text::shorten,
    manifest::Pool,
    model::{Closed, Schedule},
};

use super::{
    conditions::{Announce, Cause, Conditions, NextStatus},
    effect::{self, Sentences},
    history,
    progress::{self, Position},
    readiness::Readiness,
    rollout::{Memory, Phase, PoolRollout, Rollout, Step, Verified},
    target::{self, Origins},
};
use crate::{
    crd::{ConditionType, PoolConfiguration, PoolStatus, Reason},
    membership::Census,
    node::NodeInfo,
    outline::{self, Outlines},
    requests::{Requests, Rollback},
};

/// The default, which is enough for most drains and reboots.
const PROGRESS_DEADLINE: Duration = Duration::from_secs(600);
/// For a column of `kubectl get`.
const LONGEST_WAIT: usize = 240;

/// What is known of one pool.
pub struct PoolFacts<'a> {
    pub name: &'a str,
    pub spec: &'a Pool,
    /// Whether the pool's own spec has an error. Its rollout is then paused, since its limits are unknown.
    pub has_errors: bool,
    pub generation: i64,
    pub requests: &'a Requests,
    pub before: &'a PoolStatus,
    pub inputs_digest: &'a str,
    pub secrets_digest: Option<&'a str>,
    /// What its objects give, or why they give nothing.
    pub rendered: Result<&'a PoolConfiguration, &'a Cause>,
    pub origins: &'a Origins,
    pub nodes: &'a [&'a NodeInfo],
    /// The renderings that the status of any pool names.
    pub recorded: &'a BTreeSet<&'a str>,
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
    /// What its rollback, or else its objects, ask for.
    fn asked_for(&self) -> Result<PoolConfiguration, Cause> {
        match &self.requests.rollback {
            Some(rollback) => target::rolled_back(
                self.name,
                rollback,
                self.outlines.get(rollback.to.as_str()).copied(),
            ),
            None => self.rendered.cloned().map_err(Cause::clone),
        }
    }

    /// While nothing can be had of what is asked for, the pool keeps its last rendering.
    fn desired(&self) -> Option<PoolConfiguration> {
        self.asked_for()
            .ok()
            .or_else(|| self.before.desired_configuration.clone())
    }

    /// `None` if the pool has never had a rendering.
    pub fn rollout(&self) -> Option<PoolRollout<'a>> {
        // Two control-plane nodes that are away at once can cost etcd its quorum.
        let is_control_plane = self.nodes.iter().any(|node| node.control_plane);
        let rollout = Rollout {
            target: self.desired()?.name,
            sources: &self.origins.sources,
            nodes: self.nodes,
            history: self
                .before
                .history
                .iter()
                .map(|entry| entry.name.as_str())
                .collect(),
            recorded: self.recorded,
            outlines: self.outlines,
            requests: self.requests,
            max_unavailable: if is_control_plane {
                1
            } else {
                self.spec.max_unavailable.of(self.nodes.len())
            },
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
        })
    }

    /// A rollback waits for no window.
    fn closed(&self) -> Option<Closed> {
        if self.requests.rollback.is_some() {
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
        Memory {
            verified,
            trial: self.before.canary.clone(),
            lost: self.before.lost_canaries.clone(),
            failures: self.before.failures.clone(),
            retry: self.before.observed_retry.clone(),
            zone: self.before.zone.clone(),
        }
    }

    pub fn outcome(&self, step: Option<&Step>) -> PoolOutcome {
        let mut status = self.counts();
        if let Some(step) = step {
            self.remember(&step.memory, &mut status);
            status.unrecorded = step
                .unrecorded
                .iter()
                .map(|name| name.to_string())
                .collect();
        }
        let phase = step.map(|step| &step.phase);
        if let Some(Phase::OutsideWindow(closed)) = phase {
            status.next_window = closed.opens;
        }
        let position = step
            .zip(status.desired_configuration.as_ref())
            .map(|(step, target)| Position {
                pool: self.name,
                target: &target.name,
                step,
                status: &status,
                nodes: self.nodes,
            });
        let is_complete = phase == Some(&Phase::Complete);
        let rollback = self.rollback(is_complete, &status);
        let progress = match (&rollback, &position) {
            (Some(rollback), _) if rollback.reason == Reason::RolledBack => rollback.clone(),
            (_, Some(position)) => position.describe(),
            (_, None) => Cause::new(
                Reason::NoRendering,
                "every rendering of the pool so far was refused",
            ),
        };
        let stall = position
            .as_ref()
            .and_then(|position| position.stall(&progress));
        let waiting_for = position.and_then(|position| position.waiting_for());
        let waiting_for = waiting_for.or_else(|| Some(stall.as_ref()?.message.clone()));
        status.waiting_for = waiting_for.map(|text| shorten(&text, LONGEST_WAIT).into_owned());
        let refusal = self
            .rendered
            .err()
            .cloned()
            .or_else(|| self.asked_for().err());
        // A refusal has an event of its own.
        let announce = if refusal.is_none() {
            Announce::EachReason
        } else {
            Announce::Never
        };
        let readiness = match refusal.clone().or(stall) {
            Some(cause) => Readiness::Stalled(cause),
            None if is_complete => Readiness::Ready(progress.clone()),
            None => Readiness::Reconciling(progress.clone()),
        };

        let mut conditions = Conditions::after(&self.before.conditions, self.now);
        let why = refusal.as_ref().unwrap_or(&progress);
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
        self.set_degraded(refusal.as_ref(), step, &mut conditions);
        let rollback = rollback.unwrap_or_else(|| Reason::AsExpected.into());
        let is_rolled_back = rollback.reason == Reason::RolledBack;
        conditions.set(
            ConditionType::RolledBack,
            is_rolled_back,
            &rollback,
            Announce::Never,
        );
        let without_effect = effect::gather(self.nodes, self.outlines, self.origins);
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

    fn rollback(&self, is_complete: bool, status: &PoolStatus) -> Option<Cause> {
        let Rollback { to, from } = self.requests.rollback.as_ref()?;
        let has_arrived = is_complete
            && status
                .desired_configuration
                .as_ref()
                .is_some_and(|desired| desired.name == *to);
        let reason = if has_arrived {
            Reason::RolledBack
        } else {
            Reason::RollingBack
        };
        let message = format!(
            "the pool is held at {to} until its objects make none of the changes that led to {from}, or until `mcfgd cluster release {}`",
            self.name
        );
        Some(Cause::new(reason, message))
    }

    fn counts(&self) -> PoolStatus {
        let count = |test: &dyn Fn(&NodeInfo) -> bool| {
            self.nodes.iter().filter(|node| test(node)).count() as i64
        };
        let desired = self.desired();
        let name = desired.as_ref().map(|desired| desired.name.as_str());
        let wanted = &outline::or_nothing(self.outlines, name).placeholders;
        let is_updated = |node: &NodeInfo| {
            name.is_some_and(|name| node.has(name)) && node.was_given_its_values(wanted)
        };
        PoolStatus {
            observed_generation: self.generation,
            observed_inputs: self.inputs_digest.to_owned(),
            observed_secrets: self.secrets_digest.map(str::to_owned),
            desired_configuration: desired.clone(),
            machine_count: self.nodes.len() as i64,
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
            let mut known = status
                .desired_configuration
                .iter()
                .chain(&self.before.configuration);
            Some(PoolConfiguration {
                verified_at: Some(verified.at),
                ..known
                    .find(|known| known.name == verified.rendering)?
                    .clone()
            })
        });
        // A rollback leaves the order alone, so that the next one can go further back.
        status.history = match &memory.verified {
            Some(verified) if self.requests.rollback.is_none() => {
                history::updated(&self.before.history, verified, self.outlines)
            }
            _ => self.before.history.clone(),
        };
        // The nodes with no label go first anyway, so their zone needs no remembering.
        status.zone = memory.zone.clone().filter(|zone| !zone.is_empty());
        status.canary.clone_from(&memory.trial);
        status.lost_canaries.clone_from(&memory.lost);
        status.failures.clone_from(&memory.failures);
        status.observed_retry.clone_from(&memory.retry);
    }

    fn set_degraded(
        &self,
        render: Option<&Cause>,
        step: Option<&Step>,
        conditions: &mut Conditions,
    ) {
        let nodes = self.degraded_nodes();
        let targets = self.doubtful_nodes().or_else(|| progress::lacking(step?));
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
        let degraded = self.nodes.iter().filter(|node| is_unwell(node));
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
            waiting_for: None,
            ..status.clone()
        };
        for condition in &mut status.conditions {
            condition.message.clear();
        }
        status
    };
    without_counts(one) == without_counts(other)
}
