//! Brings the node to what is asked of it. Commands, the daemon and the simulation all call [`reconcile`].

use mcfgd_core::{
    base::Diagnostic,
    stored::{Record, RecordKind, State},
};
use mcfgd_host::Caller;

use crate::{
    driver::{self, Attempt, Run},
    fault::Fault,
    host::{Event, Host, Planning},
    later::{self, Depth},
    report::{Outcome, Report},
    request::{Goal, Request},
    state::{MOST_DISTURBING_ATTEMPTS, Transitions},
};

/// The files may change while a plan waits for its units to settle. Then it is made again, this often.
const PLANS: usize = 3;

/// Finishes what was interrupted, then makes one attempt at the goal. While a drain waits it returns, so that
/// the lock is free; call it again. The caller saves the state afterwards.
pub async fn reconcile(
    host: &mut impl Host,
    state: &mut State,
    request: &Request<'_>,
) -> Result<Report, Fault> {
    let is_plain_apply = request.caller == Caller::Command && request.goal.follows_source();
    let mut report = match catch_up(host, state).await? {
        Some(earlier) if earlier.outcome == Outcome::Rebooting => {
            if request.caller == Caller::Daemon || is_plain_apply {
                return Ok(earlier);
            }
            return Ok(Report::refused(
                Diagnostic::error("the node is rebooting").help("try again when it is back"),
            ));
        }
        // A rollback is the answer to a plain `apply`, which would otherwise try the same thing again at once.
        Some(earlier) if is_plain_apply && earlier.outcome != Outcome::Applied => earlier,
        _ => pursue(host, state, request).await?,
    };
    if report.outcome != Outcome::Rebooting {
        // A unit may just have been restarted onto files that were written earlier with no policy.
        if let Some(undone) = later::check_next_start(host, state).await? {
            report = Report {
                plan: report.plan,
                ..undone
            };
        }
    }
    if report.outcome != Outcome::Rebooting {
        let may_retest = report.record.is_none() && host.may_retest();
        later::recheck(
            host,
            state,
            if may_retest {
                Depth::Full
            } else {
                Depth::Passive
            },
        )
        .await?;
        driver::release_node(host, state).await;
        later::check_soak(host, state).await?;
    }
    if let (Outcome::Unchanged, Some(broken)) = (report.outcome, state.proof.broken()) {
        report.outcome = Outcome::Failed;
        report.diagnostics.push(Diagnostic::error(&broken.cause));
    }
    report.verification = state.verification();
    report.last_revision = state.last_revision;
    Ok(report)
}

/// Carries on with a change that a crash, a reboot or a fault interrupted, if there is one.
pub async fn finish(host: &mut impl Host, state: &mut State) -> Result<Option<Report>, Fault> {
    if let Some(journal) = state.journal() {
        host.load_revision(journal)?;
    }
    let run = driver::resume(host, state).await?;
    Ok(run.map(|run| report_of(run, state)))
}

/// Deals with what has happened since the last reconcile. Returns a report if that changed the node.
async fn catch_up(host: &mut impl Host, state: &mut State) -> Result<Option<Report>, Fault> {
    let resumed = finish(host, state).await?;
    if state.journal().is_some() {
        return Ok(resumed);
    }
    let undone = later::check_next_start(host, state).await?;
    later::recheck(host, state, Depth::Passive).await?;
    Ok(undone.or(resumed))
}

fn report_of(run: Run, state: &State) -> Report {
    match run {
        Run::Closed(record) if record.kind == RecordKind::Undo => Report::of_undo(*record, state),
        Run::Closed(record) => Report::of(*record),
        Run::Rebooting | Run::LeftToTheDaemon => Report::new(Outcome::Rebooting),
    }
}

