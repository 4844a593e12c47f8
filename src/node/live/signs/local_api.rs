//! On a control-plane node, the API server that runs here must be ready, whichever one the node itself talks to.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use mcfgd_analysis::plan::static_pods;
use mcfgd_core::stored::{Failure, Sign};
use mcfgd_engine::gate::{Look, Series};
use mcfgd_host::{Snapshot, health};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    Finding,
    watch::{API_INTERVAL, Gate, every},
};
use crate::live::node::LocalNode;

/// The name of its static pod.
pub const API_SERVER: &str = "kube-apiserver";
const DEADLINE: Duration = Duration::from_secs(5);
const USUAL_PORT: u16 = 6443;
/// A server that allows no anonymous requests says no more than that it is up.
const UP: [u16; 3] = [200, 401, 403];

pub async fn before(node: &LocalNode) -> bool {
    address(node).is_some() && check(node).await.is_ok()
}

pub fn after(gate: Gate) -> Vec<Series> {
    if !gate.baseline.has_local_api {
        return Vec::new();
    }
    let look = async move || {
        let answer = match address(gate.node) {
            Some(address) => ask(address).await,
            None => Err("it has no manifest any more".to_owned()),
        };
        let late = |why| {
            format!(
                "{}: {why}",
                gate.late("this node's API server was not ready")
            )
        };
        Ok(answer.map_or_else(
            |why| Look::Awaited(Failure::of(Sign::LocalApiServer, late(why))),
            |()| Look::Good,
        ))
    };
    vec![every(Sign::LocalApiServer, API_INTERVAL, look)]
}

pub async fn check(node: &LocalNode) -> Finding {
    match address(node) {
        Some(address) => ask(address)
            .await
            .map_err(|why| format!("this node's API server is not ready: {why}")),
        None => Ok(()),
    }
}

/// From the flags in its manifest.
fn address(node: &LocalNode) -> Option<SocketAddr> {
    let disk = Snapshot::new(&node.root);
    let mut pods = static_pods(&disk, &node.kubelet_in(&disk)).into_iter();
    let pod = pods.find(|pod| pod.name == API_SERVER)?;
    let container = &pod.json["spec"]["containers"][0];
    let words = || {
        ["command", "args"]
            .into_iter()
            .filter_map(|key| container[key].as_array())
            .flatten()
            .filter_map(Value::as_str)
    };
    let flag = |name: &str| {
        words()
            .filter_map(|word| word.strip_prefix(name))
            .next_back()
    };
    let bound = flag("--bind-address=").and_then(|text| text.parse::<IpAddr>().ok());
    let host = bound
        .filter(|host| !host.is_unspecified())
        .unwrap_or(Ipv4Addr::LOCALHOST.into());
    let port = flag("--secure-port=").and_then(|text| text.parse().ok());
    Some(SocketAddr::new(host, port.unwrap_or(USUAL_PORT)))
}

async fn ask(address: SocketAddr) -> Finding {
    let url = format!("https://{address}/readyz");
    let answer = timeout(DEADLINE, health::get(&url, &BTreeMap::new())).await;
    let status = answer.map_err(|_| format!("{address} does not answer"))??;
    UP.contains(&status.as_u16())
        .then_some(())
        .ok_or(format!("/readyz gives {status}"))
}
