//! A new pod must start.
//!
//! The kubelet starts a static pod, which needs no API server. The runtime is also asked for a bare sandbox, with each
//! handler in use. That works on any host, also a full one, and a refusal comes at once and with its reason.

mod complaint;
mod manifest;
mod sandbox;
mod site;
mod static_trial;
mod traffic;

use std::{collections::BTreeSet, time::Duration};

use futures_util::{future::join_all, join};
use mcfgd_core::stored::{
    Destination, Doubt, Network, SandboxTrial, Sign, StaticTrial, Trial, WorkingTrial,
};
use mcfgd_engine::{
    Event,
    gate::{Look, Series},
};
use mcfgd_host::cri::Cri;

pub use self::manifest::sweep;
use self::{site::Site, static_trial::Attempt};
use super::{
    Finding, Noted, runtime,
    watch::{Gate, once},
};
use crate::live::node::LocalNode;

const NAMESPACE: &str = "kube-system";
const PREFIX: &str = "mcfgd-trial-";
/// Where a pod is not known to start, a longer wait would only hold up the change that may be its cure.
const SHORT_PATIENCE: Duration = Duration::from_secs(30);

/// `pod` is `namespace/name`.
pub fn is_trial(pod: &str) -> bool {
    pod.split_once('/')
        .is_some_and(|(namespace, name)| namespace == NAMESPACE && name.starts_with(PREFIX))
}

/// It differs each time, so that no earlier trial is mistaken for this one.
fn new_name() -> String {
    format!("{PREFIX}{:08x}", fastrand::u32(..))
}

pub async fn before(node: &LocalNode) -> Noted<Trial> {
    if !node.settings.trial_pod {
        return Noted::default();
    }
    match try_out(node).await {
        Ok(Noted { found, left_out }) => Noted {
            found: Trial::Worked(found),
            left_out,
        },
        Err(why) => {
            node.tell(Event::Trouble(&format!("before the change, {why}")));
            Noted {
                found: Trial::DidNotWork,
                left_out: Vec::new(),
            }
        }
    }
}

pub fn after(gate: Gate) -> Vec<Series> {
    match &gate.baseline.trial {
        _ if !gate.node.settings.trial_pod || !gate.baseline.kubelet_is_healthy() => Vec::new(),
        Trial::Worked(worked) => {
            let bare = (worked.sandboxes.iter()).map(|trial| sandbox::watch(gate, worked, trial));
            let whole =
                (worked.static_pod.iter()).map(|trial| static_trial::watch(gate, worked, trial));
            bare.chain(whole).collect()
        }
        // The change may be the cure.
        Trial::DidNotWork if !gate.terms.has_old_files() => {
            vec![once(Sign::TrialPod, async move {
                let doubt = |why| Look::Doubted(Doubt::new(Sign::TrialPod, why));
                Ok(check(gate.node).await.map_or_else(doubt, |()| Look::Good))
            })]
        }
        Trial::DidNotWork | Trial::NotNeeded => Vec::new(),
    }
}

pub async fn check(node: &LocalNode) -> Finding {
    try_out(node).await.map(drop)
}

pub async fn check_traffic(node: &LocalNode, destination: Destination) -> Finding {
    if try_out(node).await?.found.reached.contains(&destination) {
        Ok(())
    } else {
        Err(traffic::cut_off(destination))
    }
}

fn short_patience(node: &LocalNode) -> Duration {
    let most = node.settings.start_timeout;
    most.min(SHORT_PATIENCE.max(most / 3))
}

fn did_not_start(why: impl std::fmt::Display) -> String {
    format!("a trial pod did not start: {why}")
}

