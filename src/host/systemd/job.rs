//! Restarting, reloading or stopping a unit, once, and learning how that ended.

use std::{cell::Cell, fmt, time::Duration};

use futures_util::{StreamExt, stream::LocalBoxStream};
use tokio::time::{Instant, sleep, timeout};

use super::{
    bus::{self, Bus, BusError, Manager, RETRY},
    unit::{self, Unit},
};
use crate::clock;

/// How often the unit is looked at while its job runs, in case the job's signal was lost.
const JOB_CHECK: Duration = Duration::from_secs(1);

/// systemd ends a stop by the unit's own timeout, but that may be endless.
const LONGEST_STOP: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Restart,
    Reload,
    Stop,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Restart => "restart",
            Self::Reload => "reload",
            Self::Stop => "stop",
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum JobEnd {
    Done,
    /// A oneshot did not run, since one of its conditions does not hold.
    Skipped,
    /// With systemd's word for the result.
    Failed(String),
    /// With how long it was given.
    TimedOut(Duration),
}

/// Yields the job's result. It ends with nothing if the signal cannot come any more.
type JobResult = LocalBoxStream<'static, String>;

/// Queues a job, and waits for its end. `patience` counts from when the unit has stopped.
pub async fn run(bus: &Bus, job: Job, name: &str, patience: Duration) -> Result<JobEnd, BusError> {
    let sent_at = Cell::new(None);
    let queue_once = async |manager: &Manager| {
        // If only the reply was lost, asking again would restart the unit twice.
        if let Some(sent_at) = sent_at.get() {
            let unit = unit::look(manager, name).await?;
            if unit.has_job || unit.state_changed > sent_at {
                return Ok(no_signal());
            }
        }
        queue(manager, job, name, &sent_at).await
    };
    let result = bus.call(&format!("{job} {name}"), queue_once).await?;
    let end = wait(bus, job, name, result, patience).await?;
    if job != Job::Restart {
        return Ok(end);
    }
    let was_skipped = end == JobEnd::Done && unit::get(bus, name).await?.was_skipped();
    let release = async |manager: &Manager| manager.unref_unit(name).await;
    if let Err(error) = bus.call(&format!("release {name}"), release).await {
        tracing::debug!("{error}");
    }
    Ok(if was_skipped { JobEnd::Skipped } else { end })
}

/// Waits for the end of a restart that was queued earlier, perhaps by another process.
pub async fn follow(bus: &Bus, name: &str, patience: Duration) -> Result<JobEnd, BusError> {
    wait(bus, Job::Restart, name, no_signal(), patience).await
}

fn no_signal() -> JobResult {
    futures_util::stream::empty().boxed_local()
}

async fn queue(
    manager: &Manager,
    job: Job,
    name: &str,
    sent_at: &Cell<Option<u64>>,
) -> zbus::Result<JobResult> {
    // Opened first, as the job may end before the call returns.
    let removals = manager.receive_job_removed().await?;
    if job == Job::Restart {
        // systemd forgets an inactive unit that nothing refers to, and with it whether its conditions held.
        optional(manager.ref_unit(name).await)?;
    }
    if job != Job::Reload {
        // A unit at its start limit would refuse, even with good files. And a stop alone leaves a failed unit failed.
        optional(manager.reset_failed_unit(name).await)?;
    }
    sent_at.set(Some(clock::uptime()));
    let path = match job {
        Job::Restart => manager.restart_unit(name, "replace").await?,
        Job::Reload => manager.reload_unit(name, "replace").await?,
        Job::Stop => manager.stop_unit(name, "replace").await?,
    };
    let results = removals.filter_map(move |signal| {
        let ours = signal.args().ok().filter(|args| args.job == path);
        std::future::ready(ours.map(|args| args.result))
    });
    Ok(results.boxed_local())
}

/// If systemd refuses a preparation, the job itself tells whether that matters.
fn optional(result: zbus::Result<()>) -> zbus::Result<()> {
    match result {
        Err(refusal) if !bus::is_outage(&refusal) => {
            tracing::debug!("{refusal}");
            Ok(())
        }
        other => other,
    }
}

async fn wait(
    bus: &Bus,
    job: Job,
    name: &str,
    mut result: JobResult,
    patience: Duration,
) -> Result<JobEnd, BusError> {
    let queued = Instant::now();
    let mut stopped = queued;
    let mut ended = None;
    loop {
        // Once the job has gone, its signal is either on its way or lost.
        let wait = match ended {
            Some(_) => RETRY,
            None => JOB_CHECK,
        };
        match timeout(wait, result.next()).await {
            Ok(Some(result)) if result == "done" => return Ok(JobEnd::Done),
            Ok(Some(result)) => return Ok(JobEnd::Failed(result)),
            Ok(None) => sleep(RETRY).await,
            Err(_elapsed) => {}
        }
        if let Some(unit) = ended {
            return Ok(end_by_state(job, unit));
        }
        let unit = unit::get(bus, name).await?;
        let patience = unit.patience(patience);
        if !unit.has_job {
            ended = Some(unit);
        } else if unit.is_stopping && job != Job::Reload && queued.elapsed() < LONGEST_STOP {
            stopped = Instant::now();
        } else if stopped.elapsed() >= patience {
            return Ok(JobEnd::TimedOut(patience));
        }
    }
}

/// With no signal, only the unit's state is left to judge by.
fn end_by_state(job: Job, unit: Unit) -> JobEnd {
    if unit.has_died() && job != Job::Stop {
        JobEnd::Failed(unit.result)
    } else {
        JobEnd::Done
    }
}
