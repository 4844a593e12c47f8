//! The kubelet must complete a TLS handshake at the Node's address, and accept the cluster's certificates there.
//! `kubectl logs` and `exec` need both.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use mcfgd_api::{NodeView, client_certificate};
use mcfgd_core::stored::{Doubt, Failure, Sign};
use mcfgd_engine::gate::{Look, Series};
use mcfgd_host::health;
use serde_json::Value;
use tokio::{
    net::TcpStream,
    time::{Instant, timeout},
};

use super::{
    Finding, healthz, node,
    watch::{API_INTERVAL, Gate, Streak, every},
};
use crate::live::node::LocalNode;

const DEADLINE: Duration = Duration::from_secs(5);
/// A kubelet starts its two servers side by side. On a slow machine, healthz may answer long before the port is open.
const TO_OPEN_THE_PORT: Duration = Duration::from_secs(30);
const UNAUTHORIZED: u16 = 401;

/// `None` if there is no handshake, and otherwise whether the kubelet accepts the cluster's certificates.
pub async fn before(node: &LocalNode, view: Option<&NodeView>) -> Option<bool> {
    let address = view?.kubelet?;
    shake_hands(address).await.ok()?;
    Some(accepts_certificate(node, address).await == Some(true))
}

pub fn after(gate: Gate) -> Vec<Series> {
    if !gate.baseline.has_kubelet_port || !gate.baseline.kubelet_is_healthy() {
        return Vec::new();
    }
    let mut streak = Streak::default();
    vec![every(Sign::KubeletPort, API_INTERVAL, async move || {
        Ok(look(gate, &mut streak).await)
    })]
}

async fn look(gate: Gate<'_>, streak: &mut Streak) -> Look {
    // The change may have given the Node another address or port.
    let address = match node::before(gate.node).await {
        Ok(view) => view.and_then(|view| view.kubelet),
        Err(error) => return gate.silence(&error),
    };
    let began = Instant::now();
    let Err(why) = reach(address).await else {
        streak.end();
        return look_at_certificate(gate, address).await;
    };
    if awaits_certificate(gate.node, address).await {
        return Look::Hoped(Doubt::new(Sign::KubeletPort, with_approval(&why)));
    }
    // Silence is no refusal, since the machine may only be busy.
    let was_silent = began.elapsed() >= DEADLINE;
    // Until it answers on healthz, the kubelet is only starting.
    if was_silent
        || gate.baseline.healthz.after.is_none()
        || healthz::check(gate.node).await.is_err()
    {
        streak.end();
    }
    let failure = gate.of_kubelet(Sign::KubeletPort, why);
    streak.judge_after(TO_OPEN_THE_PORT, &gate, failure)
}

async fn look_at_certificate(gate: Gate<'_>, address: Option<SocketAddr>) -> Look {
    if let Some(address) = address.filter(|_| gate.baseline.kubelet_accepts_certificate)
        && accepts_certificate(gate.node, address).await == Some(false)
    {
        let cause = "the kubelet no longer accepts the cluster's certificates (`authentication.x509.clientCAFile`), \
                     so `kubectl logs` and `exec` fail";
        return Look::Bad(Failure::of(Sign::KubeletPort, cause));
    }
    Look::Good
}

/// The node's own certificate stands in for the API server's, which has the same CA. It need not be allowed anything.
async fn accepts_certificate(node: &LocalNode, address: SocketAddr) -> Option<bool> {
    let certificate = client_certificate(&node.connection().identity().kubelet_kubeconfig)?;
    let url = format!("https://{address}/healthz");
    let answer = timeout(
        DEADLINE,
        health::get_as(certificate, &url, &BTreeMap::new()),
    )
    .await;
    Some(answer.ok()?.ok()?.as_u16() != UNAUTHORIZED)
}

pub async fn check(node: &LocalNode) -> Finding {
    let Some(view) = node::current(node).await? else {
        return Ok(());
    };
    match reach(view.kubelet).await {
        Err(why) if awaits_certificate(node, view.kubelet).await => Err(with_approval(&why)),
        other => other,
    }
}

/// Someone may yet approve the kubelet's request, so that is no ground for a rollback.
async fn awaits_certificate(node: &LocalNode, address: Option<SocketAddr>) -> bool {
    let asks_for_one = node.kubelet().setting("serverTLSBootstrap") == Some(&Value::Bool(true));
    match address.filter(|_| asks_for_one) {
        Some(address) => timeout(DEADLINE, TcpStream::connect(address))
            .await
            .is_ok_and(|connection| connection.is_ok()),
        None => false,
    }
}

fn with_approval(why: &str) -> String {
    format!("{why}; with `serverTLSBootstrap`, its request in `kubectl get csr` must be approved")
}

async fn reach(address: Option<SocketAddr>) -> Finding {
    let address = address.ok_or("the Node has no address, so `kubectl logs` and `exec` fail")?;
    let failed = |why| {
        format!(
            "the kubelet completes no TLS handshake at {address}, so `kubectl logs` and `exec` fail ({why})"
        )
    };
    shake_hands(address).await.map_err(failed)
}

/// Any answer will do, since mcfgd shows no credentials.
async fn shake_hands(address: SocketAddr) -> Finding {
    let url = format!("https://{address}/healthz");
    let answer = timeout(DEADLINE, health::get(&url, &BTreeMap::new())).await;
    answer
        .map_err(|_| "it does not answer".to_owned())?
        .map(drop)
}