/// Finds out in which ways a pod starts now.
async fn try_out(node: &LocalNode) -> Result<Noted<WorkingTrial>, String> {
    let unanswered = |error| {
        format!("no trial pod was started, as the container runtime does not answer: {error}")
    };
    let cri = runtime::connect(node).await.map_err(unanswered)?;
    let readiness = cri.readiness().await.map_err(unanswered)?;
    let on_pod_network = match readiness.network {
        Ok(()) => sandbox::try_pod_network(node, &cri).await,
        Err(why) => Err(sandbox::Refusal::Unsafe(why)),
    };
    let network = if on_pod_network.is_ok() {
        Network::Pod
    } else {
        Network::Host
    };
    // Some plugins refuse a sandbox that has no Pod, and accept a static pod.
    let may_use_pod_network = !matches!(on_pod_network, Err(sandbox::Refusal::Unsafe(_)));
    let (sandboxes, static_pod) = join!(
        try_sandboxes(node, &cri, network),
        try_static_pod(node, &cri, may_use_pod_network)
    );
    let mut noted = Noted {
        found: WorkingTrial {
            sandboxes: sandboxes?,
            ..WorkingTrial::default()
        },
        left_out: Vec::new(),
    };
    match static_pod? {
        Ok((trial, reached)) => {
            noted.found.static_pod = Some(trial);
            noted.found.reached = reached;
        }
        Err(why) => noted.left_out.push(format!("the kubelet's part in starting a pod, as {why}; a sandbox was started through the runtime")),
    }
    match on_pod_network {
        _ if noted.found.has_static_pod_on_pod_network() => {}
        Ok(()) => noted.found.reached = sandbox::try_traffic(node, &cri).await.map_err(did_not_start)?,
        Err(refusal) => noted.left_out.push(format!("the pod network, which refused a trial pod before the change too ({refusal}); the trial used the host's network")),
    }
    Ok(noted)
}

/// The default handler must work. Another is asked for later only if it works now.
async fn try_sandboxes(
    node: &LocalNode,
    cri: &Cri,
    network: Network,
) -> Result<Vec<SandboxTrial>, String> {
    let trial = |handler| SandboxTrial { handler, network };
    let usual = trial(String::new());
    if network == Network::Host {
        sandbox::start(node, cri, &usual, short_patience(node))
            .await
            .map_err(did_not_start)?;
    }
    let running = cri
        .sandboxes()
        .await
        .map_err(did_not_start)?
        .into_iter()
        .filter(|sandbox| sandbox.is_ready);
    let handlers = BTreeSet::from_iter(
        running
            .map(|sandbox| sandbox.handler)
            .filter(|handler| !handler.is_empty()),
    );
    let others = handlers.into_iter().map(trial).map(async |trial| {
        sandbox::start(node, cri, &trial, short_patience(node))
            .await
            .ok()
            .map(|()| trial)
    });
    Ok([usual]
        .into_iter()
        .chain(join_all(others).await.into_iter().flatten())
        .collect())
}

/// The inner error says why none is possible here.
async fn try_static_pod(
    node: &LocalNode,
    cri: &Cri,
    may_use_pod_network: bool,
) -> Result<Result<(StaticTrial, BTreeSet<Destination>), String>, String> {
    let networks: &[_] = if may_use_pod_network {
        &[Network::Pod, Network::Host]
    } else {
        &[Network::Host]
    };
    let Some(image) = cri.sandbox_image().await.map_err(did_not_start)? else {
        return Ok(Err("the runtime does not name its sandbox image".to_owned()));
    };
    let mut failure = String::new();
    for &network in networks {
        let begun = async {
            let site = Site::find(node, cri, usize::MAX).await?;
            Ok((
                Attempt::begin(node, &site, &image, network)?,
                site.pod_limit,
            ))
        };
        let (mut attempt, pod_limit) = match begun.await {
            Ok(begun) => begun,
            Err(why) => return Ok(Err(why)),
        };
        match attempt.finish(cri, short_patience(node)).await {
            Ok(running) => {
                let trial = StaticTrial {
                    image,
                    network,
                    pod_limit,
                    saw_volume: running.sees_volume(cri).await == Some(true),
                };
                let reached = match network {
                    Network::Pod => traffic::reached(node, cri, &running.sandbox).await,
                    Network::Host => BTreeSet::new(),
                };
                return Ok(Ok((trial, reached)));
            }
            Err(why) => failure = why,
        }
    }
    Err(did_not_start(failure))
}
