//! Which units have yet to read the files that a change writes, and whether they have started since.

use std::collections::BTreeSet;

use mcfgd_analysis::{
    kubelet::Forecast,
    plan::{Cause, PathChange, Plan, StartFiles},
};
use mcfgd_core::{
    base::HostPath,
    model::Action,
    stored::{Awaited, Baseline, Health, Reader, Start, State},
    unit,
};
use mcfgd_engine::{Fault, NextStart};
use mcfgd_host::{
    Snapshot, clock,
    facts::Process,
    systemd::{RunState, Unit},
};

use super::session::Session;

/// What will still wait for a unit's next start after `plan`.
pub async fn after(
    session: &Session<'_>,
    state: &State,
    plan: &Plan,
    baseline: &Baseline,
) -> Result<Option<Awaited>, Fault> {
    let node = session.node;
    let mut awaited = state.proof.awaited().cloned().unwrap_or_else(|| Awaited {
        baseline: baseline.clone().lasting(),
        ..Awaited::default()
    });
    let healthz = &mut awaited.baseline.healthz;
    healthz.after = healthz.before.and(plan.healthz.after);
    // This change's own gate judges what such a unit has waited for.
    awaited
        .readers
        .retain(|name, _| !is_restarted(plan, baseline, name));

    // SSH keys and static pods have no entry to go back to, and are read without a restart.
    let is_entry = |change: &&PathChange| {
        change.cause == Cause::Desired && change.claim.ssh_user.is_none() && !change.is_patched_pod
    };
    let changes = Vec::from_iter(plan.changes.iter().filter(is_entry));
    let disk = Snapshot::new(&node.root);
    let kubelet = node.kubelet_in(&disk);
    for name in possible_readers(&changes, baseline) {
        let files = StartFiles::of(&disk, name, &kubelet);
        let is_read = |change: &&&PathChange| {
            let is_its_own = change.drop_in.as_deref() == Some(name)
                || (change.concerns_kubelet && name == baseline.kubelet_unit());
            is_its_own || files.has(&change.step.path) || files.has(&change.claim.declared)
        };
        let unread = changes
            .iter()
            .filter(is_read)
            .filter(|change| !is_loaded_by(plan, baseline, name, change));
        let paths = BTreeSet::from_iter(unread.map(|change| change.claim.declared.clone()));
        if paths.is_empty() {
            continue;
        }
        let unit = node.systemd.unit(name).await?;
        let health = match unit.state {
            _ if unit.is_gone() => continue,
            RunState::Running => Health::Healthy,
            RunState::Stopped => Health::Stopped,
            _ => Health::Failing,
        };
        let reader = Reader {
            paths,
            start: start_of(session, name, &unit),
            health: baseline.units.get(name).copied().unwrap_or(health),
            leaves_less_room: name == baseline.kubelet_unit()
                && plan
                    .forecast
                    .as_ref()
                    .is_some_and(Forecast::leaves_less_room),
        };
        awaited.add(name, reader, &session.ledger.rendering);
    }
    Ok(awaited.without_reverted(&plan.ledger.rendering))
}

/// The services that run, and any unit that gets a drop-in.
fn possible_readers<'a>(changes: &[&'a PathChange], baseline: &'a Baseline) -> BTreeSet<&'a str> {
    if changes.is_empty() {
        return BTreeSet::new();
    }
    let known = baseline.units.keys().chain(&baseline.other_units);
    let services = known.filter(|name| name.ends_with(".service"));
    let is_one_unit = |name: &&String| {
        (name.ends_with(".service") || name.ends_with(".socket")) && !name.contains("@.")
    };
    let with_drop_ins = changes
        .iter()
        .filter_map(|change| change.drop_in.as_ref())
        .filter(is_one_unit);
    services.chain(with_drop_ins).map(String::as_str).collect()
}

fn is_restarted(plan: &Plan, baseline: &Baseline, unit: &str) -> bool {
    plan.reboots()
        || plan.switched.contains_key(unit)
        || acts(plan, baseline, &Action::Restart(unit.to_owned()))
}

/// Whether one of the plan's own actions has the unit read the file.
fn is_loaded_by(plan: &Plan, baseline: &Baseline, unit: &str, change: &PathChange) -> bool {
    is_restarted(plan, baseline, unit)
        || (change.drop_in.is_none() && acts(plan, baseline, &Action::Reload(unit.to_owned())))
}

/// A unit that someone has stopped is left alone.
fn acts(plan: &Plan, baseline: &Baseline, action: &Action) -> bool {
    plan.actions.iter().any(|planned| planned.action == *action)
        && !baseline.has_stopped(|unit| action.unit() == Some(unit))
}

fn supervised_kubelet(session: &Session, name: &str) -> Option<Option<Process>> {
    let kubelet = session.node.kubelet();
    (kubelet.unit() == name && kubelet.is_supervised_process())
        .then(|| Process::find("kubelet", name))
}

fn start_of(session: &Session, name: &str, unit: &Unit) -> Start {
    Start {
        boot: session.now().moment.boot,
        micros: None,
        invocation: unit.invocation.clone(),
        process: supervised_kubelet(session, name)
            .map(|process| process.map(Process::identity).unwrap_or_default()),
    }
}

pub async fn next_start(
    session: &Session<'_>,
    name: &str,
    reader: &Reader,
) -> Result<NextStart, Fault> {
    let node = session.node;
    let unit = node.systemd.unit(name).await?;
    let start = start_of(session, name, &unit);
    let has_run = unit.state != RunState::Stopped || (unit.oneshot && !unit.invocation.is_empty());
    let has_booted = start.boot != reader.start.boot;
    let kubelet = node.kubelet();
    // A kubelet may well be started only when the node joins a cluster.
    if unit.is_gone() || (has_booted && !has_run && name != kubelet.unit()) {
        return Ok(NextStart::Never);
    }
    let is_new = start.invocation != reader.start.invocation;
    let has_new_kubelet = reader.start.process.is_some() && start.process != reader.start.process;
    if !has_run || !(is_new || has_new_kubelet) {
        return Ok(NextStart::NotYet);
    }
    // Files such as journald.conf.d's look like drop-ins too, but systemd itself does not load them.
    let disk = Snapshot::new(&node.root);
    let is_drop_in = |path: &HostPath| {
        unit::looks_like_drop_in(path)
            && unit::inputs(&disk, name).map_or(true, |inputs| inputs.contains(&path.parent()))
    };
    let is_loaded = |path: &&HostPath| {
        if !is_new {
            // A supervisor reads its own files only once.
            return kubelet
                .config_dir()
                .is_some_and(|folder| path.is_within(folder.as_str()));
        }
        let exists = session.ledger.rendering.entries.contains_key(*path);
        !is_drop_in(path) || !unit.facts.has_not_loaded(path, exists)
    };
    let at = match supervised_kubelet(session, name)
        .flatten()
        .filter(|_| !is_new)
    {
        Some(process) => {
            clock::uptime().saturating_sub(process.age().as_micros().try_into().unwrap_or(u64::MAX))
        }
        None => unit.facts.started,
    };
    Ok(NextStart::Started {
        loaded: reader.paths.iter().filter(is_loaded).cloned().collect(),
        start: Start {
            micros: Some(at),
            ..start
        },
    })
}
