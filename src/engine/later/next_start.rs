//! The gate of files that were written with no restart. It runs when a unit that reads them next starts.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{Diagnostics, HostPath, text},
    model::Healthz,
    render,
    stored::{Awaited, Baseline, Blame, Failure, Health, Ledger, Sign, Start, State},
};

use super::with_declared_checks;
use crate::{
    driver::{self, Run},
    fault::Fault,
    gate::{self, Terms, Trigger, Verdict},
    host::{Event, Host, NextStart, Undoing},
    report::{Outcome, Report},
};

/// A unit that has started with some of its files.
struct Started {
    start: Start,
    loaded: BTreeSet<HostPath>,
}

type Readers = BTreeMap<String, Started>;

/// A report only if files had to be taken back.
pub async fn check_next_start(
    host: &mut impl Host,
    state: &mut State,
) -> Result<Option<Report>, Fault> {
    let started = started_readers(host, state).await?;
    let (Some(awaited), Some(first)) = (
        state.proof.awaited(),
        started.values().filter_map(|it| it.start.micros).min(),
    ) else {
        return forestall(host, state).await;
    };
    let awaited = awaited.clone();
    let boot = host.now().moment.boot;
    let terms = Terms {
        after_boot: started
            .keys()
            .any(|unit| awaited.readers[unit].start.boot != boot),
        ..Terms::new(Trigger::NextStart)
    };
    let mut baseline = baseline(&awaited, &started, host.ledger());
    host.recall(&mut baseline, first).await?;
    let mut verdict = gate::run(host, &baseline, &terms).await?;
    // With no second attempt, what may be chance is no ground to take the files back.
    let is_certain = |failure: &&Failure| {
        failure.blame == Blame::Change
            || matches!(failure.sign, Some(Sign::Pull(_) | Sign::Traffic(_)))
    };
    let Some(mut failure) = verdict.failures.iter().find(is_certain).cloned() else {
        pass(state, started, &mut verdict, &boot);
        return host.save(state).map(|()| None);
    };
    // If someone has stopped the unit again, or the machine is going down, the next start will tell.
    let started = started_readers(host, state).await?;
    let was_stopped =
        |unit: &str| awaited.readers.contains_key(unit) && !started.contains_key(unit);
    let failed_unit = failure.sign.as_ref().and_then(Sign::unit);
    if started.is_empty() || failed_unit.is_some_and(was_stopped) || host.is_shutting_down().await {
        return Ok(None);
    }
    failure.cause = format!(
        "at its next start after a change with no restart, {}",
        failure.cause
    );
    let awaited = state.proof.awaited().cloned().unwrap_or_default();
    let undoing = undoing(&awaited, &started, baseline, &failure, host.ledger());
    let report = take_back(host, state, &started, &undoing, failure).await?;
    Ok(Some(report))
}

/// Pods may arrive that fit only until the kubelet loads its files. Those are then taken back, before it rejects any.
async fn forestall(host: &mut impl Host, state: &mut State) -> Result<Option<Report>, Fault> {
    let Some(awaited) = state.proof.awaited().filter(|_| host.has_services()) else {
        return Ok(None);
    };
    let Some((unit, reader)) = awaited.readers.iter().find(|(_, it)| it.leaves_less_room) else {
        return Ok(None);
    };
    let pods = host.crowded_out().await;
    if pods.is_empty() {
        return Ok(None);
    }
    let cause = format!(
        "the change has no restart, and more pods have arrived since, so at its next start the kubelet would reject {}",
        text::list(pods)
    );
    let failure = Failure::of(Sign::RunningPods, cause);
    let unstarted = Started {
        start: reader.start.clone(),
        loaded: reader.paths.clone(),
    };
    let readers = Readers::from([(unit.clone(), unstarted)]);
    let baseline = Baseline {
        is_quick: true,
        ..baseline(awaited, &Readers::new(), host.ledger())
    };
    let mut undoing = undoing(awaited, &readers, baseline, &failure, host.ledger());
    undoing.units.remove(unit);
    let report = take_back(host, state, &readers, &undoing, failure).await?;
    Ok(Some(report))
}

/// Also forgets the readers that will never start, and the starts that loaded nothing.
async fn started_readers(host: &mut impl Host, state: &mut State) -> Result<Readers, Fault> {
    let mut started = Readers::new();
    let Some(awaited) = state.proof.awaited().filter(|_| host.has_services()) else {
        return Ok(started);
    };
    for (unit, reader) in awaited.readers.clone() {
        match host.next_start(&unit, &reader).await? {
            NextStart::NotYet => {}
            NextStart::Never => state.proof.note_start(&unit, reader.start, &reader.paths),
            NextStart::Started { start, .. }
                if start.boot == reader.start.boot && start.micros <= reader.start.micros =>
            {
                let start = Start {
                    micros: reader.start.micros,
                    ..start
                };
                state.proof.note_start(&unit, start, &BTreeSet::new());
            }
            NextStart::Started { start, loaded } if loaded.is_empty() => {
                state.proof.note_start(&unit, start, &loaded)
            }
            NextStart::Started { start, loaded } => {
                drop(started.insert(unit, Started { start, loaded }))
            }
        }
    }
    Ok(started)
}

