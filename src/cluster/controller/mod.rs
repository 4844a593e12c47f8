//! The controller: lead, follow the cluster, and make a pass whenever something that matters has changed.

mod conditions;
pub mod lease;
mod object_status;
mod pass;
mod pool_status;
mod writer;

use std::{convert::Infallible, path::Path, pin::pin, time::Duration};

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use self::{lease::Lease, pass::Controller};
use super::{
    backoff::Backoff,
    membership::Pools,
    view::{Effect, View},
};
use crate::{
    api::{ApiError, Client},
    kubelet::Rules,
};

/// For a page of large objects from a busy server.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Objects are rendered once they have been left alone this long, so that what one `kubectl apply` brings, such as
/// a file and its policy, makes one rendering.
const QUIET: Duration = Duration::from_secs(2);
/// Steady edits put a rendering off for no longer than this.
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// A pass looks at every node, so between two passes updates are gathered for this long for each node.
const REST_PER_NODE: Duration = Duration::from_micros(40);

/// Runs until `stop` completes. It fails only if the kubeconfig is of no use at the start.
pub async fn run(
    kubeconfig: &Path,
    hostname: &str,
    rules: &Rules,
    stop: impl Future<Output = ()>,
) -> Result<(), ApiError> {
    let mut client = Client::connect(kubeconfig).await?;
    let (mut lease, mut backoff, mut stop) = (Lease::new(hostname), Backoff::default(), pin!(stop));
    loop {
        let attempt = async {
            let started = Instant::now();
            let Err(error) = lead(&client, &mut lease, rules).await;
            tracing::warn!("{error}");
            sleep(backoff.after(started.elapsed())).await;
        };
        tokio::select! {
            () = attempt => {}
            () = &mut stop => break,
        }
        // The certificate may have been renewed.
        match Client::connect(kubeconfig).await {
            Ok(fresh) => client = fresh,
            Err(error) => tracing::warn!("{error}"),
        }
    }
    if let Err(error) = lease.release(&client).await {
        tracing::warn!("{error}");
    }
    Ok(())
}

async fn lead(client: &Client, lease: &mut Lease, rules: &Rules) -> Result<Infallible, ApiError> {
    let since = lease.acquire(client).await?;
    tracing::info!("leading");
    let work = async {
        loop {
            follow(client.clone().with_timeout(TIMEOUT), rules).await?;
        }
    };
    tokio::select! {
        biased;
        error = lease.hold(client, since) => Err(error),
        result = work => result,
    }
}

/// Returns when everything must be listed again. One loop both reads and writes, so a pass sees its own writes.
async fn follow(client: Client, rules: &Rules) -> Result<(), ApiError> {
    let (view, mut updates) = View::load(&client, &Pools::new()).await?;
    let mut controller = Controller::new(client, view);
    // When the first and the last edit that is not rendered yet came.
    let mut edits = Some((Instant::now(), Instant::now()));
    let mut effect = Effect::Nothing;
    loop {
        let now = Instant::now();
        match effect {
            Effect::Reload => return Ok(()),
            Effect::Render => edits = Some((edits.map_or(now, |(first, _)| first), now)),
            Effect::Decide | Effect::Nothing => {}
        }
        let render_at = edits.map(|(first, last)| (last + QUIET).min(first + LONGEST_DELAY));
        if render_at.is_some_and(|at| at <= now) {
            controller.render(rules);
            edits = None;
        }
        let wake;
        (effect, wake) = controller.pass(edits.is_none()).await;
        let wake = wake
            .into_iter()
            .chain(render_at.filter(|_| edits.is_some()))
            .min();
        let rested = Instant::now() + REST_PER_NODE.mul_f64(controller.view.nodes.len() as f64);
        while effect == Effect::Nothing {
            effect = tokio::select! {
                Some(update) = updates.next() => controller.view.apply(update?),
                () = sleep_until(wake.unwrap_or(now)), if wake.is_some() => Effect::Decide,
            };
        }
        while let Ok(Some(update)) = timeout_at(rested, updates.next()).await {
            effect = effect.max(controller.view.apply(update?));
            if Instant::now() >= rested {
                break;
            }
        }
    }
}
