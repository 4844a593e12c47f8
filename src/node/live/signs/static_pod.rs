//! A static pod whose manifest has changed must be replaced by one that stays up and is Ready.
//!
//! The runtime is asked first, since the pod may be the API server itself.

use std::collections::BTreeSet;

use jiff::Timestamp;
use mcfgd_analysis::plan::{Cause, Plan, PodChange, static_pods};
use mcfgd_api::{ApiError, Pod};
use mcfgd_core::stored::{Doubt, ReplacedPod, Sign};
use mcfgd_engine::gate::{Look, Series, Trigger};
use mcfgd_host::{
    Snapshot,
    cri::{Container, Cri, CriError, Exit, Sandbox},
};

use super::{
    Finding,
    local_api::{self, API_SERVER},
    pods, runtime,
    watch::{API_INTERVAL, Gate, every},
};
use crate::live::node::LocalNode;

/// The kubelet starts a container again at once after its first crash, which may have been bad luck.
const MOST_CRASHES: usize = 1;

pub async fn before(
    node: &LocalNode,
    plan: &Plan,
    sandboxes: &[Sandbox],
    api_pods: &[Pod],
    has_local_api: bool,
) -> Vec<ReplacedPod> {
    if plan.pods.is_empty() {
        return Vec::new();
    }
    let node_name = node.name().await;
    let note = |change: &PodChange| {
        let name = format!("{}/{}-{node_name}", change.namespace, change.name);
        let running = of_pod(sandboxes, &name).flat_map(Sandbox::running);
        let containers = Vec::from_iter(running.map(|container| container.id.clone()));
        let mirror = api_pods.iter().find(|pod| pod.full_name() == name);
        // The platform's new version is only just starting. Whether it works unpatched shows in a rollback.
        let is_renewed = change.cause == Cause::Renewed && !change.is_removed;
        let is_ready =
            !containers.is_empty() && counts_as_ready(&change.name, mirror, has_local_api);
        ReplacedPod {
            namespace: change.namespace.clone(),
            name: change.name.clone(),
            node: node_name.clone(),
            was_ready: is_ready || is_renewed,
            old_containers: if change.is_placed_again {
                Vec::new()
            } else {
                containers
            },
            is_removed: change.is_removed,
        }
    };
    plan.pods.iter().map(note).collect()
}

/// For a pod that runs. Just after an earlier change, the API server's mirror pod may still lag behind.
fn counts_as_ready(name: &str, mirror: Option<&Pod>, has_local_api: bool) -> bool {
    let answers = name == API_SERVER && has_local_api;
    answers || mirror.is_none_or(|mirror| mirror.status.is_ready())
}

/// As the kubelet calls it.
pub fn full_name(pod: &ReplacedPod) -> String {
    format!("{}/{}-{}", pod.namespace, pod.name, pod.node)
}

pub fn after(gate: Gate) -> Vec<Series> {
    let is_asked = |pod: &&ReplacedPod| {
        if gate.terms.has_old_files() {
            pod.was_ready
        } else {
            !pod.is_removed
        }
    };
    let pods = gate.baseline.static_pods.iter().filter(is_asked);
    pods.map(|pod| {
        let mut crashed = BTreeSet::new();
        every(sign(pod), API_INTERVAL, async move || {
            Ok(look(gate, pod, &mut crashed).await)
        })
    })
    .collect()
}

fn sign(pod: &ReplacedPod) -> Sign {
    Sign::StaticPod(format!("{}/{}", pod.namespace, pod.name))
}

async fn look(gate: Gate<'_>, pod: &ReplacedPod, crashed: &mut BTreeSet<String>) -> Look {
    let say = |how: &str| format!("the static pod {} {how}", pod.name);
    let hoped = |how: &str| Look::Hoped(Doubt::new(sign(pod), gate.late(&say(how))));
    let unready = || {
        if !pod.was_ready {
            return hoped("did not become Ready");
        }
        Look::Awaited(gate.of_kubelet(sign(pod), gate.late(&say("did not come back Ready"))))
    };
    let Ok((cri, sandboxes)) = list(gate.node).await else {
        return unready();
    };
    let name = full_name(pod);
    if let Some(ending) = keeps_crashing(gate, &cri, of_pod(&sandboxes, &name), pod, crashed).await
    {
        let cause = say(&format!("keeps crashing ({ending})"));
        return if pod.was_ready {
            Look::Bad(gate.of_kubelet(sign(pod), cause))
        } else {
            Look::Doubted(Doubt::new(sign(pod), cause))
        };
    }
    let Some(sandbox) = of_pod(&sandboxes, &name).find(|sandbox| is_up(sandbox)) else {
        return unready();
    };
    let is_old = |container: &Container| pod.old_containers.contains(&container.id);
    if !gate.terms.has_old_files() && sandbox.running().all(is_old) {
        // A change that only spells out defaults gives the kubelet no reason to.
        return hoped("was not started anew");
    }
    let has_settled = sandbox
        .running()
        .all(|container| container.created + gate.settle_time() <= Timestamp::now());
    match is_ready(gate.node, sandbox).await {
        _ if !has_settled => unready(),
        Ok(true) => Look::Good,
        // The kubelet can take a minute to tell an API server that was away about its own pod.
        Ok(false)
            if pod.name == API_SERVER
                && gate.baseline.has_local_api
                && local_api::check(gate.node).await.is_ok() =>
        {
            Look::Good
        }
        Ok(false) => unready(),
        // That it was away before is a doubt of its own.
        Err(_) if gate.baseline.api_trouble.is_some() => Look::Good,
        Err(_) if gate.baseline.has_local_api => unready(),
        Err(error) => gate.silence(&error),
    }
}

