//! The health gate of kubelet files that were written with no restart. It runs at the kubelet's next start.

use mcfgd_analysis::plan::{Mode, Repair};
use mcfgd_core::{
    base::Diagnostics,
    model::{Healthz, Rendering},
    render,
    stored::{
        Baseline, Blame, Deferred, Failure, Health, Intent, RecordKind, RolledBack, State,
        Unhealthy,
    },
    unit,
};
use mcfgd_host::{clock, logs, systemd::RunState};

use super::{
    change::{self, PlannedChange},
    desired::Desired,
    driver::{self, Run},
    fault::Fault,
    node::Event,
    planner,
    probes::{self, Occasion, Terms, Verdict},
    report::{Outcome, Report},
    session::Session,
};
use crate::reconcile::state::Transitions;

/// A report only if the files had to be taken back.
pub async fn verify(session: &mut Session<'_>, state: &mut State) -> Result<Option<Report>, Fault> {
    let node = session.node;
    let Some(mut deferred) = state.deferred.clone() else {
        return Ok(None);
    };
    if !node.root.is_live() {
        return Ok(None);
    }
    let name = deferred.baseline.kubelet_unit().to_owned();
    let unit = node.systemd.unit(&name).await?;
    if unit.invocation == deferred.invocation || unit.state == RunState::Stopped {
        return Ok(None);
    }
    // A check may have been edited or deleted since the files were written.
    let declared = &session.ledger.rendering.policies.health_checks;
    deferred
        .baseline
        .health_checks
        .retain(|known| declared.get(&known.name) == Some(&known.check));
    let terms = Terms {
        occasion: Occasion::NextStart,
        since: 0,
        after_boot: deferred.boot != session.now().moment.boot,
    };
    let failure = match probes::verify(node, &deferred.baseline, terms).await? {
        Verdict::Passed(unverified) => {
            state.note_unverified(unverified, &session.now().moment);
            return pass(session, state, deferred).await.map(|()| None);
        }
        Verdict::Failed(failure) => failure,
    };
    // If someone has stopped it again, or the machine is going down, the next start will tell.
    let is_stopped = node.systemd.unit(&name).await?.state == RunState::Stopped;
    if is_stopped || node.systemd.is_shutting_down().await? {
        return Ok(None);
    }
    let failed_at = session.now().wall;
    let since = failed_at - clock::since(unit.facts.started) - node.settings.start_timeout;
    let mut report = take_back(session, state, deferred, failure).await?;
    // The log is fetched last, so that a journal that hangs does not delay the restoring.
    if let Some(record) = &mut report.record {
        let restarted = node.systemd.unit(&name).await?;
        let query = logs::Query {
            unit: &name,
            period: since..failed_at,
            later_invocation: Some(&restarted.invocation),
        };
        record.log = logs::last_lines(&query).await;
        if let Some(stored) = state.history.last_mut() {
            stored.log.clone_from(&record.log);
        }
    }
    Ok(Some(report))
}

async fn pass(
    session: &mut Session<'_>,
    state: &mut State,
    deferred: Deferred,
) -> Result<(), Fault> {
    let kubelet = session
        .node
        .systemd
        .unit(deferred.baseline.kubelet_unit())
        .await?;
    // A restart with no daemon-reload has not tried a drop-in.
    let is_untried = |path| {
        let exists = session.ledger.rendering.entries.contains_key(path);
        unit::looks_like_drop_in(path) && kubelet.facts.has_not_loaded(path, exists)
    };
    let still_waits = deferred.undo.keys().any(is_untried);
    state.deferred = still_waits.then(|| Deferred {
        invocation: kubelet.invocation,
        boot: session.now().moment.boot,
        ..deferred
    });
    session.save(state)
}

async fn take_back(
    session: &mut Session<'_>,
    state: &mut State,
    deferred: Deferred,
    failure: Failure,
) -> Result<Report, Fault> {
    let cause = format!(
        "at its next start after a change with no restart, {}",
        failure.cause
    );
    session
        .node
        .tell(Event::Trouble(&format!("{cause}; taking the change back")));
    let rendering = as_last_run(&session.ledger.rendering, &deferred);
    let mut found = Diagnostics::default();
    let Some(plan) = planner::plan(
        session,
        state,
        &rendering,
        Mode::Undo,
        Repair::default(),
        &mut found,
    )
    .await?
    else {
        let cause = format!("{cause}; it cannot be taken back: {}", found.summary());
        state.deferred = None;
        state.unhealthy = Some(Unhealthy {
            cause,
            unit: failure.unit,
            baseline: deferred.baseline,
        });
        return Ok(Report {
            diagnostics: found,
            ..Report::new(Outcome::Failed)
        });
    };

    let desired = Desired::own(state, None, Intent::default());
    let change = PlannedChange::own(RecordKind::Undo, &plan, &desired, &found);
    let name = deferred.baseline.kubelet_unit().to_owned();
    let mut journal = change::journal(
        &change,
        undo_baseline(deferred.baseline),
        None,
        &session.now(),
    );
    journal.record.reason = Some(cause.clone());
    journal.on_commit.rolled_back = Some(RolledBack {
        config: session.ledger.rendering.name.clone(),
        cause,
        blame: Blame::Change,
        attempts: 1,
        retry_at: None,
    });
    state.deferred = None;
    state.rollbacks += 1;
    let Run::Closed(record) = driver::apply(session, state, journal, &change).await? else {
        return Ok(Report::new(Outcome::Rebooting));
    };
    if !record.was_applied() {
        return Ok(Report {
            outcome: Outcome::Failed,
            ..Report::of(*record)
        });
    }
    state
        .unhealthy
        .take_if(|unhealthy| unhealthy.unit.as_deref() == Some(&name));
    Ok(Report {
        outcome: Outcome::RolledBack,
        ..Report::of(*record)
    })
}

/// `applied` with the entries that the kubelet last ran with.
fn as_last_run(applied: &Rendering, deferred: &Deferred) -> Rendering {
    let mut rendering = applied.clone();
    for (path, entry) in &deferred.undo {
        match entry {
            Some(entry) => rendering.entries.insert(path.clone(), entry.clone()),
            None => rendering.entries.remove(path),
        };
    }
    rendering.name = render::name(&rendering);
    rendering
}

/// The undo must bring the kubelet back as it was, which takes no API server.
fn undo_baseline(mut baseline: Baseline) -> Baseline {
    let unit = baseline.kubelet_unit().to_owned();
    baseline.units.insert(unit, Health::Healthy);
    baseline.healthz = Healthz {
        after: baseline.healthz.before,
        ..baseline.healthz
    };
    baseline.node_ready = false;
    baseline.health_checks.clear();
    baseline
}
