//! Brings the node to what is asked of it. Commands, the daemon and the cluster's agent all call [`reconcile`].
//!
//! The decisions are pure: `admit` says whether a change may start, `machine` gives its next step, `state` has the
//! transitions, and `status` says how the node stands. `driver` carries the decisions out, on the node through
//! `live`, `effects` and `probes`, and in tests on the `simulation`.

mod admit;
mod boot;
mod change;
mod deferred;
mod desired;
mod driver;
mod effects;
mod fault;
mod folder;
mod kernel;
mod kernel_steps;
mod live;
mod machine;
mod marks;
mod node;
mod planner;
mod probes;
mod reading;
mod reboot;
mod recheck;
mod report;
mod request;
mod rescue;
mod session;
#[cfg(test)]
mod simulation;
mod soak;
mod state;
mod status;
mod without_effect;
mod workload;

pub use self::{
    boot::boot,
    fault::Fault,
    node::{Event, LocalNode},
    reading::{Preview, overview, preview, status},
    report::{Outcome, Report},
    request::{Edit, Goal, Request},
    rescue::rescue,
    status::{FileState, Status},
};
use mcfgd_core::{
    base::Diagnostic,
    stored::{Activity, Assignment, Record, State},
};
use mcfgd_host::Caller;

use self::{
    change::PlannedChange,
    driver::{Attempt, Run},
    planner::Planned,
    session::Session,
};
use crate::{reconcile::state::Transitions, store::Store};

/// The files may change while a plan waits for its units to settle. Then it is made again, this often.
const ATTEMPTS: usize = 3;

/// Finishes what was interrupted, then makes one attempt at the goal. While a drain waits it returns, so that
/// the lock is free; call it again.
pub async fn reconcile(node: &LocalNode, request: &Request<'_>) -> Result<Report, Fault> {
    let (mut session, mut state) = Session::lock(node, request.caller).await?;
    let is_plain_apply = request.caller == Caller::Command && request.goal.follows_source();
    let mut report = match catch_up(&mut session, &mut state).await? {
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
        _ => pursue(&mut session, &mut state, request).await?,
    };
    if report.outcome != Outcome::Rebooting {
        // The kubelet may just have been restarted onto files that were written earlier with no policy.
        if let Some(undone) = deferred::verify(&mut session, &mut state).await? {
            report = Report {
                plan: report.plan,
                ..undone
            };
        }
        if report.record.is_none() {
            recheck::retest(&session, &mut state).await?;
        }
        driver::release_node(&mut session, &mut state).await;
        soak::judge(&session, &mut state).await?;
    }
    state.forget_moot(&session.ledger, &node.settings);
    if let (Outcome::Unchanged, Some(unhealthy)) = (report.outcome, &state.unhealthy) {
        report.outcome = Outcome::Failed;
        report.diagnostics.push(Diagnostic::error(&unhealthy.cause));
    }
    report.notes.extend(session.notes.take());
    report.verification = state.verification();
    report.last_revision = state.last_revision;
    session.end(&state);
    Ok(report)
}

/// Deals with what has happened since the last reconcile. Returns a report if that changed the node.
async fn catch_up(session: &mut Session<'_>, state: &mut State) -> Result<Option<Report>, Fault> {
    if let Some(journal) = state.journal() {
        session.load_revision(journal)?;
    }
    let resumed = driver::resume(session, state).await?.map(report_of);
    if state.journal().is_some() {
        return Ok(resumed);
    }
    let undone = deferred::verify(session, state).await?;
    recheck::recheck(session, state).await?;
    Ok(undone.or(resumed))
}

fn report_of(run: Run) -> Report {
    match run {
        Run::Closed(record) => Report::of(*record),
        Run::Rebooting | Run::LeftToTheDaemon => Report::new(Outcome::Rebooting),
    }
}

async fn pursue(
    session: &mut Session<'_>,
    state: &mut State,
    request: &Request<'_>,
) -> Result<Report, Fault> {
    if let (Goal::Follow { after }, None) = (&request.goal, state.drain()) {
        return Ok(end_of_drain(state, *after));
    }
    let report = attempt(session, state, request).await?;
    // While the daemon cannot have the desired configuration, it keeps up the last good one.
    let is_stalled = matches!(
        report.outcome,
        Outcome::Refused | Outcome::Waiting | Outcome::RolledBack | Outcome::Draining
    );
    if is_stalled && request.caller == Caller::Daemon && !matches!(request.goal, Goal::Repair) {
        attempt(
            session,
            state,
            &Request {
                goal: Goal::Repair,
                ..*request
            },
        )
        .await?;
    }
    Ok(report)
}

