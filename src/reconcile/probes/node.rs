//! A Node that was Ready must be Ready again, with a Lease that the kubelet has renewed since the change.

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    api::{INTERVAL, silence},
    probe::{Gate, Look, Looks, Probe, every},
};
use crate::{
    api::ApiError,
    host::clock,
    kubelet,
    plan::Plan,
    reconcile::{
        fault::Fault,
        node::{Event, Node},
    },
    store::{Baseline, Failure},
};

pub struct NodeReady;

#[async_trait(?Send)]
impl Probe for NodeReady {
    async fn before(&self, node: &Node, _: &Plan, baseline: &mut Baseline) -> Result<(), Fault> {
        if !baseline.is_healthy(kubelet::UNIT) {
            return Ok(());
        }
        match is_ready(node).await {
            Ok(is_ready) => baseline.node_ready = is_ready,
            Err(error) => node.tell(Event::Trouble(&format!(
                "{error}; the Node's readiness will not be checked"
            ))),
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        if !gate.baseline.node_ready || !gate.baseline.is_healthy(kubelet::UNIT) {
            return Vec::new();
        }
        let look = async move || {
            let started = gate.node.systemd.unit(kubelet::UNIT).await?.active_since;
            Ok(
                match what_lacks(gate.node, started.max(gate.terms.since)).await {
                    Ok(None) => Look::Good,
                    Ok(Some(lack)) => {
                        Look::Awaited(Failure::of_change(gate.late(lack), Some(kubelet::UNIT)))
                    }
                    Err(error) => silence(gate, &error),
                },
            )
        };
        vec![every(INTERVAL, look)]
    }
}

async fn is_ready(node: &Node) -> Result<bool, ApiError> {
    let Some(api) = node.api().await? else {
        return Ok(false);
    };
    Ok(api.node().await?.is_some_and(|node| node.ready))
}

async fn what_lacks(node: &Node, since: u64) -> Result<Option<&'static str>, ApiError> {
    let api = node.required_api().await?;
    if !api.node().await?.is_some_and(|node| node.ready) {
        return Ok(Some("the Node did not become Ready"));
    }
    // The kubelet stamps its Lease with this machine's clock.
    let renewed = api.lease_renewed().await?;
    let is_fresh = renewed.is_some_and(|renewed| renewed > Timestamp::now() - clock::since(since));
    Ok((!is_fresh).then_some("the kubelet did not renew its Lease"))
}
