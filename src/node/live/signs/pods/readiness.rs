//! Pods that were Ready must still be Ready, once their probes have had time to run.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mcfgd_api::Pod;
use mcfgd_core::{
    base::text,
    stored::{Doubt, Failure, RunningPod, Sign, Standing},
};
use mcfgd_engine::gate::{Look, Series, Trigger};
use mcfgd_host::cri::Sandbox;
use tokio::time::Instant;

use super::{listed, standing_now, still_wanted};
use crate::live::{
    node::LocalNode,
    signs::{
        Finding, runtime,
        watch::{Gate, every},
    },
};

const INTERVAL: Duration = Duration::from_secs(1);
/// A kubelet that has just started calls its pods unready until it has probed them. This allows for a slow one.
const SLACK: Duration = Duration::from_secs(20);

pub fn watch(gate: Gate) -> Option<Series> {
    let counts = |pod: &&RunningPod| {
        pod.was_ready && !pod.is_finite && standing_now(&gate, pod) != Standing::Restarting
    };
    let pods = Vec::from_iter(gate.baseline.workload.iter().filter(counts));
    let slowest = pods.iter().map(|pod| probe_time(pod)).max()?;
    let waits_for_probes = gate.terms.trigger == Trigger::Change && !gate.baseline.is_quick;
    let window = if waits_for_probes {
        slowest.min(gate.node.settings.start_timeout)
    } else {
        Duration::ZERO
    };
    let mut unready_since = BTreeMap::new();
    Some(every(Sign::RunningPods, INTERVAL, async move || {
        let has_had_time = gate.started.elapsed() >= window;
        let unready = match listed(gate.node).await {
            Ok(api_pods) => unready(gate, &pods, &api_pods).await,
            Err(error) => return Ok(gate.silence(&error)),
        };
        unready_since.retain(|name: &String, _| unready.iter().any(|pod| pod.name == *name));
        let mut is_certain = false;
        for pod in &unready {
            let since = unready_since
                .entry(pod.name.clone())
                .or_insert_with(Instant::now);
            is_certain |= since.elapsed() >= probe_time(pod) + SLACK;
        }
        Ok(match judge(gate, &unready, is_certain) {
            Look::Good if !has_had_time => Look::Settling,
            look => look,
        })
    }))
}

fn probe_time(pod: &RunningPod) -> Duration {
    Duration::from_secs(pod.probe_seconds)
}

async fn unready<'p>(
    gate: Gate<'_>,
    pods: &[&'p RunningPod],
    api_pods: &[Pod],
) -> Vec<&'p RunningPod> {
    let is_unready =
        |pod: &&RunningPod| still_wanted(pod, api_pods).is_some_and(|now| !now.status.is_ready());
    let mut unready = Vec::from_iter(pods.iter().copied().filter(is_unready));
    let is_young = |pod: &RunningPod| standing_now(&gate, pod) == Standing::Young;
    // A pod that had only just started may have gone into a crash loop by itself.
    if unready.iter().any(|pod| is_young(pod))
        && let Ok(sandboxes) = runtime::sandboxes(gate.node).await
    {
        let runs = |id: &String| {
            sandboxes
                .iter()
                .flat_map(Sandbox::running)
                .any(|container| container.id == *id)
        };
        unready.retain(|pod| !is_young(pod) || pod.containers.iter().all(runs));
    }
    unready
}

fn judge(gate: Gate, unready: &[&RunningPod], is_certain: bool) -> Look {
    let names = BTreeSet::from_iter(unready.iter().map(|pod| pod.name.clone()));
    // In a soak of an hour, one pod may well have trouble of its own.
    if names.is_empty() || (names.len() == 1 && gate.terms.trigger == Trigger::SoakEnd) {
        return Look::Good;
    }
    let cause = format!(
        "{} stopped being Ready: {}",
        text::count(names.len(), "pod"),
        text::list(&names)
    );
    let sign = Sign::Pods(names);
    let is_certain = is_certain && !gate.is_in_flux();
    // After a boot, or with probes slower than the gate, the pods may be well and only need more time.
    let may_need_time = gate.terms.after_boot
        || unready
            .iter()
            .all(|pod| probe_time(pod) >= gate.node.settings.start_timeout);
    if gate.terms.trigger != Trigger::Change || may_need_time {
        let doubt = Doubt::new(sign, cause);
        return if is_certain {
            Look::Doubted(doubt)
        } else {
            Look::Hoped(doubt)
        };
    }
    let mut failure = Failure::of(sign, cause);
    if unready.len() == 1 {
        failure = failure.if_it_recurs();
    }
    if is_certain {
        Look::Bad(failure)
    } else {
        Look::Awaited(failure)
    }
}

/// A pod that has gone holds nothing up.
pub async fn check(node: &LocalNode, names: &BTreeSet<String>) -> Finding {
    let pods = listed(node)
        .await
        .map_err(|error| format!("the API server is away ({error})"))?;
    let unready = pods
        .iter()
        .filter(|pod| pod.is_wanted() && !pod.status.is_ready());
    let unready = text::list(
        unready
            .map(Pod::full_name)
            .filter(|name| names.contains(name)),
    );
    if unready.is_empty() {
        Ok(())
    } else {
        Err(format!("still not Ready: {unready}"))
    }
}
