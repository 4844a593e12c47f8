//! A change's actions on systemd's units, and bringing units back after a rollback.

use std::{env, process};

use mcfgd_analysis::settings::OWN_UNIT;
use mcfgd_core::{
    model::Action,
    stored::{Failure, Journal, Moment, Sign},
};
use mcfgd_engine::{Event, Fault, machine::Observation};
use mcfgd_host::systemd::{Job, JobEnd, RunState, Unit};

use super::{node::LocalNode, signs};

pub async fn run(
    node: &LocalNode,
    action: &Action,
    journal: &Journal,
) -> Result<Observation, Fault> {
    let (job, name) = match action {
        Action::Restart(name) if journal.turns_off(name) => {
            return run_job(node, Job::Stop, name).await;
        }
        Action::Restart(name) => (Job::Restart, name),
        Action::Reload(name) => (Job::Reload, name),
        Action::DaemonReload => {
            node.tell(Event::Doing("reloading systemd"));
            node.systemd.daemon_reload().await?;
            return Ok(Observation::ActionDone);
        }
        Action::None | Action::Drain | Action::RestartStaticPod(_) | Action::Reboot => {
            return Ok(Observation::ActionDone);
        }
    };
    let seen = act_once(node, job, name, journal).await?;
    let has_more = journal.todo.len() > 1;
    if matches!(seen, Observation::ActionDone)
        && has_more
        && journal.baseline.runtime_unit() == Some(name)
    {
        let served = signs::wait_for_runtime(node, &journal.baseline).await?;
        return Ok(served.map_or_else(Observation::ActionFailed, |()| Observation::ActionDone));
    }
    Ok(seen)
}

async fn act_once(
    node: &LocalNode,
    job: Job,
    name: &str,
    journal: &Journal,
) -> Result<Observation, Fault> {
    let unit = node.systemd.unit(name).await?;
    // A unit that has started since the mark has seen the files. This also keeps a restart of mcfgd from looping.
    if unit.facts.started > journal.mark.micros && !unit.has_died() {
        if !unit.has_job {
            return Ok(Observation::ActionDone);
        }
        let end = node
            .systemd
            .follow_restart(name, node.settings.start_timeout)
            .await?;
        return Ok(observe_job(Job::Restart, name, end));
    }
    if name == OWN_UNIT && job == Job::Restart {
        leave_a_successor(node).await?;
    }
    // A reload that killed its service leaves nothing to reload on the way back.
    let is_down = journal.is_rollback() && unit.state != RunState::Running;
    run_job(node, if is_down { Job::Restart } else { job }, name).await
}

/// A daemon that restarts itself may never come back. `mcfgd finish` waits for the lock, and then takes over.
async fn leave_a_successor(node: &LocalNode) -> Result<(), Fault> {
    let is_daemon = node.systemd.service_of(process::id()).await?.as_deref() == Some(OWN_UNIT);
    if let Some(program) = env::args().next().filter(|_| is_daemon) {
        // No drop-in folder of mcfgd's own units applies to this name.
        let name = format!("finish-mcfgd-change-{:08x}.service", fastrand::u32(..));
        node.systemd
            .spawn(&name, &[program, "finish".to_owned()])
            .await?;
    }
    Ok(())
}

pub async fn run_job(node: &LocalNode, job: Job, name: &str) -> Result<Observation, Fault> {
    let doing = match job {
        Job::Restart => "restarting",
        Job::Reload => "reloading",
        Job::Stop => "stopping",
    };
    node.tell(Event::Doing(&format!("{doing} {name}")));
    match node
        .systemd
        .run(job, name, node.settings.start_timeout)
        .await
    {
        Ok(end) => Ok(observe_job(job, name, end)),
        Err(error) if error.is_refusal() => Ok(failed(name, error.to_string())),
        Err(error) => Err(error.into()),
    }
}

fn observe_job(job: Job, name: &str, end: JobEnd) -> Observation {
    let how = match end {
        JobEnd::Done => return Observation::ActionDone,
        JobEnd::Skipped => return Observation::ActionSkipped,
        JobEnd::Failed(result) => format!("ended with the result `{result}`"),
        JobEnd::TimedOut(patience) => format!(
            "did not finish within {} s (startTimeout)",
            patience.as_secs()
        ),
    };
    failed(name, format!("the {job} of {name} {how}"))
}

fn failed(name: &str, cause: String) -> Observation {
    Observation::ActionFailed(Failure::of(Sign::Unit(name.to_owned()), cause))
}

/// systemd stops the units that require a failed one, and does not start them again. And something else may have
/// started a unit while the change's files were there. The gate judges what comes of this.
pub async fn revive(node: &LocalNode, journal: &Journal, boot: &str) -> Result<Observation, Fault> {
    let baseline = &journal.baseline;
    let healthy = baseline
        .units
        .keys()
        .filter(|name| baseline.is_healthy(name));
    let mut names = Vec::from_iter(healthy.chain(&baseline.other_units));
    names.sort_by_key(|name| {
        (
            !name.ends_with(".socket"),
            *name == baseline.kubelet_unit(),
            *name,
        )
    });
    names.dedup();
    let mut any = false;
    for name in names {
        let unit = node.systemd.unit(name).await?;
        if !needs_start(name, &unit, journal, boot) {
            continue;
        }
        if unit.facts.needs_reload {
            node.systemd.daemon_reload().await?;
        }
        // A kubelet would only exit again.
        let needs_runtime =
            name == baseline.kubelet_unit() && baseline.runtime_unit() != Some(name);
        if !needs_runtime || signs::wait_for_runtime(node, baseline).await?.is_ok() {
            run_job(node, Job::Restart, name).await?;
            any = true;
        }
    }
    Ok(Observation::Revived { any })
}

fn needs_start(name: &str, unit: &Unit, journal: &Journal, boot: &str) -> bool {
    let started = Moment {
        boot: boot.to_owned(),
        micros: unit.facts.started,
    };
    let has_had_its_turn = journal
        .broken
        .iter()
        .any(|failure| failure.sign == Some(Sign::Unit(name.to_owned())));
    match unit.state {
        _ if has_had_its_turn => false,
        RunState::Running | RunState::Changing => {
            unit.facts.started > 0 && journal.has_left_stale(name, &started)
        }
        // A boot starts its units by itself.
        _ if journal.rebooted => false,
        RunState::Stopped if unit.oneshot && !journal.baseline.other_units.contains(name) => false,
        _ => !signs::is_meant_to_be_down(unit, false),
    }
}
