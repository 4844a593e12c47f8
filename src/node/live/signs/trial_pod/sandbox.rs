//! A bare sandbox, started through the runtime and removed at once. The kubelet removes one that a crash leaves.

use std::time::Duration;

use mcfgd_core::{
    base::{HostPath, Tree},
    stored::{Failure, Network, SandboxTrial, Sign},
};
use mcfgd_engine::gate::{Look, Series};
use mcfgd_host::cri::{Cri, CriError, Sandbox, SandboxSpec};
use serde_json::Value;

use super::{NAMESPACE, did_not_start, is_trial, new_name, short_patience};
use crate::live::{
    node::LocalNode,
    signs::{
        runtime,
        watch::{Gate, Streak, until_good},
    },
};

const INTERVAL: Duration = Duration::from_millis(500);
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
    if let Err(error) = cri.remove_sandbox(&id).await {
        tracing::debug!(
            "the kubelet or the next trial removes {}: {error}",
            spec.name
        );
    }
    Ok(())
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
    let trial = SandboxTrial {
        handler: String::new(),
        network: Network::Pod,
    };
    let Err(error) = start(node, cri, &trial, short_patience(node)).await else {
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

pub fn watch<'a>(gate: Gate<'a>, trial: &'a SandboxTrial) -> Series<'a> {
    let mut streak = Streak::default();
    until_good(Sign::TrialPod, INTERVAL, async move || {
        Ok(look(gate, trial, &mut streak).await)
    })
}

async fn look(gate: Gate<'_>, trial: &SandboxTrial, streak: &mut Streak) -> Look {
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
        Ok(cri) => match start(gate.node, &cri, trial, gate.node.settings.start_timeout).await {
            Ok(()) => Look::Good,
            Err(why) => streak.judge(&gate, failure(&why)),
        },
        // A runtime that is still starting has refused nothing.
        Err(why) => {
            streak.end();
            Look::Awaited(failure(&why))
        }
    }
}
