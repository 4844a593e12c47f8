//! A bare sandbox, started through the runtime and removed at once. The kubelet removes one that a crash leaves.

use std::{collections::BTreeSet, time::Duration};

use mcfgd_core::{
    base::{HostPath, Tree},
    stored::{Destination, Failure, Network, SandboxTrial, Sign, WorkingTrial},
};
use mcfgd_engine::gate::{Look, Series};
use mcfgd_host::cri::{Cri, CriError, Sandbox, SandboxSpec};
use serde_json::Value;

use super::{NAMESPACE, did_not_start, is_trial, new_name, short_patience, traffic};
use crate::live::{
    node::LocalNode,
    signs::{
        runtime,
        watch::{Gate, Streak, until_good},
    },
};

const INTERVAL: Duration = Duration::from_millis(500);
const USUAL: SandboxTrial = SandboxTrial {
    handler: String::new(),
    network: Network::Pod,
};
/// The kubelet makes this cgroup if it and the runtime use the systemd driver.
const PODS_SLICE: [&str; 2] = [
    "/sys/fs/cgroup/kubepods.slice",
    "/sys/fs/cgroup/systemd/kubepods.slice",
];

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Clean(CriError),
    /// A further try would leave one more sandbox that cannot be removed.
    #[error("{0}")]
    Unsafe(String),
}

pub async fn start(
    node: &LocalNode,
    cri: &Cri,
    trial: &SandboxTrial,
    patience: Duration,
) -> Result<(), CriError> {
    with_sandbox(node, cri, trial, patience, async |_| ()).await
}

pub async fn try_traffic(node: &LocalNode, cri: &Cri) -> Result<BTreeSet<Destination>, CriError> {
    let reached = async |id: &str| traffic::reached(node, cri, id).await;
    with_sandbox(node, cri, &USUAL, short_patience(node), reached).await
}

/// `inspect` gets the sandbox's ID.
async fn with_sandbox<T>(
    node: &LocalNode,
    cri: &Cri,
    trial: &SandboxTrial,
    patience: Duration,
    inspect: impl AsyncFnOnce(&str) -> T,
) -> Result<T, CriError> {
    let spec = SandboxSpec {
        namespace: NAMESPACE,
        name: &new_name(),
        handler: &trial.handler,
        network: trial.network,
        cgroup_parent: if uses_systemd_driver(node) {
            "system.slice"
        } else {
            ""
        },
    };
    let id = cri.run_sandbox(&spec, patience).await?;
    let found = inspect(&id).await;
    if let Err(error) = cri.remove_sandbox(&id).await {
        tracing::debug!(
            "the kubelet or the next trial removes {}: {error}",
            spec.name
        );
    }
    Ok(found)
}

fn uses_systemd_driver(node: &LocalNode) -> bool {
    let has_slice = PODS_SLICE.iter().any(|slice| {
        node.root
            .kind(&HostPath::clean(slice))
            .is_ok_and(|kind| kind.is_some())
    });
    has_slice
        || node
            .kubelet()
            .setting("cgroupDriver")
            .and_then(Value::as_str)
            == Some("systemd")
}

/// A sandbox whose network plugin fails cannot be removed either. While one is left, no other is tried.
pub async fn try_pod_network(node: &LocalNode, cri: &Cri) -> Result<(), Refusal> {
    let stuck = |error: CriError| Refusal::Unsafe(error.to_string());
    remove_leftovers(cri).await.map_err(stuck)?;
    let Err(error) = start(node, cri, &USUAL, short_patience(node)).await else {
        return Ok(());
    };
    Err(match remove_leftovers(cri).await {
        Ok(()) => Refusal::Clean(error),
        Err(_) => stuck(error),
    })
}

async fn remove_leftovers(cri: &Cri) -> Result<(), CriError> {
    let is_left = |sandbox: &Sandbox| is_trial(&sandbox.pod) && sandbox.manifest_hash.is_none();
    for sandbox in cri.sandboxes().await?.into_iter().filter(is_left) {
        cri.remove_sandbox(&sandbox.id).await?;
    }
    Ok(())
}

pub fn watch<'a>(gate: Gate<'a>, worked: &'a WorkingTrial, trial: &'a SandboxTrial) -> Series<'a> {
    let mut streak = Streak::default();
    let mut cut_off = Streak::default();
    let sends_traffic = *trial == USUAL && !worked.has_static_pod_on_pod_network();
    until_good(Sign::TrialPod, INTERVAL, async move || {
        let inspect = async |cri: &Cri, id: &str| {
            if sends_traffic {
                traffic::look(gate, cri, id, &worked.reached, &mut cut_off).await
            } else {
                Look::Good
            }
        };
        Ok(look(gate, trial, &mut streak, inspect).await)
    })
}

async fn look(
    gate: Gate<'_>,
    trial: &SandboxTrial,
    streak: &mut Streak,
    inspect: impl AsyncFnOnce(&Cri, &str) -> Look,
) -> Look {
    let failure = |why: &CriError| {
        let cause = match trial.handler.as_str() {
            "" => did_not_start(why),
            handler => did_not_start(format!("with the runtime handler {handler}, {why}")),
        };
        Failure::of(Sign::TrialPod, cause).explained_by(gate.baseline.runtime_unit())
    };
    let ready = async {
        let cri = runtime::connect(gate.node).await?;
        cri.readiness().await?.runtime.map_err(CriError::Other)?;
        Ok(cri)
    };
    match ready.await {
        Ok(cri) => {
            let patience = gate.node.settings.start_timeout;
            let inspect = async |id: &str| inspect(&cri, id).await;
            match with_sandbox(gate.node, &cri, trial, patience, inspect).await {
                Ok(look) => {
                    streak.end();
                    look
                }
                Err(why) => streak.judge(&gate, failure(&why)),
            }
        }
        // A runtime that is still starting has refused nothing.
        Err(why) => {
            streak.end();
            Look::Awaited(failure(&why))
        }
    }
}
