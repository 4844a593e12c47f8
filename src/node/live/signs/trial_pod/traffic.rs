//! A new pod must reach what one reached before. It knows no neighbour and has no connection yet, so it meets broken
//! forwarding, NAT and firewall rules at once, where a running pod meets them only later.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use mcfgd_core::{
    base::{HostPath, text},
    stored::{Destination, Doubt, Failure, Sign},
};
use mcfgd_engine::gate::Look;
use mcfgd_host::{cri::Cri, pod_network::PodNetwork};
use serde_json::Value;
use tokio::time::timeout;

use crate::live::{
    node::LocalNode,
    signs::{
        Finding,
        watch::{Gate, Streak},
    },
};

const ALL: [Destination; 3] = [
    Destination::ApiService,
    Destination::ClusterDns,
    Destination::NameServers,
];
/// Before a change. What is slower than this is not asked for afterwards, when it gets longer.
const PROMPT: Duration = Duration::from_millis(500);
const PATIENT: Duration = Duration::from_secs(2);
/// A network plugin may take a few seconds to let a new pod's traffic through.
const CERTAIN_AFTER: Duration = Duration::from_secs(15);

pub async fn reached(node: &LocalNode, cri: &Cri, sandbox: &str) -> BTreeSet<Destination> {
    let findings = ALL.map(|it| reach(node, cri, sandbox, it, PROMPT));
    let findings = ALL.into_iter().zip(join_all(findings).await);
    findings
        .filter_map(|(destination, finding)| finding.is_ok().then_some(destination))
        .collect()
}

pub async fn look(
    gate: Gate<'_>,
    cri: &Cri,
    sandbox: &str,
    wanted: &BTreeSet<Destination>,
    streak: &mut Streak,
) -> Look {
    for &destination in wanted {
        let Err(why) = reach(gate.node, cri, sandbox, destination, PATIENT).await else {
            continue;
        };
        let sign = Sign::Traffic(destination);
        let cause = format!("{} ({why})", cut_off(destination));
        // Its pods may have been on this node, and cannot return while that is cordoned.
        if gate.terms.after_boot && destination == Destination::ClusterDns {
            return Look::Hoped(Doubt::new(sign, cause));
        }
        let failure = Failure::of(sign, cause).if_it_recurs();
        return streak.judge_after(CERTAIN_AFTER, &gate, failure);
    }
    Look::Good
}

pub fn cut_off(destination: Destination) -> String {
    let name = match destination {
        Destination::ApiService => "the Service `kubernetes`",
        Destination::ClusterDns => "the cluster's DNS",
        Destination::NameServers => "the node's name servers",
    };
    format!("a new pod does not reach {name}")
}

async fn reach(
    node: &LocalNode,
    cri: &Cri,
    sandbox: &str,
    destination: Destination,
    patience: Duration,
) -> Finding {
    let network = cri.network_of(sandbox).await;
    let network = network.map_err(|error| format!("the container runtime failed: {error}"))?;
    match destination {
        Destination::ApiService => {
            let address = async { node.required_api().await?.api_service().await };
            let address = address.await.map_err(|error| error.to_string())?;
            let address = address.ok_or("there is no such Service")?;
            match timeout(patience, network.connect(address)).await {
                Ok(connected) => connected.map_err(|error| format!("{address}: {error}")),
                Err(_) => Err(format!("{address} does not answer")),
            }
        }
        Destination::ClusterDns => ask_any(&network, &cluster_dns(node), patience).await,
        Destination::NameServers => ask_any(&network, &name_servers(node)?, patience).await,
    }
}

async fn ask_any(network: &PodNetwork, servers: &[IpAddr], patience: Duration) -> Finding {
    if servers.is_empty() {
        return Err("the kubelet gives pods none".to_owned());
    }
    let answers = servers
        .iter()
        .map(|server| network.ask_name_server(*server));
    let any = FuturesUnordered::from_iter(answers).any(async |answer| answer.is_ok());
    match timeout(patience, any).await {
        Ok(true) => Ok(()),
        Ok(false) | Err(_) => Err(format!("no answer from {}", text::list(servers))),
    }
}

fn cluster_dns(node: &LocalNode) -> Vec<IpAddr> {
    let kubelet = node.kubelet();
    let listed = kubelet.setting("clusterDNS").and_then(Value::as_array);
    let address = |server: &Value| server.as_str()?.parse().ok();
    listed.into_iter().flatten().filter_map(address).collect()
}

fn name_servers(node: &LocalNode) -> Result<Vec<IpAddr>, String> {
    let kubelet = node.kubelet();
    let named = kubelet.setting("resolvConf").and_then(Value::as_str);
    let path = HostPath::clean(named.unwrap_or("/etc/resolv.conf"));
    let content = node.root.tree().read(&path);
    let content = content.map_err(|error| format!("cannot read {path}: {error}"))?;
    let address = |line: &str| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == "nameserver")?;
        words.next()?.parse().ok()
    };
    let text = String::from_utf8_lossy(content.as_deref().unwrap_or_default());
    Ok(text.lines().filter_map(address).collect())
}
