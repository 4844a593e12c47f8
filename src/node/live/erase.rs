//! Removes the copies of secrets that mcfgd no longer needs.

use mcfgd_core::{
    base::HostPath,
    stored::{Activity, RecordKind, State},
};
use mcfgd_engine::Fault;
use mcfgd_host::{DiskError, checkers};

use super::session::Session;

/// Leaves only the current files and their originals. No change may be under way.
pub fn history(session: &Session, state: &mut State) -> Result<(), Fault> {
    let store = &session.store;
    if state.last_revision > 0 {
        store.erase_history(state)?;
    }
    let assigned = store.assignment().ok().and_then(|it| it.config());
    if assigned.as_ref() != Some(&session.ledger.rendering.name) {
        store.withhold_assigned_secrets()?;
    }
    if session.node.root.is_live() {
        let folder = HostPath::clean(mcfgd_analysis::settings::RUNTIME);
        checkers::forget().map_err(DiskError::of("clear", &folder))?;
    }
    Ok(())
}

/// A reset takes the values of Secrets with it. It may end in another process than the one that `asked` for it, as
/// after a reboot.
pub fn after_reset(session: &mut Session, state: &mut State, asked: bool) -> Result<(), Fault> {
    if !state.paused {
        return Ok(());
    }
    session.store.withhold_assigned_secrets()?;
    let last = state.history.iter().rfind(|record| record.is_change());
    let was_last = last.is_some_and(|it| it.kind == RecordKind::Reset && it.was_applied());
    let is_done = state.activity == Activity::Idle && session.ledger.rendering.entries.is_empty();
    if (asked || was_last) && is_done && session.store.has_secrets(state) {
        session.save(state)?;
        history(session, state)?;
    }
    Ok(())
}
