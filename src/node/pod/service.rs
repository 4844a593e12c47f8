//! The host's daemon, as the pod sees it.

use std::time::Duration;

use mcfgd_analysis::settings::OWN_UNIT;
use mcfgd_core::base::Diagnostic;
use mcfgd_engine::store::Store;
use mcfgd_host::{
    Caller, Lock,
    systemd::{Job, JobEnd, RunState},
};
use tokio::time::{Instant, sleep, timeout};

use crate::live::LocalNode;

const START_TIMEOUT: Duration = Duration::from_secs(90);
/// How long a new daemon must work before it counts as working.
const SETTLE_TIME: Duration = Duration::from_secs(10);
/// A daemon that hangs with the lock must not keep its successor out. A change that is interrupted is taken up again.
const LOCK_PATIENCE: Duration = Duration::from_mins(15);
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// The daemon's invocation if it works, and otherwise why not. A node whose configuration is at fault has a daemon
/// that works, and must be able to get a new version.
pub async fn look(node: &LocalNode) -> Result<String, String> {
    let unit = node.systemd.unit(OWN_UNIT).await;
    let unit = unit.map_err(|error| error.to_string())?;
    match unit.state {
        RunState::Running => {}
        RunState::Changing => return Err(format!("{OWN_UNIT} is starting or stopping")),
        _ => return Err(format!("{OWN_UNIT} {}", unit.ending())),
    }
    // The fault's own text stays on the node: this goes into an event.
    match Store::open(&node.root).and_then(|store| store.fallback.fault()) {
        Ok(None) => Ok(unit.invocation),
        Ok(Some(_)) => Err(format!(
            "{OWN_UNIT} runs, but a fault of the host stops its work; `journalctl -u mcfgd` there names it"
        )),
        Err(error) => Err(error.to_string()),
    }
}

/// Waits for the end of a change that is under way, and lets none begin while the result is kept.
pub async fn hold(node: &LocalNode) -> Result<Option<Lock>, Diagnostic> {
    let store = Store::open(&node.root)?;
    let waiting = || tracing::info!("waiting for the change that is under way");
    let lock = timeout(LOCK_PATIENCE, store.lock(Caller::Daemon, waiting)).await;
    Ok(lock.ok().transpose()?)
}

/// The inner error says why it did not happen.
pub async fn run(node: &LocalNode, job: Job) -> Result<Result<(), String>, Diagnostic> {
    Ok(match node.systemd.run(job, OWN_UNIT, START_TIMEOUT).await {
        Ok(JobEnd::Done) => Ok(()),
        Ok(_) => {
            let cause = look(node).await.err();
            Err(cause.unwrap_or_else(|| format!("the {job} of {OWN_UNIT} failed")))
        }
        Err(error) if error.is_refusal() => Err(error.to_string()),
        Err(error) => return Err(error.into()),
    })
}

/// Waits until one run of the daemon has worked for a while.
pub async fn settle(node: &LocalNode) -> Result<(), String> {
    let deadline = Instant::now() + START_TIMEOUT;
    let mut last = look(node).await;
    let mut since = Instant::now();
    while last.is_err() || since.elapsed() < SETTLE_TIME {
        if Instant::now() >= deadline {
            return last.and(Err(format!("{OWN_UNIT} keeps restarting")));
        }
        sleep(LOOK_INTERVAL).await;
        let seen = look(node).await;
        if seen != last {
            (last, since) = (seen, Instant::now());
        }
    }
    Ok(())
}
