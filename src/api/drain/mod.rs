//! Draining the node, one pass at a time.

mod decide;
mod outlook;
mod volumes;

use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use mcfgd_core::{
    base::{
        Diagnostic,
        text::{list, printable},
    },
    model::DrainPolicy,
    stored::{Blocker, DrainMemory, Now},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::{
    decide::{Clocks, Seen, Verdict, decide},
    volumes::DETACH_LIMIT,
};
use super::{
    error::ApiError,
    node::{Name, NodeApi},
    object::Pod,
};

pub use self::outlook::scratch_data_warning;

/// Evictions under way at once.
const PARALLEL: usize = 32;
/// The server retries an eviction for about 10 s while others change the same budget.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(15);

/// What came of one pass.
pub enum DrainStep {
    Pass {
        /// The node is drained when this is empty.
        remaining: Vec<Blocker>,
        /// A sentence for each pod whose protection was overruled in this pass.
        overrides: Vec<String>,
        /// Once the pods are gone, a sentence on the volumes that a reboot waits for.
        detaching: Option<String>,
        /// Once the node is drained, sentences on what was left on it.
        left: Vec<String>,
    },
    /// The cluster has no Node of this name, so it has put no pods here.
    NoNode(String),
    /// The machine may be a Node of another name, and full of pods.
    NameUnknown(Diagnostic),
}

/// The fields of [`DrainStep::Pass`] that apply once the pods are gone.
#[derive(Default)]
struct Ending {
    detaching: Option<String>,
    left: Vec<String>,
}

fn protected(pod: &Pod, reason: String, until: Option<Timestamp>) -> Blocker {
    Blocker {
        pod: name(pod),
        reason,
        until,
        terminating: false,
    }
}

fn unprotected(pod: &Pod, reason: &str) -> Blocker {
    Blocker {
        terminating: true,
        ..protected(pod, reason.to_owned(), None)
    }
}

fn terminating(pod: &Pod) -> Blocker {
    unprotected(pod, "it is terminating")
}

impl NodeApi {
    /// Cordons the node, removes every pod that may go now, and never waits for one.
    pub async fn drain_step(
        &self,
        policy: &DrainPolicy,
        reboots: bool,
        memory: &mut DrainMemory,
        now: impl Fn() -> Now,
    ) -> Result<DrainStep, ApiError> {
        if self.node().await?.is_none() {
            return Ok(match &self.name {
                Name::Known(name) => DrainStep::NoNode(name.clone()),
                Name::Guess(name) => DrainStep::NameUnknown(unknown_name(name)),
            });
        }
        let was_open = self.cordon().await?;
        if was_open {
            memory.forget_residents();
        }
        let pods = self.pods().await?;
        // The scheduler may bind one more pod before it sees a cordon that is only just made.
        if !was_open {
            memory.note_residents(pods.iter().map(|pod| pod.metadata.uid.clone()));
        }
        let now = now();
        let origin = memory.resume(&now);
        let clocks = Clocks::new(policy, origin, now.wall, memory.stepped());
        let elapsed = now.wall.duration_since(origin);
        let seen = Vec::from_iter(pods.iter().map(|pod| (pod, Seen::of(pod, memory, elapsed))));
        let verdicts = Vec::from_iter(pods.iter().zip(decide(&seen, &clocks)));
        let passes = verdicts
            .iter()
            .map(|(pod, verdict)| self.drain_pod(pod, verdict.clone(), &clocks));
        let (remaining, overrides): (Vec<_>, Vec<_>) =
            stream::iter(passes).buffered(PARALLEL).unzip().await;
        let remaining = Vec::from_iter(remaining.into_iter().flatten());
        let ending = if remaining.is_empty() {
            let empty_for = memory.note_empty(elapsed);
            self.end_drain(&verdicts, reboots, empty_for, &clocks)
                .await?
        } else {
            memory.note_occupied();
            Ending::default()
        };
        Ok(DrainStep::Pass {
            remaining,
            overrides: overrides.into_iter().flatten().collect(),
            detaching: ending.detaching,
            left: ending.left,
        })
    }

    /// For a node on which no pod has held the drain for `empty_for`.
    async fn end_drain(
        &self,
        verdicts: &[(&Pod, Verdict)],
        reboots: bool,
        empty_for: SignedDuration,
        clocks: &Clocks,
    ) -> Result<Ending, ApiError> {
        let with = |wanted: Verdict| {
            let found = verdicts.iter().filter(|(_, verdict)| *verdict == wanted);
            Vec::from_iter(found.map(|(pod, _)| *pod))
        };
        let mut volumes = Vec::new();
        if reboots {
            let mut staying = [with(Verdict::Skip), with(Verdict::Leave)].concat();
            staying.retain(|pod| !pod.has_ended());
            volumes = self.volumes_to_detach(&staying).await?;
        }
        if !volumes.is_empty() && empty_for < DETACH_LIMIT && !clocks.is_forced() {
            let sentence = format!(
                "the reboot waits up to {DETACH_LIMIT:#} for volumes to detach: {}",
                list(volumes.iter().map(|volume| printable(volume)))
            );
            return Ok(Ending {
                detaching: Some(sentence),
                left: Vec::new(),
            });
        }
        let names = |verdict| Vec::from_iter(with(verdict).into_iter().map(name));
        let mut left = Vec::new();
        for (reason, what, names) in [
            (
                "DrainLeftPods",
                "what came in spite of the cordon",
                names(Verdict::Leave),
            ),
            (
                "DrainLeftPods",
                "what is long past its deletion deadline",
                names(Verdict::Overdue),
            ),
            ("DrainLeftVolumes", "volumes that did not detach", volumes),
        ] {
            if !names.is_empty() {
                let sentence = format!("the drain left {what}: {}", printable(&list(names)));
                self.warn(reason, &sentence).await;
                left.push(sentence);
            }
        }
        Ok(Ending {
            detaching: None,
            left,
        })
    }

    async fn warn(&self, reason: &str, sentence: &str) {
        if let Err(error) = self.event(true, reason, sentence).await {
            tracing::warn!("{error}");
        }
    }

    /// A request that fails leaves its pod as a blocker, so that what was done to the others is still reported.
    async fn drain_pod(
        &self,
        pod: &Pod,
        verdict: Verdict,
        clocks: &Clocks,
    ) -> (Option<Blocker>, Option<String>) {
        let name = name(pod);
        let blocker = |reason: &str, until| Some(protected(pod, reason.to_owned(), until));
        let (setting, overruled) = match verdict {
            Verdict::Skip | Verdict::Leave | Verdict::Overdue => return (None, None),
            Verdict::Later => {
                return (
                    Some(unprotected(
                        pod,
                        "it is critical, so it goes after the others",
                    )),
                    None,
                );
            }
            Verdict::Terminating => return (Some(terminating(pod)), None),
            Verdict::Protected { reasons, until } => {
                return (blocker(&reasons.join(" and "), until), None);
            }
            Verdict::Evict { overruled } => match self.evict(pod, None).await {
                Ok(()) => ("doNotDisruptToleration", overruled),
                Err(refusal) => return (blocker(&refusal, clocks.force), None),
            },
            // Evicting first tells whether there is a budget to overrule.
            Verdict::Force {
                mut overruled,
                grace,
            } => {
                if let Err(refusal) = self.evict(pod, Some(grace)).await {
                    if let Err(error) = self.delete(pod, grace).await {
                        return (blocker(&error.to_string(), None), None);
                    }
                    overruled.push(refusal);
                }
                ("forceAfter", overruled)
            }
            Verdict::Hasten { grace } => match self.delete(pod, grace).await {
                Ok(()) => ("forceAfter", vec!["it was still terminating".to_owned()]),
                Err(error) => return (blocker(&error.to_string(), None), None),
            },
        };
        if overruled.is_empty() {
            return (Some(terminating(pod)), None);
        }
        let sentence = format!(
            "{setting} has passed, so {name} was removed although {}",
            overruled.join(" and ")
        );
        self.warn("DrainOverride", &sentence).await;
        (Some(terminating(pod)), Some(sentence))
    }

    /// The error is the reason for which the pod stays.
    async fn evict(&self, pod: &Pod, grace: Option<i64>) -> Result<(), String> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.metadata.namespace, "name": pod.metadata.name},
            "deleteOptions": delete_options(pod, grace),
        });
        let path = format!("{}/{}/eviction", collection(pod), pod.metadata.name);
        match self
            .client
            .clone()
            .with_timeout(EVICTION_TIMEOUT)
            .create("evict it", &path, &eviction)
            .await
        {
            Ok(IgnoredAny) => Ok(()),
            Err(error) if error.is_not_found() => Ok(()),
            Err(error) => Err(refusal(&error)),
        }
    }

    async fn delete(&self, pod: &Pod, grace: i64) -> Result<(), ApiError> {
        self.client
            .delete(
                "delete it",
                &collection(pod),
                &pod.metadata.name,
                &delete_options(pod, Some(grace)),
            )
            .await
    }
}

