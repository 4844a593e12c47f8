//! A Node that was Ready must be Ready again, with a Lease that the kubelet renews, and with no new shortage of
//! memory, disk or process IDs.

use jiff::Timestamp;
use mcfgd_api::{ApiError, NodeView};
use mcfgd_core::stored::{Doubt, Sign};
use mcfgd_engine::{
    Fault,
    gate::{Look, Series},
};
use mcfgd_host::clock;

use super::{
    Finding,
    watch::{API_INTERVAL, Gate, every, once},
};
use crate::live::node::LocalNode;

/// The kubelet renews its Lease this often within the Lease's duration.
const RENEWALS: u32 = 4;

/// `None` on a node that is in no cluster, or has yet to register.
pub async fn before(node: &LocalNode) -> Result<Option<NodeView>, ApiError> {
    match node.api().await? {
        Some(api) => api.node().await,
        None => Ok(None),
    }
}

pub fn after(gate: Gate) -> Vec<Series> {
    let baseline = gate.baseline;
    if let Some(trouble) = baseline
        .api_trouble
        .as_ref()
        .filter(|_| !gate.terms.has_old_files())
    {
        let reason = format!(
            "the Node and its pods were not watched, as the API server was away ({trouble})"
        );
        return vec![once(Sign::ApiServer, async {
            Ok(Look::Doubted(Doubt::new(Sign::ApiServer, reason)))
        })];
    }
    let mut series = Vec::new();
    if baseline.kubelet_is_healthy() && baseline.node_ready {
        series.push(every(Sign::Node, API_INTERVAL, async move || {
            look_at_readiness(gate).await
        }));
    }
    // A condition outlasts its cause by minutes, so it says nothing about a rollback.
    if let Some(earlier) = baseline
        .pressures
        .as_ref()
        .filter(|_| !gate.terms.has_old_files())
    {
        series.push(every(Sign::Pressure, API_INTERVAL, async move || {
            Ok(look_at_pressure(gate, earlier).await)
        }));
    }
    series
}

async fn look_at_readiness(gate: Gate<'_>) -> Result<Look, Fault> {
    let started = gate
        .node
        .systemd
        .unit(gate.baseline.kubelet_unit())
        .await?
        .active_since;
    Ok(match what_lacks(gate, started).await {
        Ok(None) => Look::Good,
        Ok(Some(lack)) => Look::Awaited(gate.of_kubelet(Sign::Node, gate.late(lack))),
        Err(error) => gate.silence(&error),
    })
}

/// `started` is when the kubelet did, in microseconds since boot.
async fn what_lacks(gate: Gate<'_>, started: u64) -> Result<Option<&'static str>, ApiError> {
    let api = gate.node.required_api().await?;
    if !api.node().await?.is_some_and(|node| node.ready) {
        return Ok(Some("the Node did not become Ready"));
    }
    if gate.baseline.is_quick {
        return Ok(None);
    }
    let is_fresh = api.lease().await?.is_some_and(|lease| {
        // A kubelet renews at its start. The next renewal is waited for only if it surely comes in time.
        let comes_in_time = lease.duration / RENEWALS * 2 <= gate.node.settings.start_timeout;
        let since = if comes_in_time {
            started.max(gate.terms.since)
        } else {
            started
        };
        // The kubelet stamps its Lease with this machine's clock.
        lease.renewed > Timestamp::now() - clock::since(since)
    });
    Ok((!is_fresh).then_some("the kubelet did not renew its Lease"))
}

async fn look_at_pressure(gate: Gate<'_>, earlier: &[String]) -> Look {
    match before(gate.node).await {
        Ok(view) => {
            let mut now = view.into_iter().flat_map(|view| view.pressures);
            let new = now.find(|pressure| !earlier.contains(pressure));
            new.map_or(Look::Good, |new| {
                Look::Bad(gate.of_kubelet(Sign::Pressure, format!("the Node now has {new}")))
            })
        }
        Err(error) => gate.silence(&error),
    }
}

/// `None` on a node that is in no cluster any more.
pub async fn current(node: &LocalNode) -> Result<Option<NodeView>, String> {
    before(node)
        .await
        .map_err(|error| format!("the API server is away ({error})"))
}

pub async fn check_ready(node: &LocalNode) -> Finding {
    match current(node).await? {
        Some(view) if !view.ready => Err("the Node is not Ready".to_owned()),
        _ => Ok(()),
    }
}

pub async fn check_pressure(node: &LocalNode) -> Finding {
    let pressure = current(node)
        .await?
        .and_then(|mut view| view.pressures.pop());
    pressure.map_or(Ok(()), |pressure| Err(format!("the Node has {pressure}")))
}
