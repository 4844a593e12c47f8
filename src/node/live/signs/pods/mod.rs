//! The pods that were running: the kubelet keeps them, their containers are the same ones, and they are still Ready.

mod containers;
mod losses;
mod readiness;

use std::time::Duration;

use jiff::Timestamp;
use mcfgd_api::{ApiError, Pod};
use mcfgd_core::stored::{Baseline, RunningPod, Sign, Standing};
use mcfgd_engine::gate::Series;
use mcfgd_host::{
    clock,
    cri::{Container, Sandbox},
};

pub use self::readiness::check;
use super::{runtime, static_pod, trial_pod, watch::Gate};
use crate::live::node::LocalNode;

/// A container is steady once it has run this long for each time that it was started, up to a limit.
const TO_PROVE_ITSELF: Duration = Duration::from_secs(15);
const LONGEST_PROOF: Duration = Duration::from_mins(5);
/// A runtime that kills its containers does so when it stops, a little before it starts again.
const STOP_BEFORE_START: Duration = Duration::from_secs(5);

pub async fn listed(node: &LocalNode) -> Result<Vec<Pod>, ApiError> {
    node.required_api().await?.pods().await
}

/// There are no `api_pods` if no API server answered.
pub fn before(sandboxes: &[Sandbox], api_pods: Option<&[Pod]>, baseline: &mut Baseline) {
    let has_listed = api_pods.is_some();
    let api_pods = api_pods.unwrap_or_default();
    let replaced = Vec::from_iter(baseline.static_pods.iter().map(static_pod::full_name));
    let counts = |name: &String| !replaced.contains(name) && !trial_pod::is_trial(name);
    let running = api_pods
        .iter()
        .filter(|pod| pod.status.phase == "Running" && counts(&pod.full_name()));
    baseline.running_pods = running.map(|pod| pod.metadata.uid.clone()).collect();
    for sandbox in sandboxes
        .iter()
        .filter(|sandbox| sandbox.is_ready && counts(&sandbox.pod))
    {
        let is_static = sandbox.manifest_hash.is_some();
        let pod = api_pods.iter().find(|pod| {
            pod.full_name() == sandbox.pod && (is_static || pod.metadata.uid == sandbox.uid)
        });
        let may_end = match pod {
            // The kubelet kills such a pod before its status says why.
            Some(pod) => !pod.is_wanted() || pod.spec.active_deadline_seconds.is_some(),
            // It was deleted by force, and the kubelet has yet to kill it.
            None => !is_static && has_listed,
        };
        if let Some(standing) = sandbox.running().map(standing).max().filter(|_| !may_end) {
            baseline.workload.push(RunningPod {
                name: sandbox.pod.clone(),
                uid: pod.map(|pod| pod.metadata.uid.clone()),
                containers: sandbox
                    .running()
                    .map(|container| container.id.clone())
                    .collect(),
                was_ready: pod.is_some_and(|pod| pod.status.is_ready()),
                probe_seconds: pod.map_or(0, Pod::probe_seconds),
                is_finite: pod.is_some_and(Pod::is_finite),
                standing,
            });
        }
    }
}

fn standing(container: &Container) -> Standing {
    let needed = TO_PROVE_ITSELF
        .saturating_mul(container.attempt.saturating_add(1))
        .min(LONGEST_PROOF);
    match container.attempt {
        _ if container.created + needed <= Timestamp::now() => Standing::Steady,
        0 => Standing::Young,
        _ => Standing::Restarting,
    }
}

/// For a gate whose baseline is older than its pods: the runtime still knows which were running at `since`.
pub async fn recall(node: &LocalNode, baseline: &mut Baseline, since: u64) {
    let then = Timestamp::now() - clock::since(since);
    // A runtime that does not answer fails its own sign.
    let Ok(cri) = runtime::connect(node).await else {
        return;
    };
    for sandbox in cri.sandboxes().await.unwrap_or_default() {
        let mut containers = Vec::new();
        for container in sandbox
            .containers
            .iter()
            .filter(|container| container.created < then)
        {
            let ended = async || cri.ending(&container.id).await.map(|ending| ending.at).ok();
            if container.is_running
                || ended()
                    .await
                    .is_some_and(|at| at + STOP_BEFORE_START >= then)
            {
                containers.push(container);
            }
        }
        if !containers.is_empty() && !trial_pod::is_trial(&sandbox.pod) {
            baseline
                .running_pods
                .extend(baseline.node_ready.then(|| sandbox.uid.clone()));
            baseline.workload.push(RunningPod {
                name: sandbox.pod.clone(),
                uid: (baseline.node_ready && sandbox.manifest_hash.is_none())
                    .then(|| sandbox.uid.clone()),
                containers: containers
                    .iter()
                    .map(|container| container.id.clone())
                    .collect(),
                standing: containers
                    .into_iter()
                    .map(standing)
                    .max()
                    .unwrap_or_default()
                    .max(Standing::Young),
                ..RunningPod::default()
            });
        }
    }
}

pub fn after(gate: Gate) -> Vec<Series> {
    if !gate.baseline.kubelet_is_healthy() {
        return Vec::new();
    }
    [
        losses::watch(gate),
        containers::watch(gate),
        readiness::watch(gate),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// A pod that failed in the last attempt counts in this one, however it has fared since.
fn standing_now(gate: &Gate, pod: &RunningPod) -> Standing {
    match &gate.terms.suspect {
        Some(Sign::Pods(suspects)) if suspects.contains(&pod.name) => Standing::Steady,
        _ => pod.standing,
    }
}

/// The API server's view of `pod`, if that is still meant to run.
fn still_wanted<'p>(pod: &RunningPod, api_pods: &'p [Pod]) -> Option<&'p Pod> {
    api_pods
        .iter()
        .find(|listed| Some(&listed.metadata.uid) == pod.uid.as_ref() && listed.is_wanted())
}
