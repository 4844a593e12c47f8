//! The controller: lead, follow the cluster, and make a pass whenever something that matters has changed.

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
#[cfg(test)]
mod simulation;
mod target;
mod writer;

use std::{convert::Infallible, path::Path, pin::pin, time::Duration};

use futures_util::StreamExt;
use mcfgd_analysis::kubelet::Rules;
use mcfgd_api::{ApiError, Client};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use self::{debounce::Debounce, lease::Lease, pass::Controller};
use super::{
    backoff::Backoff,
    membership::Pools,
    view::{Effect, View},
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
    metrics: &Metrics,
    stop: impl Future<Output = ()>,
) -> Result<(), ApiError> {
    let mut client = connect(kubeconfig).await?;
    let mut lease = Lease::new(hostname);
    let mut backoff = Backoff::default();
    let mut stop = pin!(stop);
    loop {
        let attempt = async {
            let started = Instant::now();
            let Err(error) = lead(&client, kubeconfig, &mut lease, rules, metrics).await;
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
    metrics: &Metrics,
) -> Result<Infallible, ApiError> {
    let since = lease.acquire(client).await?;
    tracing::info!("leading");
    metrics.start_leading();
    let work = async {
        loop {
            follow(client.clone().with_timeout(TIMEOUT), rules, metrics).await?;
        }
    };
    tokio::select! {
        biased;
        error = lease.keep(kubeconfig, since) => Err(error),
        result = work => result,
    }
}

/// Returns when everything must be listed again. One loop both reads and writes, so a pass sees its own writes.
async fn follow(client: Client, rules: &Rules, metrics: &Metrics) -> Result<(), ApiError> {
    let (view, mut updates) = View::load(&client, &Pools::new()).await?;
    let mut controller = Controller::new(client, view, rules, metrics);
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
