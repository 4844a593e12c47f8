//! The step before containerd and the kubelet start: it makes the files whole, and leaves the rest to the daemon.

use std::collections::BTreeSet;

use mcfgd_analysis::plan::{Mode, Repair};
use mcfgd_core::{
    base::{Diagnostics, HostPath, text},
    stored::{Baseline, Item, RecordKind, State, Step},
    unit,
};
use mcfgd_engine::{Event, Fault, driver};
use mcfgd_host::Caller;

use super::{
    change::{self, PlannedChange},
    desired::{self, Desired},
    first_boot,
    node::LocalNode,
    planner,
    session::Session,
};

/// Returns what it found wrong but could not put right.
pub async fn boot(node: &LocalNode) -> Result<Diagnostics, Fault> {
    let (mut session, mut state) = Session::lock(node, Caller::Command).await?;
    session.is_early_boot = true;
    let mut found = Diagnostics::default();
    let is_first = state.journal().is_none() && first_boot::is_due(&session, &state);
    let written = match state.journal() {
        Some(_) => finish_writing(&mut session, &mut state, &mut found).await?,
        None if is_first => first_boot::write(&mut session, &mut state, &mut found).await?,
        None => restore_current(&mut session, &mut state, &mut found).await?,
    };
    if !written.is_empty() {
        let verb = if is_first { "wrote" } else { "recovered" };
        node.tell(Event::Doing(&format!("{verb} {}", text::list(&written))));
    }
    if node.root.is_live() && !is_first && written.iter().any(unit::looks_like_drop_in) {
        node.tell(Event::Doing(
            "reloading systemd, which has not seen the restored drop-ins",
        ));
        node.systemd.daemon_reload().await?;
    }
    session.end(&state);
    Ok(found)
}

/// Restores the current revision's files. Returns the paths written.
async fn restore_current(
    session: &mut Session<'_>,
    state: &mut State,
    found: &mut Diagnostics,
) -> Result<Vec<HostPath>, Fault> {
    let node = session.node;
    let boot = Some(session.now().moment.boot);
    if state.current.is_none() || (state.boot == boot && node.root.is_live()) {
        return Ok(Vec::new());
    }
    let was_whole = node.settings.repairs_drift && !state.paused;
    let repair = Repair {
        drift: was_whole,
        except: state.kept_edits.clone(),
    };
    let mode = Mode::Boot { was_whole };
    let Some(plan) = planner::plan(
        session,
        state,
        &session.ledger.rendering,
        mode,
        repair,
        found,
    )
    .await?
    else {
        return Ok(Vec::new());
    };
    found.extend(plan.standing.clone());
    state.boot = boot;
    if !plan.does_something() && change::is_recorded(&plan, &session.ledger, state, &node.settings)
    {
        return Ok(Vec::new());
    }
    let desired = Desired::own(state, None, desired::standing_intent(state));
    let change = PlannedChange::new(RecordKind::Boot, plan, desired, found.clone());
    let mut journal = change::journal(&change, Baseline::default(), &session.now());
    journal.on_commit.awaited = state.proof.awaited().cloned();
    driver::apply(session, state, journal, &change).await?;
    Ok(change.steps.into_iter().map(|step| step.path).collect())
}

/// Finishes writing an interrupted change, in whichever direction it has. Returns the paths written.
async fn finish_writing(
    session: &mut Session<'_>,
    state: &mut State,
    found: &mut Diagnostics,
) -> Result<Vec<HostPath>, Fault> {
    let Some(journal) = state.journal() else {
        return Ok(Vec::new());
    };
    let has_booted = journal.mark.boot != session.now().moment.boot;
    session.load_revision(journal)?;
    let steps = session
        .revision
        .iter()
        .flat_map(|revision| &revision.content.steps);
    let paths: BTreeSet<_> = steps.map(|step| step.path.clone()).collect();

    let mut written = Vec::new();
    if has_booted {
        written = restore_beside(session, state, &paths, found).await?;
    }
    let root = &session.node.root;
    let fingerprint = |path| {
        root.item(path)
            .ok()
            .flatten()
            .map(|item| item.fingerprint())
    };
    let before = Vec::from_iter(paths.iter().map(fingerprint));
    driver::resume(session, state).await?;
    let changed = paths
        .iter()
        .zip(before)
        .filter(|(path, before)| fingerprint(path) != *before);
    written.extend(changed.map(|(path, _)| path.clone()));
    Ok(written)
}

/// Restores the managed files outside the interrupted change, which may have gone with the boot.
///
/// Only a path that is back to its original is written: that loses nothing, and so needs no undo record.
async fn restore_beside(
    session: &Session<'_>,
    state: &State,
    in_change: &BTreeSet<HostPath>,
    found: &mut Diagnostics,
) -> Result<Vec<HostPath>, Fault> {
    let mode = Mode::Boot { was_whole: false };
    let plan = planner::plan(
        session,
        state,
        &session.ledger.rendering,
        mode,
        Repair {
            drift: false,
            except: state.kept_edits.clone(),
        },
        found,
    )
    .await?;
    let is_lost = |step: &&Step| {
        let original = session
            .ledger
            .owned
            .get(&step.path)
            .and_then(|owned| owned.original.as_ref());
        step.after.is_some()
            && Item::alike(step.before.as_ref(), original)
            && !in_change.contains(&step.path)
    };
    let lost: Vec<_> = plan
        .iter()
        .flat_map(|plan| plan.steps())
        .filter(is_lost)
        .collect();
    let targets: Vec<_> = lost
        .iter()
        .map(|step| (&step.path, step.after.as_ref()))
        .collect();
    mcfgd_host::reconverge(&session.node.root, &targets)?;
    Ok(lost.iter().map(|step| step.path.clone()).collect())
}
