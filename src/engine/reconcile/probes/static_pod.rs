//! A static pod whose manifest was patched must come back Ready.

use async_trait::async_trait;
use mcfgd_analysis::plan::{Cause, Plan};
use mcfgd_api::ApiError;
use mcfgd_core::stored::{Baseline, Failure, PatchedPod, Subject, Unverified};

use super::{
    api::{INTERVAL, silence},
    probe::{Gate, Look, Looks, Probe, every},
};
use crate::reconcile::{
    fault::Fault,
    node::{Event, LocalNode},
};

pub struct StaticPods;

#[async_trait(?Send)]
impl Probe for StaticPods {
    async fn before(
        &self,
        node: &LocalNode,
        plan: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        if plan.pods.is_empty() {
            return Ok(());
        }
        match patched_pods(node, plan).await {
            Ok(pods) => baseline.static_pods = pods,
            Err(error) => node.tell(Event::Trouble(&format!(
                "{error}; the static pod will not be watched"
            ))),
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        let watch = |pod: &'a PatchedPod| {
            every(INTERVAL, async move || {
                Ok(look(gate, pod)
                    .await
                    .unwrap_or_else(|error| silence(gate, &error)))
            })
        };
        gate.baseline.static_pods.iter().map(watch).collect()
    }
}

async fn patched_pods(node: &LocalNode, plan: &Plan) -> Result<Vec<PatchedPod>, ApiError> {
    let mut pods = Vec::new();
    let Some(api) = node.api().await? else {
        return Ok(pods);
    };
    if api.node().await?.is_none() {
        return Ok(pods);
    }
    for pod in &plan.pods {
        let mirror = api.mirror_pod(&pod.namespace, &pod.name).await?;
        pods.push(PatchedPod {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            was_ready: mirror.as_ref().is_some_and(|mirror| mirror.ready),
            old_hash: match pod.cause {
                Cause::Desired => mirror.map(|mirror| mirror.config_hash),
                // After the platform's rewrite the pod is being replaced anyway, perhaps by the same one in the end.
                _ => None,
            },
        });
    }
    Ok(pods)
}

async fn look(gate: &Gate<'_>, pod: &PatchedPod) -> Result<Look, ApiError> {
    let mirror = gate
        .node
        .required_api()
        .await?
        .mirror_pod(&pod.namespace, &pod.name)
        .await?;
    let late = |how| gate.late(&format!("the static pod {} {how}", pod.name));
    let hoped = |how| Look::Hoped(Unverified::new(Subject::Change, late(how)));
    Ok(match mirror.filter(|mirror| mirror.ready) {
        Some(_) if gate.terms.occasion.has_old_files() => Look::Good,
        Some(mirror) if Some(&mirror.config_hash) != pod.old_hash.as_ref() => Look::Good,
        // A patch that only spells out defaults gives the kubelet no reason to.
        Some(_) => hoped("was not started anew"),
        None if pod.was_ready => Look::Awaited(Failure::of_change(
            late("did not come back Ready"),
            Some(gate.baseline.kubelet_unit()),
        )),
        None => hoped("did not come back Ready"),
    })
}
