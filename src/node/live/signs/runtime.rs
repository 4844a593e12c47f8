//! A container runtime that was ready must be ready again, and so must its pod network. This needs no API server.

use std::time::Duration;

use mcfgd_core::stored::{Baseline, Failure, Runtime, Sign};
use mcfgd_engine::{
    Fault,
    gate::{Look, Series, Terms, Trigger},
};
use mcfgd_host::{
    clock,
    cri::{Cri, CriError, Readiness, Sandbox},
    systemd::RunState,
};
use tokio::time::{Instant, sleep};

use super::{
    Finding,
    watch::{Gate, Streak, every},
};
use crate::live::node::LocalNode;

const INTERVAL: Duration = Duration::from_millis(200);
/// How long after a runtime has told systemd that it is ready its socket may still be missing.
const SOCKET_GRACE: Duration = Duration::from_secs(3);

pub async fn connect(node: &LocalNode) -> Result<Cri, CriError> {
    let configured = node.kubelet().runtime_socket();
    let earlier = node
        .runtime_socket
        .borrow()
        .clone()
        .filter(|earlier| *earlier != configured);
    match (Cri::connect(&configured).await, earlier) {
        (Err(CriError::Absent(_)), Some(earlier)) => Cri::connect(&earlier).await,
        (connected, _) => connected,
    }
}

pub async fn sandboxes(node: &LocalNode) -> Result<Vec<Sandbox>, CriError> {
    connect(node).await?.sandboxes().await
}

pub async fn before(node: &LocalNode) -> Result<Option<Runtime>, Fault> {
    let Ok((
        cri,
        Readiness {
            runtime: Ok(()),
            network,
        },
    )) = ask(node).await
    else {
        return Ok(None);
    };
    let unit = match cri.pid().await {
        Some(pid) => node.systemd.service_of(pid).await?,
        None => None,
    };
    node.runtime_socket.replace(Some(cri.socket()));
    Ok(Some(Runtime {
        socket: cri.socket(),
        unit,
        had_network: network.is_ok(),
    }))
}

pub fn after(gate: Gate) -> Vec<Series> {
    let Some(runtime) = &gate.baseline.runtime else {
        return Vec::new();
    };
    let mut streak = Streak::default();
    vec![every(Sign::Runtime, INTERVAL, async move || {
        look(gate, runtime, &mut streak).await
    })]
}

/// Waits until a runtime that was restarted serves its CRI, since a kubelet that starts sooner exits.
pub async fn wait(node: &LocalNode, baseline: &Baseline) -> Result<Result<(), Failure>, Fault> {
    let Some(runtime) = baseline.runtime.clone() else {
        return Ok(Ok(()));
    };
    let runtime = Runtime {
        had_network: false,
        ..runtime
    };
    let gate = Gate {
        node,
        baseline,
        terms: &Terms::new(Trigger::Change),
        started: Instant::now(),
    };
    loop {
        match look(gate, &runtime, &mut Streak::default()).await? {
            Look::Awaited(_) if gate.started.elapsed() < node.settings.start_timeout => {
                sleep(INTERVAL).await
            }
            Look::Awaited(failure) | Look::Bad(failure) => return Ok(Err(failure)),
            _ => return Ok(Ok(())),
        }
    }
}

pub async fn check(node: &LocalNode) -> Finding {
    let answer = ask(node).await;
    let (_, readiness) =
        answer.map_err(|error| format!("the container runtime does not answer: {error}"))?;
    readiness
        .runtime
        .map_err(|why| format!("the container runtime is not ready: {why}"))
}

async fn ask(node: &LocalNode) -> Result<(Cri, Readiness), CriError> {
    let cri = connect(node).await?;
    let readiness = cri.readiness().await?;
    Ok((cri, readiness))
}

async fn look(gate: Gate<'_>, runtime: &Runtime, streak: &mut Streak) -> Result<Look, Fault> {
    let asked_at = Instant::now();
    let answer = ask(gate.node).await;
    let failure =
        |cause: String| Failure::of(Sign::Runtime, cause).explained_by(runtime.unit.as_deref());
    let awaited =
        |what: &str, why: &str| Look::Awaited(failure(format!("{}: {why}", gate.late(what))));
    let look = match answer.map(|(_, readiness)| readiness) {
        Ok(Readiness {
            runtime: Err(why), ..
        }) => awaited("the container runtime was not ready", &why),
        Ok(Readiness {
            network: Err(why), ..
        }) if runtime.had_network => {
            return Ok(streak.judge(
                &gate,
                failure(format!("the pod network is not ready: {why}")),
            ));
        }
        Ok(_) => Look::Good,
        Err(error) => match why_final(gate, runtime, &error, asked_at).await? {
            Some(cause) => Look::Bad(failure(cause)),
            None => awaited("the container runtime did not answer", &error.to_string()),
        },
    };
    streak.end();
    Ok(look)
}

/// The cause, if waiting would not help.
async fn why_final(
    gate: Gate<'_>,
    runtime: &Runtime,
    error: &CriError,
    asked_at: Instant,
) -> Result<Option<String>, Fault> {
    let is_up_in_vain = || format!("the container runtime is up, but {error}");
    match (error, &runtime.unit) {
        (CriError::NotServed(_), _) => Ok(Some(is_up_in_vain())),
        // Where the kubelet's own unit starts the runtime, that unit's state says nothing about it.
        (CriError::Absent(_), Some(name)) if name != gate.baseline.kubelet_unit() => {
            let unit = gate.node.systemd.unit(name).await?;
            if unit.has_died() && gate.baseline.units.contains_key(name) && !gate.terms.after_boot {
                return Ok(Some(format!("{name} {}", unit.ending())));
            }
            let is_up = unit.state == RunState::Running && unit.notifies;
            // On a busy machine, the runtime may have come up long after it was asked.
            let had_been_up = clock::since(unit.active_since).saturating_sub(asked_at.elapsed());
            Ok((is_up && had_been_up >= SOCKET_GRACE).then(is_up_in_vain))
        }
        _ => Ok(None),
    }
}
