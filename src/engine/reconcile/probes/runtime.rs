//! A container runtime that was ready must be ready again, and so must its pod network. This needs no API server.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use mcfgd_analysis::plan::Plan;
use mcfgd_core::{
    base::HostPath,
    stored::{Baseline, Failure, Runtime},
};
use mcfgd_host::{
    clock,
    cri::{Cri, CriError, Readiness},
    systemd::RunState,
};

use super::probe::{Gate, Look, Looks, Probe, every};
use crate::reconcile::{fault::Fault, node::LocalNode};

const INTERVAL: Duration = Duration::from_millis(200);
/// How long after a runtime has told systemd that it is ready its socket may still be missing.
const SOCKET_GRACE: Duration = Duration::from_secs(3);

pub struct RuntimeReady;

#[async_trait(?Send)]
impl Probe for RuntimeReady {
    async fn before(
        &self,
        node: &LocalNode,
        _: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        if baseline.units.is_empty() {
            return Ok(());
        }
        let socket = node.kubelet().runtime_socket();
        let Ok((
            cri,
            Readiness {
                runtime: Ok(()),
                network,
            },
        )) = ask(&socket).await
        else {
            return Ok(());
        };
        let unit = match cri.pid().await {
            Some(pid) => node.systemd.service_of(pid).await?,
            None => None,
        };
        baseline.runtime = Some(Runtime {
            socket,
            unit,
            had_network: network.is_ok(),
        });
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        let Some(runtime) = &gate.baseline.runtime else {
            return Vec::new();
        };
        // The change may have pointed the kubelet at another runtime.
        let configured = gate.node.kubelet().runtime_socket();
        vec![every(INTERVAL, async move || {
            look(gate, runtime, &configured).await
        })]
    }
}

async fn ask(socket: &HostPath) -> Result<(Cri, Readiness), CriError> {
    let cri = Cri::connect(socket).await?;
    let readiness = cri.readiness().await?;
    Ok((cri, readiness))
}

async fn look(gate: &Gate<'_>, runtime: &Runtime, configured: &HostPath) -> Result<Look, Fault> {
    let asked_at = Instant::now();
    let mut answer = ask(&runtime.socket).await;
    if answer.is_err() && *configured != runtime.socket {
        answer = ask(configured).await;
    }
    let failure = |cause: String| Failure::of_change(cause, runtime.unit.as_deref());
    let awaited =
        |what: &str, why: &str| Look::Awaited(failure(format!("{}: {why}", gate.late(what))));
    Ok(match answer.map(|(_, readiness)| readiness) {
        Ok(Readiness {
            runtime: Err(why), ..
        }) => awaited("the container runtime was not ready", &why),
        Ok(Readiness {
            network: Err(why), ..
        }) if runtime.had_network => awaited("the pod network was not ready", &why),
        Ok(_) => Look::Good,
        Err(error) if is_final(gate, runtime, &error, asked_at).await? => {
            Look::Bad(failure(format!("the container runtime is up, but {error}")))
        }
        Err(error) => awaited("the container runtime did not answer", &error.to_string()),
    })
}

/// Whether waiting would not help.
async fn is_final(
    gate: &Gate<'_>,
    runtime: &Runtime,
    error: &CriError,
    asked_at: Instant,
) -> Result<bool, Fault> {
    match (error, &runtime.unit) {
        (CriError::NotServed(_), _) => Ok(true),
        // Where the kubelet's own unit starts the runtime, that unit's state says nothing about it.
        (CriError::Absent(_), Some(name)) if name != gate.baseline.kubelet_unit() => {
            let unit = gate.node.systemd.unit(name).await?;
            let is_up = unit.state == RunState::Running && unit.notifies;
            // On a busy machine, the runtime may have come up long after it was asked.
            let had_been_up = clock::since(unit.active_since).saturating_sub(asked_at.elapsed());
            Ok(is_up && had_been_up >= SOCKET_GRACE)
        }
        _ => Ok(false),
    }
}
