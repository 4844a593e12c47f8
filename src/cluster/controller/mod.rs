//! The controller: lead, follow the cluster, and make a pass whenever something that matters has changed.

mod access;
mod certificate;
mod conditions;
mod debounce;
mod decision;
mod effect;
mod history;
pub mod lease;
mod metrics;
mod node_edit;
mod object_status;
mod pass;
mod pool_status;
mod progress;
mod readiness;
mod rollout;
mod secrets;
#[cfg(test)]
mod simulation;
mod target;
mod unused;
mod writer;

use std::{convert::Infallible, path::Path, pin::pin, sync::atomic::Ordering, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use mcfgd_analysis::kubelet::Rules;
use mcfgd_api::{ApiError, Client};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use self::{debounce::Debounce, lease::Lease, pass::Controller};
use super::{
    backoff::Backoff,
    catalog::Inputs,
    crd,
    defaults::Workers,
    namespace::Namespace,
    view::{Effect, Update, View},
};

pub use self::metrics::Metrics;

/// For a page of large objects from a busy server.
const TIMEOUT: Duration = Duration::from_secs(30);
/// A pass looks at every node, so between two passes updates are gathered for this long for each node.
const REST_PER_NODE: Duration = Duration::from_micros(40);

/// Runs until `stop` completes. With no `kubeconfig` it uses its pod's ServiceAccount. It fails only if the
/// credentials are of no use at the start.
pub async fn run(
    kubeconfig: Option<&Path>,
    hostname: &str,
    rules: &Rules,
    workers: Workers,
    metrics: &Metrics,
    stop: impl Future<Output = ()>,
) -> Result<(), ApiError> {
    let mut client = connect(kubeconfig).await?;
    let mut lease = Lease::new(hostname);
    let mut backoff = Backoff::default();
    let mut stop = pin!(stop);
    if let Some(path) = kubeconfig {
        tokio::spawn(certificate::watch(path.to_owned(), metrics.clone()));
    }
    loop {
        let attempt = async {
            let started = Instant::now();
            let Err(error) = lead(&client, kubeconfig, &mut lease, rules, workers, metrics).await;
            metrics.stop_leading();
            tracing::warn!("{error}");
            sleep(backoff.after(started.elapsed())).await;
        };
        tokio::select! {
            () = attempt => {}
            () = &mut stop => break,
        }
        // The certificate may have been renewed.
        match connect(kubeconfig).await {
            Ok(fresh) => client = fresh,
            Err(error) => tracing::warn!("{error}"),
        }
    }
    if let Err(error) = lease.release(&client).await {
        tracing::warn!("{error}");
    }
    Ok(())
}

async fn connect(kubeconfig: Option<&Path>) -> Result<Client, ApiError> {
    match kubeconfig {
        Some(path) => Client::connect(path).await,
        None => Client::connect_in_pod(),
    }
}

async fn lead(
    client: &Client,
    kubeconfig: Option<&Path>,
    lease: &mut Lease,
    rules: &Rules,
    workers: Workers,
    metrics: &Metrics,
) -> Result<Infallible, ApiError> {
    check_crds(client, metrics).await?;
    let since = lease.acquire(client).await?;
    tracing::info!("leading");
    metrics.start_leading();
    let work = async {
        loop {
            // They may have been replaced while this controller stood by.
            check_crds(client, metrics).await?;
            follow(
                client.clone().with_timeout(TIMEOUT),
                rules,
                workers,
                metrics,
            )
            .await?;
        }
    };
    tokio::select! {
        biased;
        error = lease.keep(kubeconfig, since) => Err(error),
        result = work => result,
    }
}

/// An outage leaves the readiness as it was. A node's health gate would otherwise take it for harm to this pod.
async fn check_crds(client: &Client, metrics: &Metrics) -> Result<(), ApiError> {
    let verdict = crd::check_owner(&client.clone().with_timeout(TIMEOUT)).await?;
    metrics.is_ready.store(verdict.is_ok(), Ordering::Relaxed);
    verdict
}

/// Returns when everything must be listed again. One loop both reads and writes, so a pass sees its own writes.
async fn follow(
    client: Client,
    rules: &Rules,
    workers: Workers,
    metrics: &Metrics,
) -> Result<(), ApiError> {
    let (mut view, of_view) = View::load(&client, &Inputs::new()).await?;
    let (namespace, changes) = Namespace::load(&client).await?;
    view.namespace = namespace;
    let of_namespace = changes.map_ok(|(kind, change)| Update::Resource(kind, change));
    let mut updates = stream::select(of_view, of_namespace);
    let mut controller = Controller::new(client, view, rules, workers, metrics);
    let mut debounce = Debounce::default();
    let mut effect = Effect::Render;
    loop {
        let now = Instant::now();
        match effect {
            Effect::Reload => return Ok(()),
            Effect::Render => debounce.note_edit(now),
            Effect::Decide | Effect::Nothing => {}
        }
        if debounce.take_due(now) {
            controller.render();
        }
        let next = controller.pass().await;
        let wake = next.wake.into_iter().chain(debounce.due()).min();
        let rested = Instant::now() + REST_PER_NODE.mul_f64(controller.node_count() as f64);
        effect = next.effect;
        while effect == Effect::Nothing {
            effect = tokio::select! {
                Some(update) = updates.next() => controller.apply(update?),
                () = sleep_until(wake.unwrap_or(now)), if wake.is_some() => Effect::Decide,
            };
        }
        while let Ok(Some(update)) = timeout_at(rested, updates.next()).await {
            effect = effect.max(controller.apply(update?));
            if Instant::now() >= rested {
                break;
            }
        }
    }
}
