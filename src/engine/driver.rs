//! Takes a change from its admission to its end. It performs what the pure parts decide, through a [`Host`].

use mcfgd_api::{ApiError, DrainStep};
use mcfgd_core::{
    base::Diagnostic,
    model::Action,
    stored::{Activity, Journal, Record, RecordKind, State, history},
};

use super::{
    admit::{self, Admission, Asker, Confirmation, Disruption, Proposal, Purpose, Why},
    fault::Fault,
    gate::{self, Terms, Trigger},
    host::{Event, Host},
    machine::{self, Effect, Observation, Suspension},
    marks::{self, Marks},
    request::Request,
};
use crate::state::Transitions;

/// How an attempt at a change came out.
#[derive(Debug)]
pub(crate) enum Attempt {
    Waiting(Why),
    Refused(Diagnostic),
    /// The manifests are still being written.
    Superseded,
    /// The files changed meanwhile, so the change must be planned again.
    Stale,
    /// With what the drain waits for.
    Draining(Vec<String>),
    Unchanged,
    Ran(Run),
}

/// How far a journal was taken.
#[derive(Debug)]
pub enum Run {
    Closed(Box<Record>),
    Rebooting,
    LeftToTheDaemon,
}

/// Makes one attempt at a change. While pods remain it returns, so that the lock is free; call it again.
pub(crate) async fn start<H: Host>(
    host: &mut H,
    state: &mut State,
    proposal: &Proposal,
    change: &H::Planned,
    request: &Request<'_>,
) -> Result<Attempt, Fault> {
    // The Node may know of a reboot that the state has forgotten. While it cannot be asked, the drain waits.
    let node_checked = match proposal.disruption {
        Disruption::Reboot => marks::check_node(host, state).await,
        _ => Ok(()),
    };
    if let Some(attempt) = not_admitted(host, state, proposal).await {
        return Ok(attempt);
    }
    host.announce(change);
    let mut was_drained = false;
    if proposal.disruption != Disruption::None {
        if !host.is_input_settled(change, request) {
            return Ok(Attempt::Superseded);
        }
        match drain(host, state, proposal, change, node_checked).await? {
            Drained::Empty => was_drained = true,
            Drained::NothingToDrain => {}
            Drained::Not(attempt) => return Ok(attempt),
        }
    } else if proposal.purpose != Purpose::Repair {
        state.call_off_drain();
    }
    if proposal.changes_nothing {
        accept(state, proposal);
        return Ok(Attempt::Unchanged);
    }
    let Some(mut journal) = host.prepare(change, state).await? else {
        return Ok(Attempt::Stale);
    };
    if !was_drained {
        journal
            .record
            .actions
            .retain(|action| *action != Action::Drain.to_string());
    }
    // The drain and the baseline take time, in which the input may have changed.
    if !host.is_input_settled(change, request) {
        return Ok(Attempt::Superseded);
    }
    if let Some(attempt) = not_admitted(host, state, proposal).await {
        return Ok(attempt);
    }
    apply(host, state, journal, change).await.map(Attempt::Ran)
}

async fn not_admitted(
    host: &mut impl Host,
    state: &mut State,
    proposal: &Proposal,
) -> Option<Attempt> {
    let ask = |host: &_, confirmation: &_| {
        admit::admit(
            state,
            proposal,
            confirmation,
            Host::settings(host),
            &Marks::now(host),
        )
    };
    let mut admission = ask(host, &Confirmation::NotAsked);
    if admission == Admission::Go && proposal.needs_confirmation() {
        let confirmation = host.confirm(&proposal.config).await;
        admission = ask(host, &confirmation);
    }
    match admission {
        Admission::Go => None,
        Admission::Refuse(refusal) => {
            // The drain began before the Node could be asked.
            if state.has_forgotten_a_reboot() && proposal.disruption == Disruption::Reboot {
                state.call_off_drain();
            }
            Some(Attempt::Refused(refusal))
        }
        Admission::Wait { why, .. } if why.ends_a_drain() => {
            if state
                .drain()
                .is_some_and(|drain| !drain.intent.edits.is_empty())
            {
                host.tell(Event::Trouble(
                    "the drain was called off, so the manifests that the command gave are not stored; run it again",
                ));
            }
            state.call_off_drain();
            if proposal.asker == Asker::Daemon {
                return Some(Attempt::Waiting(why));
            }
            let remedy = "apply it later, or change `maintenanceWindows`; a rollback never waits";
            Some(Attempt::Refused(
                Diagnostic::error(why.to_string()).help(remedy),
            ))
        }
        Admission::Wait { why, .. } => {
            if let (Why::Unconfirmed(cause), Activity::Draining(drain)) =
                (&why, &mut state.activity)
            {
                drain.memory.interrupt(&host.now());
                drain.trouble = Some(cause.clone());
            }
            Some(Attempt::Waiting(why))
        }
    }
}