/// How its container last ended, if it has done so too often.
async fn keeps_crashing(
    gate: Gate<'_>,
    cri: &Cri,
    sandboxes: impl Iterator<Item = &Sandbox>,
    pod: &ReplacedPod,
    crashed: &mut BTreeSet<String>,
) -> Option<String> {
    // One pod may crash for as long as another is away, and in a rollback the bad pod may still be crashing.
    if gate.terms.trigger != Trigger::Change
        || gate.terms.after_boot
        || gate.baseline.static_pods.len() > 1
    {
        return None;
    }
    let is_new = |container: &&Container| {
        !pod.old_containers.contains(&container.id) && container.created >= gate.since()
    };
    let exited = sandboxes
        .flat_map(|sandbox| &sandbox.containers)
        .filter(|container| container.has_exited);
    for container in exited.filter(is_new) {
        if !crashed.contains(&container.id)
            && let Ok(ending) = cri.ending(&container.id).await
            && ending.exit() != Exit::Success
            && crashed.insert(container.id.clone())
            && crashed.len() > MOST_CRASHES
        {
            return Some(ending.description);
        }
    }
    None
}

/// `name` is `namespace/name`, without the node's.
pub async fn check(node: &LocalNode, name: &str) -> Finding {
    let disk = Snapshot::new(&node.root);
    let mut declared = static_pods(&disk, &node.kubelet_in(&disk)).into_iter();
    if !declared.any(|pod| format!("{}/{}", pod.namespace, pod.name) == name) {
        return Ok(());
    }
    let (_, sandboxes) = list(node)
        .await
        .map_err(|error| format!("the container runtime does not answer: {error}"))?;
    let full_name = format!("{name}-{}", node.name().await);
    let sandbox = of_pod(&sandboxes, &full_name).find(|sandbox| is_up(sandbox));
    match is_ready(
        node,
        sandbox.ok_or(format!("the static pod {name} does not run"))?,
    )
    .await
    {
        Ok(true) => Ok(()),
        Ok(false) => Err(format!("the static pod {name} is not Ready")),
        Err(error) => Err(format!("the API server is away ({error})")),
    }
}

/// Whether one of the pods whose manifests `plan` writes is in a crash loop.
pub fn is_any_crashing(plan: &Plan, sandboxes: &[Sandbox]) -> bool {
    let is_crashing = |sandbox: &Sandbox| {
        !is_up(sandbox)
            && sandbox
                .containers
                .iter()
                .any(|container| container.attempt > 0)
    };
    let names = plan
        .pods
        .iter()
        .map(|pod| format!("{}/{}-", pod.namespace, pod.name));
    names
        .into_iter()
        .any(|name| of_pod(sandboxes, &name).any(is_crashing))
}

async fn list(node: &LocalNode) -> Result<(Cri, Vec<Sandbox>), CriError> {
    let cri = runtime::connect(node).await?;
    let sandboxes = cri.sandboxes().await?;
    Ok((cri, sandboxes))
}

/// `name` may end before the node's name.
fn of_pod<'s>(sandboxes: &'s [Sandbox], name: &str) -> impl Iterator<Item = &'s Sandbox> {
    let is_it = move |sandbox: &&Sandbox| {
        sandbox.is_ready && sandbox.manifest_hash.is_some() && sandbox.pod.starts_with(name)
    };
    sandboxes.iter().filter(is_it)
}

fn is_up(sandbox: &Sandbox) -> bool {
    sandbox.running().next().is_some()
}

/// By its mirror pod. A node in no cluster has none to ask.
async fn is_ready(node: &LocalNode, sandbox: &Sandbox) -> Result<bool, ApiError> {
    if super::node::before(node).await?.is_none() {
        return Ok(true);
    }
    let is_its_mirror = |pod: &Pod| {
        pod.full_name() == sandbox.pod && pod.manifest_hash() == sandbox.manifest_hash.as_deref()
    };
    let mirrors = pods::listed(node).await?;
    Ok(mirrors
        .iter()
        .any(|pod| is_its_mirror(pod) && pod.is_wanted() && pod.status.is_ready()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_server_that_answers_is_ready_whatever_its_mirror_pod_says() {
        let lagging = Pod::default();
        assert!(counts_as_ready(API_SERVER, Some(&lagging), true));
        assert!(!counts_as_ready(API_SERVER, Some(&lagging), false));
        assert!(!counts_as_ready("kube-scheduler", Some(&lagging), true));
    }
}
