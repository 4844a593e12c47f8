//! Looks again at what a change left unverified or unhealthy, and forgets what has been settled since.

use super::{fault::Fault, probes, session::Session};
use crate::{
    host::systemd::RunState,
    store::{State, Subject},
};

pub async fn recheck(session: &Session<'_>, state: &mut State) -> Result<(), Fault> {
    state.forget_unmanaged_units(&session.ledger);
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
        && probes::passes_now(session.node, &unhealthy.baseline).await?
    {
        state.unhealthy = None;
    }
    Ok(())
}

async fn is_settled(
    session: &Session<'_>,
    subject: &Subject,
    has_booted: bool,
) -> Result<bool, Fault> {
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