/// What the state takes on from a request that needs no change to the node.
fn accept(state: &mut State, proposal: &Proposal) {
    if proposal.purpose == Purpose::Repair {
        return;
    }
    state.hold.clone_from(&proposal.intent.hold);
    state.paused |= proposal.intent.reset;
    state.from_cluster = proposal.from_cluster;
}

enum Drained {
    Empty,
    NothingToDrain,
    Not(Attempt),
}

/// Makes one pass at the drain.
async fn drain<H: Host>(
    host: &mut H,
    state: &mut State,
    proposal: &Proposal,
    change: &H::Planned,
    node_checked: Result<(), ApiError>,
) -> Result<Drained, Fault> {
    if !host.is_in_cluster() {
        host.tell(Event::Note(
            "this node is in no cluster, so there was nothing to drain",
        ));
        return Ok(Drained::NothingToDrain);
    }
    let mut drain = state.begin_drain(&proposal.intent, host.now().wall);
    drain.reboots = proposal.disruption == Disruption::Reboot;
    if state.drain().is_none() {
        host.tell(Event::Doing("draining the node"));
        // On disk before the cordon, so that no crash forgets it.
        state.activity = Activity::Draining(Box::new(drain.clone()));
        host.save(state)?;
    }
    let mut drained = Drained::Empty;
    let pass = match node_checked {
        Ok(()) => host.drain(change, &mut drain.memory).await,
        Err(error) => Err(error),
    };
    match pass {
        Ok(DrainStep::NoNode(name)) => {
            host.tell(Event::Note(&format!(
                "the cluster has no Node named {name}, so there was nothing to drain"
            )));
            drained = Drained::NothingToDrain;
        }
        Ok(DrainStep::NameUnknown(refusal)) if proposal.asker == Asker::Person => {
            state.call_off_drain();
            return Ok(Drained::Not(Attempt::Refused(refusal)));
        }
        Ok(DrainStep::NameUnknown(refusal)) => drain.trouble = Some(refusal.to_string()),
        Ok(DrainStep::Pass {
            remaining,
            overrides,
            detaching,
            left,
        }) => {
            drain.blockers = remaining;
            drain.trouble = detaching;
            for sentence in overrides {
                record_override(host, state, &proposal.config, sentence);
            }
            for sentence in left {
                host.tell(Event::Note(&sentence));
            }
        }
        Err(error) => {
            drain.memory.interrupt(&host.now());
            drain.trouble = Some(error.to_string());
        }
    }
    // Waiting here, with nothing written, keeps the change open to a pause or a correction.
    if drain.reboots && drain.trouble.is_none() {
        drain.trouble = host.inhibitor().await;
    }
    let blockers = drain.blockers.iter().map(ToString::to_string);
    let waits_for = Vec::from_iter(drain.trouble.iter().cloned().chain(blockers));
    state.activity = Activity::Draining(Box::new(drain));
    host.save(state)?;
    Ok(if waits_for.is_empty() {
        drained
    } else {
        Drained::Not(Attempt::Draining(waits_for))
    })
}

fn record_override(host: &impl Host, state: &mut State, config: &str, sentence: String) {
    let record = Record {
        reason: Some(sentence),
        ..Record::new(RecordKind::Override, config, host.now().wall)
    };
    host.tell(Event::Recorded(&record));
    history::append(&mut state.history, record, host.settings().history_limit);
}

/// Puts the revision and the journal on disk, and then makes the change.
pub async fn apply<H: Host>(
    host: &mut H,
    state: &mut State,
    mut journal: Journal,
    change: &H::Planned,
) -> Result<Run, Fault> {
    let earlier = state.clone();
    let opened = host
        .store_revision(change, state, &mut journal)
        .and_then(|()| {
            let journal = state.open(journal);
            host.save(state).map(|()| journal)
        });
    match opened {
        Ok(journal) => {
            let first = machine::work(&journal);
            run(host, state, journal, first).await
        }
        Err(fault) => {
            *state = earlier;
            Err(if host.withdraw_journal(state) {
                fault
            } else {
                fault.midway()
            })
        }
    }
}

