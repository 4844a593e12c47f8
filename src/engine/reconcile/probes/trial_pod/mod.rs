//! After a restart of the kubelet or the runtime, a new pod must start.
//!
//! The trial pod is a static pod, so it needs no API server. It runs the image that the runtime makes sandboxes from.

mod attempt;
mod manifest;
mod site;

use std::time::Duration;

use async_trait::async_trait;
use mcfgd_analysis::plan::Plan;
use mcfgd_core::stored::{Baseline, Failure, Network, Subject, Trial, Unverified, WorkingTrial};

use self::{
    attempt::{Attempt, INTERVAL, Progress},
    site::Site,
};
use super::probe::{Gate, Look, Looks, Occasion, Probe, every};
use crate::{
    reconcile::{
        fault::Fault,
        node::{Event, LocalNode},
    },
    store::Store,
};

pub use self::manifest::sweep;

/// Where a pod is not known to start, a longer wait would only hold up the change that may be its cure.
const SHORT_PATIENCE: Duration = Duration::from_secs(30);

pub struct TrialPod;

#[async_trait(?Send)]
impl Probe for TrialPod {
    async fn before(
        &self,
        node: &LocalNode,
        plan: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        let is_needed = plan.changes_kubelet()
            || baseline.needs_trial(plan.actions.iter().map(|it| &it.action));
        if node.settings.trial_pod && is_needed && baseline.kubelet_is_healthy() {
            baseline.trial = match try_out(node).await {
                Ok(working) => Trial::Worked(working),
                Err(why) => {
                    node.tell(Event::Trouble(&format!("before the change, {why}")));
                    Trial::DidNotWork
                }
            };
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        match &gate.baseline.trial {
            _ if !gate.node.settings.trial_pod => Vec::new(),
            Trial::Worked(before) => {
                let mut stage = Stage::Waiting;
                vec![every(INTERVAL, async move || {
                    Ok(look(gate, before, &mut stage).await)
                })]
            }
            // The change may be the cure.
            Trial::DidNotWork if !gate.terms.occasion.has_old_files() => {
                let mut has_started = false;
                let look = async move || {
                    if !has_started && let Err(why) = try_out(gate.node).await {
                        return Ok(Look::Unverified(untried(&why)));
                    }
                    has_started = true;
                    Ok(Look::Good)
                };
                vec![every(INTERVAL, look)]
            }
            Trial::DidNotWork | Trial::NotNeeded => Vec::new(),
        }
    }

    fn is_passive(&self, baseline: &Baseline) -> bool {
        !matches!(baseline.trial, Trial::Worked(_))
    }
}

fn untried(why: &str) -> Unverified {
    Unverified::new(
        Subject::TrialPod,
        format!("{why}; `trialPod: false` turns the trial off"),
    )
}

fn impossible(why: String) -> String {
    format!("no trial pod was started, as {why}")
}

fn short_patience(node: &LocalNode) -> Duration {
    let most = node.settings.start_timeout;
    most.min(SHORT_PATIENCE.max(most / 3))
}

/// Finds out whether a pod starts now, and on which network.
pub async fn try_out(node: &LocalNode) -> Result<WorkingTrial, String> {
    let site = Site::find(node).await.map_err(impossible)?;
    let failed = |error| impossible(format!("the container runtime failed: {error}"));
    let image = site.cri.idle_image().await.map_err(failed)?;
    let image =
        image.ok_or_else(|| impossible("the sandbox image is not on the node".to_owned()))?;
    let start = async |network| {
        site.check_room(node).await.map_err(impossible)?;
        let attempt = Attempt::begin(node, &site, &image, network).map_err(impossible)?;
        let started = attempt.finish(short_patience(node)).await;
        started.map_err(|why| format!("a trial pod did not start: {why}"))
    };
    let network = if has_pod_network(node, &site).await && start(Network::Pod).await.is_ok() {
        Network::Pod
    } else {
        start(Network::Host).await?;
        Network::Host
    };
    Ok(WorkingTrial {
        image,
        network,
        pod_limit: site.pod_limit,
    })
}

/// Whether a pod has run on the pod network in this boot, and that network is still ready.
///
/// A runtime calls its network ready once it has a configuration, working or not. That is not enough to try it, since
/// a sandbox whose network plugin fails cannot be removed either.
async fn has_pod_network(node: &LocalNode, site: &Site) -> bool {
    let is_ready = site
        .cri
        .readiness()
        .await
        .is_ok_and(|readiness| readiness.network.is_ok());
    is_ready
        && remember_pod_network(node, site)
            .await
            .inspect_err(|fault| tracing::warn!("{fault}"))
            .unwrap_or(false)
}

async fn remember_pod_network(node: &LocalNode, site: &Site) -> Result<bool, Fault> {
    let notes = Store::open(&node.root)?.fallback;
    if !notes.has_seen_pod_network()? && site.cri.uses_pod_network().await.unwrap_or(false) {
        notes.note_pod_network()?;
    }
    Ok(notes.has_seen_pod_network()?)
}

/// A drain takes away the pods which show that the pod network works, so this looks at them first.
pub async fn before_drain(node: &LocalNode) {
    if node.settings.trial_pod
        && let Ok(site) = Site::find(node).await
    {
        has_pod_network(node, &site).await;
    }
}

enum Stage<'a> {
    /// For the runtime to answer, or for room.
    Waiting,
    Trying(Box<Attempt<'a>>),
    Passed,
}

async fn look<'a>(gate: &Gate<'a>, before: &WorkingTrial, stage: &mut Stage<'a>) -> Look {
    let failure = |cause| Failure::of_change(cause, Some(gate.baseline.kubelet_unit()));
    let progress = match stage {
        Stage::Passed => return Look::Good,
        Stage::Trying(attempt) => attempt.look().await,
        Stage::Waiting => match begin(gate.node, before).await {
            // A recheck has only this one look.
            Ok(attempt) if gate.terms.occasion == Occasion::Recheck => attempt
                .finish(short_patience(gate.node))
                .await
                .map_or_else(Progress::Failed, |()| Progress::Started),
            Ok(attempt) => {
                *stage = Stage::Trying(Box::new(attempt));
                return Look::Settling;
            }
            Err(Obstacle::NoRoom(why)) if gate.has_settled() => {
                return Look::Unverified(untried(&impossible(why)));
            }
            Err(Obstacle::NoRoom(why) | Obstacle::Other(why)) => {
                tokio::time::sleep(INTERVAL * 5).await;
                return Look::Hoped(untried(&impossible(why)));
            }
        },
    };
    match progress {
        Progress::Started => {
            *stage = Stage::Passed;
            Look::Good
        }
        Progress::Pending(why) => Look::Awaited(failure(format!(
            "{}: {why}",
            gate.late("a trial pod did not start")
        ))),
        Progress::Failed(why) => Look::Bad(failure(format!("a trial pod could not start: {why}"))),
    }
}

enum Obstacle {
    NoRoom(String),
    /// Such as a runtime that is still starting.
    Other(String),
}

async fn begin<'a>(node: &'a LocalNode, before: &WorkingTrial) -> Result<Attempt<'a>, Obstacle> {
    let mut site = Site::find(node).await.map_err(Obstacle::Other)?;
    site.cri
        .readiness()
        .await
        .map_err(|error| Obstacle::Other(error.to_string()))?;
    // A kubelet that was not restarted still has its old limit.
    site.pod_limit = site.pod_limit.min(before.pod_limit);
    site.check_room(node).await.map_err(Obstacle::NoRoom)?;
    Attempt::begin(node, &site, &before.image, before.network).map_err(Obstacle::NoRoom)
}
