//! A Node that was Ready must be Ready again, with a Lease that the kubelet has renewed since the change.

use async_trait::async_trait;
use jiff::Timestamp;
use mcfgd_analysis::plan::Plan;
use mcfgd_api::ApiError;
use mcfgd_core::stored::{Baseline, Failure, Subject, Unverified};
use mcfgd_host::clock;

use super::{
    api::{INTERVAL, silence},
    probe::{Gate, Look, Looks, Probe, every},
};
use crate::reconcile::{fault::Fault, node::LocalNode};

pub struct NodeReady;

#[async_trait(?Send)]
impl Probe for NodeReady {
    async fn before(
        &self,
        node: &LocalNode,
        _: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        if !baseline.kubelet_is_healthy() {
            return Ok(());
        }
        match is_ready(node).await {
            Ok(is_ready) => baseline.node_ready = is_ready,
            Err(error) => baseline.api_trouble = Some(error.to_string()),
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        if !gate.baseline.kubelet_is_healthy() {
            return Vec::new();
        }
        if let Some(trouble) = &gate.baseline.api_trouble {
            let note = format!(
                "the Node and its pods were not watched, as the API server was away ({trouble})"
            );
            let unwatched = Look::Unverified(Unverified::new(Subject::Node, note));
            return vec![every(INTERVAL, async move || Ok(unwatched.clone()))];
        }
        if !gate.baseline.node_ready {
            return Vec::new();
        }
        let look = async move || {
            let started = gate
                .node
                .systemd
                .unit(gate.baseline.kubelet_unit())
                .await?
                .active_since;
            Ok(
                match what_lacks(gate.node, started.max(gate.terms.since)).await {
                    Ok(None) => Look::Good,
                    Ok(Some(lack)) => Look::Awaited(Failure::of_change(
                        gate.late(lack),
                        Some(gate.baseline.kubelet_unit()),
                    )),
                    Err(error) => silence(gate, &error),
                },
            )
        };
        vec![every(INTERVAL, look)]
    }
}

pub async fn is_ready(node: &LocalNode) -> Result<bool, ApiError> {
    let Some(api) = node.api().await? else {
        return Ok(false);
    };
    Ok(api.node().await?.is_some_and(|node| node.ready))
}

async fn what_lacks(node: &LocalNode, since: u64) -> Result<Option<&'static str>, ApiError> {
    let api = node.required_api().await?;
    if !api.node().await?.is_some_and(|node| node.ready) {
        return Ok(Some("the Node did not become Ready"));
    }
    // The kubelet stamps its Lease with this machine's clock.
    let renewed = api.lease_renewed().await?;
    let is_fresh = renewed.is_some_and(|renewed| renewed > Timestamp::now() - clock::since(since));
    Ok((!is_fresh).then_some("the kubelet did not renew its Lease"))
}