/// Carries on with a change that a crash, a reboot or a fault interrupted, if there is one.
pub async fn resume(host: &mut impl Host, state: &mut State) -> Result<Option<Run>, Fault> {
    let Some(journal) = state.journal().cloned() else {
        if let Err(fault) = marks::check_disk(host, state) {
            host.tell(Event::Trouble(&fault.to_string()));
        }
        return Ok(None);
    };
    host.tell(Event::Doing(&format!(
        "carrying on with revision {}",
        state.last_revision
    )));
    run(host, state, journal, Effect::Inspect).await.map(Some)
}

async fn run(
    host: &mut impl Host,
    state: &mut State,
    mut journal: Journal,
    mut effect: Effect,
) -> Result<Run, Fault> {
    let mut last_fault = None;
    loop {
        let seen = match &effect {
            Effect::Close => return close(host, state, journal).map_err(Fault::midway),
            Effect::Suspend(Suspension::Rebooting) => return Ok(Run::Rebooting),
            Effect::Suspend(Suspension::EarlyBoot) => return Ok(Run::LeftToTheDaemon),
            Effect::Suspend(Suspension::Fault) => {
                return last_fault
                    .map(Fault::midway)
                    .map_or(Ok(Run::LeftToTheDaemon), Err);
            }
            Effect::Save => {
                state.activity = Activity::Applying(Box::new(journal.clone()));
                host.save(state)
                    .map_or_else(Observation::NotSaved, |()| Observation::Saved)
            }
            other => observe(host, other, &journal).await,
        };
        if let Observation::NotSaved(fault) | Observation::HostFailed(fault) = &seen {
            host.tell(Event::Trouble(&fault.to_string()));
            last_fault = Some(fault.clone());
        }
        let was_rollback = journal.is_rollback();
        (journal, effect) =
            machine::step(journal, seen, &host.now(), host.settings().start_timeout);
        if let Some(rollback) = journal.rollback()
            && !was_rollback
        {
            host.tell(Event::Trouble(&format!(
                "{}; rolling back",
                rollback.failure.cause
            )));
        }
    }
}

async fn observe(host: &mut impl Host, effect: &Effect, journal: &Journal) -> Observation {
    let seen = match effect {
        Effect::Verify => verify(host, journal).await,
        _ => host.perform(effect, journal).await,
    };
    let seen = seen.unwrap_or_else(Observation::HostFailed);
    let went_wrong = match &seen {
        Observation::Judged(verdict) => !verdict.failures.is_empty(),
        Observation::ActionFailed(_) | Observation::HostFailed(_) | Observation::Withdrawn => true,
        _ => false,
    };
    if went_wrong && host.is_shutting_down().await {
        Observation::ShuttingDown
    } else {
        seen
    }
}

async fn verify(host: &mut impl Host, journal: &Journal) -> Result<Observation, Fault> {
    if !host.has_services() {
        return Ok(Observation::TooEarly);
    }
    let trigger = match machine::failure_to_cure(journal) {
        Some(failure) => Trigger::Rollback {
            cause: failure.sign.clone(),
        },
        None => Trigger::Change,
    };
    let terms = Terms {
        trigger,
        since: journal.mark.micros,
        after_boot: journal.rebooted,
        suspect: journal.suspect.clone(),
    };
    gate::run(host, &journal.baseline, &terms)
        .await
        .map(Observation::Judged)
}

fn close(host: &mut impl Host, state: &mut State, journal: Journal) -> Result<Run, Fault> {
    let record = state.close(journal, host.settings(), &host.now());
    host.save(state)?;
    host.tell(Event::Recorded(&record));
    Ok(Run::Closed(Box::new(record)))
}

/// Takes mcfgd's cordon and annotations off the Node, if they are no longer needed.
pub(crate) async fn release_node(host: &mut impl Host, state: &mut State) {
    let tidied = async {
        marks::check_node(host, state).await?;
        marks::remove(host, state).await
    };
    if let Err(error) = tidied.await {
        let what = if state.may_uncordon() {
            "the node is still cordoned"
        } else {
            "the Node may still have a cordon or an annotation of mcfgd's"
        };
        return host.tell(Event::Note(&format!(
            "{what}: {error}; the next reconcile tries again"
        )));
    }
    if !state.may_uncordon() {
        return;
    }
    match host.uncordon().await {
        Ok(()) => state.activity = Activity::Idle,
        Err(error) => host.tell(Event::Note(&format!(
            "the node is still cordoned: {error}; the next reconcile tries again"
        ))),
    }
}