fn baseline(awaited: &Awaited, started: &Readers, ledger: &Ledger) -> Baseline {
    let mut baseline = with_declared_checks(awaited.baseline.clone(), ledger);
    let kubelet = baseline.kubelet_unit().to_owned();
    baseline
        .units
        .retain(|unit, health| *unit == kubelet && *health == Health::Healthy);
    for unit in started.keys() {
        let health = match awaited.readers[unit].health {
            Health::Failing => Health::Failing,
            // Whether it would have worked without the files shows when they are taken back.
            Health::Healthy | Health::Stopped => Health::Healthy,
        };
        baseline.units.insert(unit.clone(), health);
    }
    baseline
}

fn pass(state: &mut State, started: Readers, verdict: &mut Verdict, boot: &str) {
    for (unit, Started { start, mut loaded }) in started {
        // A unit that fails as it did before has proven nothing, so its files go on waiting.
        if !verdict.held.contains(&Sign::Unit(unit.clone())) {
            verdict
                .doubts
                .retain(|doubt| doubt.sign.unit() != Some(&unit));
            loaded.clear();
        }
        state.proof.note_start(&unit, start, &loaded);
    }
    state
        .proof
        .learn(verdict.evidence(verdict.all_doubts().collect(), boot));
}

async fn take_back(
    host: &mut impl Host,
    state: &mut State,
    started: &Readers,
    undoing: &Undoing,
    failure: Failure,
) -> Result<Report, Fault> {
    let failed_at = host.now().wall;
    host.tell(Event::Trouble(&format!(
        "{}; taking the change back",
        failure.cause
    )));
    let awaited = state.proof.awaited().cloned().unwrap_or_default();
    let (change, mut journal) = match host.plan_undo(state, undoing).await? {
        Ok(planned) => planned,
        Err(found) => return Ok(give_up(state, started, undoing, failure, found)),
    };
    journal.record.reason = Some(failure.cause.clone());
    journal.record.unit.clone_from(&failure.unit);
    journal.on_commit.awaited = awaited.without(&undoing.paths);
    journal.on_commit.undone = Some((host.ledger().rendering.name.clone(), failure.clone()));
    let Run::Closed(mut record) = driver::apply(host, state, journal, &change).await? else {
        return Ok(Report::new(Outcome::Rebooting));
    };
    // The log is fetched last, so that a journal that hangs does not delay the restoring.
    if let (Some(unit), Some(stored)) = (&failure.unit, state.history.last_mut()) {
        let since = failed_at - host.settings().start_timeout * 2;
        record.log = host.log(unit, since..failed_at).await;
        stored.log.clone_from(&record.log);
    }
    Ok(Report::of_undo(*record, state))
}

/// If one of the readers has itself failed, only its files are taken back. Any other sign may be down to any of them.
fn undoing(
    awaited: &Awaited,
    started: &Readers,
    mut baseline: Baseline,
    failure: &Failure,
    ledger: &Ledger,
) -> Undoing {
    let failed = failure.sign.as_ref().and_then(Sign::unit);
    let is_innocent =
        |unit: &str| failed.is_some_and(|failed| started.contains_key(failed) && failed != unit);
    let suspects = started.iter().filter(|(unit, _)| !is_innocent(unit));
    let paths = BTreeSet::from_iter(suspects.flat_map(|(_, started)| started.loaded.clone()));
    let mut rendering = ledger.rendering.clone();
    for (path, entry) in awaited
        .undo
        .iter()
        .filter(|(path, _)| paths.contains(*path))
    {
        match entry {
            Some(entry) => rendering.entries.insert(path.clone(), entry.clone()),
            None => rendering.entries.remove(path),
        };
    }
    rendering
        .file_patches
        .retain(|patch| !paths.contains(&patch.path));
    let earlier_patches = awaited
        .undo_patches
        .iter()
        .filter(|patch| paths.contains(&patch.path));
    rendering.file_patches.extend(earlier_patches.cloned());
    rendering.name = render::name(&rendering);
    let has_loaded_any = |started: &Started| started.loaded.iter().any(|path| paths.contains(path));
    let units = started
        .iter()
        .filter(|(_, started)| has_loaded_any(started));
    let earlier = paths
        .iter()
        .filter_map(|path| awaited.loaded_by.get(path))
        .flatten();
    let is_running = |unit: &&String| baseline.other_units.contains(*unit);
    let units = units
        .map(|(unit, _)| unit)
        .chain(earlier.filter(is_running))
        .cloned()
        .collect();
    baseline.healthz = Healthz {
        after: baseline.healthz.before,
        ..baseline.healthz
    };
    Undoing {
        rendering,
        paths,
        units,
        baseline,
    }
}

fn give_up(
    state: &mut State,
    started: &Readers,
    undoing: &Undoing,
    failure: Failure,
    found: Diagnostics,
) -> Report {
    for (unit, started) in started {
        state
            .proof
            .note_start(unit, started.start.clone(), &started.loaded);
    }
    let mut signs = undoing.baseline.essentials();
    signs.extend(failure.sign.filter(|sign| !sign.is_past()));
    let cause = format!(
        "{}; it cannot be taken back: {}",
        failure.cause,
        found.summary()
    );
    state.proof.break_down(cause, signs);
    Report {
        diagnostics: found,
        ..Report::new(Outcome::Failed)
    }
}
