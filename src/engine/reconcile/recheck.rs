//! Looks again at what a change left unverified or unhealthy, and forgets what has been settled since.

use std::time::{Duration, Instant};

use mcfgd_core::stored::{State, Subject};
use mcfgd_host::systemd::RunState;

use super::{
    fault::Fault,
    probes::{self, health_check, trial_pod},
    session::Session,
    soak,
};
use crate::reconcile::state::Transitions;

/// The least pause between two retests.
const RETEST_PAUSE: Duration = Duration::from_secs(10);

/// Only looks, so `status` may do this too.
pub async fn recheck(session: &Session<'_>, state: &mut State) -> Result<(), Fault> {
    state.forget_moot(&session.ledger, &session.node.settings);
    if !session.node.root.is_live() {
        return Ok(());
    }
    let has_booted = state.unverified_in != Some(session.now().moment.boot);
    let mut remaining = Vec::new();
    for unverified in &state.unverified {
        if !is_settled(session, &unverified.subject, has_booted).await? {
            remaining.push(unverified.clone());
        }
    }
    state.unverified = remaining;
    if let Some(unhealthy) = &state.unhealthy
        && probes::is_passive(&unhealthy.baseline)
        && probes::passes_now(session.node, &unhealthy.baseline).await?
    {
        state.unhealthy = None;
    }
    Ok(())
}

/// Starts the trial pods and runs the health checks that could settle the rest. Call it with the lock held.
pub async fn retest(session: &Session<'_>, state: &mut State) -> Result<(), Fault> {
    let node = session.node;
    let began = Instant::now();
    let has_nothing = state.unverified.is_empty() && state.unhealthy.is_none();
    if has_nothing
        || !node.root.is_live()
        || node.next_retest.get().is_some_and(|next| began < next)
    {
        return Ok(());
    }
    let mut remaining = Vec::new();
    for unverified in &state.unverified {
        let passes = match &unverified.subject {
            Subject::TrialPod => trial_pod::try_out(node).await.is_ok(),
            Subject::HealthCheck(name) => {
                match session.ledger.rendering.policies.health_checks.get(name) {
                    Some(check) => health_check::run(node, check).await.is_ok(),
                    None => true,
                }
            }
            Subject::Soak => soak::run_gate(session, state).await?.is_none(),
            _ => false,
        };
        if !passes {
            remaining.push(unverified.clone());
        }
    }
    state.unverified = remaining;
    if let Some(unhealthy) = &state.unhealthy
        && probes::passes_now(node, &unhealthy.baseline).await?
    {
        state.unhealthy = None;
    }
    // A test that keeps failing slowly must leave the lock free most of the time.
    node.next_retest
        .set(Some(Instant::now() + RETEST_PAUSE.max(began.elapsed() * 4)));
    Ok(())
}

async fn is_settled(
    session: &Session<'_>,
    subject: &Subject,
    has_booted: bool,
) -> Result<bool, Fault> {
    if *subject == Subject::Node {
        return Ok(probes::is_node_ready(session.node).await.unwrap_or(false));
    }
    let Some(name) = subject.unit() else {
        return Ok(false);
    };
    let unit = session.node.systemd.unit(name).await?;
    // A unit that a whole boot has not started is not meant to run here.
    if unit.is_gone() || (has_booted && unit.state == RunState::Stopped) {
        return Ok(true);
    }
    // systemd forgets an inactive oneshot, and then it looks the same whether it ran or was skipped.
    let is_known_to_have_run = unit.facts.started > 0;
    let needs_proof = matches!(subject, Subject::SkippedUnit(_));
    Ok(probes::is_up(&unit, &session.node.settings) && (is_known_to_have_run || !needs_proof))
}