/// How a drain ended that another process saw through.
fn end_of_drain(state: &State, after: u64) -> Report {
    let is_its_change = |record: &&Record| record.number() > Some(after) && record.disruptive;
    match state.history.iter().find(is_its_change) {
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
    session: &mut Session<'_>,
    state: &mut State,
    request: &Request<'_>,
) -> Result<Report, Fault> {
    for _ in 0..ATTEMPTS {
        let planned = planner::plan_request(session, state, request).await?;
        if let Some(report) = carry_out(session, state, request, planned).await? {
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
async fn carry_out(
    session: &mut Session<'_>,
    state: &mut State,
    request: &Request<'_>,
    planned: Planned,
) -> Result<Option<Report>, Fault> {
    let Planned {
        desired,
        plan,
        mut found,
    } = planned;
    let is_following = matches!(request.goal, Goal::Follow { .. });
    let Some(plan) = plan else {
        // An error only suspends a drain: it may be corrected, and the drain keeps the request and its clocks.
        if request.goal.follows_source() && !found.has_errors() {
            state.call_off_drain();
        }
        return Ok(Some(if is_following {
            Report::waiting(
                Outcome::Draining,
                found.errors().map(ToString::to_string).collect(),
            )
        } else if found.has_errors() {
            Report::refused(found)
        } else {
            Report {
                diagnostics: found,
                ..Report::new(Outcome::Waiting)
            }
        }));
    };
    state.drifted = plan
        .drift
        .iter()
        .filter_map(|drift| Some((drift.path.clone(), drift.found.clone()?)))
        .collect();
    if request.goal.follows_source() {
        state
            .rolled_back
            .take_if(|rolled_back| Some(&rolled_back.config) != desired.input.as_ref());
    }
    let mut steps: Vec<_> = plan.steps().cloned().collect();
    match folder::steps(&session.node.root, &desired.intent.edits, &steps) {
        Ok(edits) => steps.extend(edits),
        Err(refusal) => {
            session.check_reads()?;
            found.push(refusal);
            return Ok(Some(Report::refused(found)));
        }
    }
    let change = PlannedChange {
        kind: change::kind(&plan, &desired, &session.ledger, state),
        plan: &plan,
        desired: &desired,
        found: &found,
        steps,
        is_input_settled: request.is_input_settled,
    };
    let proposal = live::proposal(session, state, &change, request);
    let report = match driver::start(session, state, &proposal, &change).await? {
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
        Attempt::Ran(run) => report_of(run),
    };
    Ok(Some(Report {
        plan: Some(plan),
        skipped: desired.skipped,
        diagnostics: found,
        ..report
    }))
}

/// Changes the state under the lock, and nothing else.
async fn amend<T>(node: &LocalNode, change: impl FnOnce(&mut State) -> T) -> Result<T, Fault> {
    let (mut session, mut state) = Session::lock(node, Caller::Command).await?;
    let result = change(&mut state);
    session.save(&state)?;
    session.migrate(&state);
    Ok(result)
}

/// Suspends all changes but automatic rollbacks. Returns whether they were suspended already.
pub async fn pause(node: &LocalNode) -> Result<bool, Fault> {
    amend(node, |state| std::mem::replace(&mut state.paused, true)).await
}

/// Ends a pause, a rollback's hold and the wait for a person. Returns whether there was any.
pub async fn resume(node: &LocalNode) -> Result<bool, Fault> {
    amend(node, State::resume).await
}

/// Removes every earlier revision, and the contents that only they hold. Returns false, and does nothing, while a
/// change is under way.
pub async fn erase_history(node: &LocalNode) -> Result<bool, Fault> {
    let (session, mut state) = Session::lock(node, Caller::Command).await?;
    let is_idle = state.activity == Activity::Idle;
    if is_idle && state.last_revision > 0 {
        session.store.erase_history(&mut state)?;
    }
    Ok(is_idle)
}

/// Keeps what the cluster asks for, so that it outlasts an outage and every command sees it.
pub async fn assign(node: &LocalNode, change: impl FnOnce(&mut Assignment)) -> Result<(), Fault> {
    let store = Store::open(&node.root)?;
    let _lock = store.lock(Caller::Daemon, || {}).await?;
    // State of a newer format must stop this write too.
    store.state()?;
    // One that is damaged is simply replaced.
    let before = store.assignment().ok();
    let mut assignment = before.clone().unwrap_or_default();
    change(&mut assignment);
    if before.as_ref() != Some(&assignment) {
        store.save_assignment(&assignment)?;
    }
    Ok(())
}

/// Keeps the fault that stopped the daemon where `status` finds it, until a reconcile gets to its end.
pub fn note_fault(node: &LocalNode, fault: &Fault) -> Result<(), Fault> {
    Ok(Store::open(&node.root)?
        .fallback
        .save_fault(&fault.to_string())?)
}