async fn pursue(
    host: &mut impl Host,
    state: &mut State,
    request: &Request<'_>,
) -> Result<Report, Fault> {
    if let (Goal::Follow { after }, None) = (&request.goal, state.drain()) {
        return Ok(end_of_drain(state, *after));
    }
    // The drain takes the request's edits with it when it ends, and a second attempt needs them.
    let drain = state.drain().cloned();
    let mut report = attempt(host, state, request).await?;
    for _ in 1..MOST_DISTURBING_ATTEMPTS {
        if report.outcome != Outcome::RolledBack
            || report
                .record
                .as_ref()
                .is_none_or(|record| record.suspect.is_none())
        {
            break;
        }
        host.tell(Event::Doing(
            "that may have been chance, so trying once more",
        ));
        state.take_up_drain(drain.clone());
        report = attempt(host, state, request).await?;
    }
    // While the daemon cannot have the desired configuration, it keeps up the last good one.
    let is_stalled = matches!(
        report.outcome,
        Outcome::Refused | Outcome::Waiting | Outcome::RolledBack | Outcome::Draining
    );
    if is_stalled && request.caller == Caller::Daemon && !matches!(request.goal, Goal::Repair) {
        let repair = Request {
            goal: Goal::Repair,
            ..*request
        };
        attempt(host, state, &repair).await?;
    }
    Ok(report)
}

/// How a drain ended that another process saw through.
fn end_of_drain(state: &State, after: u64) -> Report {
    let is_its_change = |record: &&Record| record.number() > Some(after) && record.disruptive;
    match state.history.iter().rfind(is_its_change) {
        Some(record) => Report::of(record.clone()),
        None => Report::refused(
            Diagnostic::error(
                "the drain was called off, as the desired state changed or its window closed",
            )
            .help("see `mcfgd status`"),
        ),
    }
}

async fn attempt(
    host: &mut impl Host,
    state: &mut State,
    request: &Request<'_>,
) -> Result<Report, Fault> {
    for _ in 0..PLANS {
        if let Some(report) = plan_and_start(host, state, request).await? {
            return Ok(report);
        }
    }
    let restless =
        Diagnostic::error("something else keeps changing the files that this change would replace");
    Ok(Report::refused(
        restless.help("find what writes them, and try again"),
    ))
}

/// `None` if the plan has gone stale.
async fn plan_and_start<H: Host>(
    host: &mut H,
    state: &mut State,
    request: &Request<'_>,
) -> Result<Option<Report>, Fault> {
    let is_following = matches!(request.goal, Goal::Follow { .. });
    let (change, proposal, input) = match host.plan(state, request).await? {
        Planning::Change {
            change,
            proposal,
            input,
        } => (change, proposal, input),
        // An error only suspends a drain: it may be corrected, and the drain keeps the request and its clocks.
        Planning::Nothing(found) if found.has_errors() && is_following => {
            let errors = found.errors().map(ToString::to_string).collect();
            return Ok(Some(Report::waiting(Outcome::Draining, errors)));
        }
        Planning::Nothing(found) if found.has_errors() => return Ok(Some(Report::refused(found))),
        Planning::Nothing(found) => {
            if request.goal.follows_source() {
                state.call_off_drain();
            }
            let outcome = if is_following {
                Outcome::Draining
            } else {
                Outcome::Waiting
            };
            return Ok(Some(Report {
                diagnostics: found,
                ..Report::new(outcome)
            }));
        }
    };
    if request.goal.follows_source() {
        state
            .rolled_back
            .take_if(|rolled_back| Some(&rolled_back.config) != input.as_ref());
    }
    let report = match driver::start(host, state, &proposal, &change, request).await? {
        Attempt::Stale => return Ok(None),
        Attempt::Refused(refusal) => return Ok(Some(Report::refused(refusal))),
        Attempt::Waiting(why) => {
            let outcome = if is_following {
                Outcome::Draining
            } else {
                Outcome::Waiting
            };
            return Ok(Some(Report::waiting(outcome, vec![why.to_string()])));
        }
        Attempt::Superseded => Report::new(Outcome::Superseded),
        Attempt::Draining(waits_for) => Report::waiting(Outcome::Draining, waits_for),
        Attempt::Unchanged => Report::new(Outcome::Unchanged),
        Attempt::Ran(run) => report_of(run, state),
    };
    Ok(Some(H::describe(change, report)))
}