fn unknown_name(hostname: &str) -> Diagnostic {
    let cause = format!(
        "the node cannot be drained: its name is not known, and the cluster has no Node named {hostname}, which is its hostname"
    );
    Diagnostic::error(cause).help("set `nodeName` in /etc/mcfgd/config.yaml")
}

fn name(pod: &Pod) -> String {
    format!("{}/{}", pod.metadata.namespace, pod.metadata.name)
}

fn collection(pod: &Pod) -> String {
    format!("/api/v1/namespaces/{}/pods", pod.metadata.namespace)
}

/// The UID spares a pod that has taken this one's name, as a StatefulSet's does.
fn delete_options(pod: &Pod, grace: Option<i64>) -> Value {
    json!({"preconditions": {"uid": pod.metadata.uid}, "gracePeriodSeconds": grace})
}

/// A node may not read budgets, so a budget's name comes from the refusal.
fn refusal(error: &ApiError) -> String {
    let mut causes = error
        .status()
        .and_then(|status| status.details.as_ref())
        .into_iter()
        .flat_map(|d| &d.causes);
    match causes.find(|cause| cause.reason == "DisruptionBudget") {
        Some(cause) => match cause.message.strip_prefix("The disruption budget ") {
            Some(rest) => format!("the PodDisruptionBudget {}", rest.trim_end_matches('.')),
            None => format!("a PodDisruptionBudget protects it: {}", cause.message),
        },
        None => format!("its eviction failed: {}", error.cause()),
    }
}
