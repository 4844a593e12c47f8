//! The kubelet must not reject, evict or preempt a pod that was running.

use std::{collections::BTreeSet, time::Duration};

use futures_util::StreamExt;
use mcfgd_api::{ApiError, Delta, Loss, Pod, PodChanges};
use mcfgd_core::{
    base::text::{list, printable, shorten},
    stored::{Doubt, Failure, Sign},
};
use mcfgd_engine::gate::{Look, Series};
use tokio::time::{sleep, timeout};

use crate::live::signs::watch::{API_INTERVAL, Gate, every};

const LONGEST_MESSAGE: usize = 300;

pub fn watch(gate: Gate) -> Option<Series> {
    // A rollback cannot bring a pod back.
    if gate.baseline.running_pods.is_empty() || gate.terms.has_old_files() {
        return None;
    }
    let mut watch = Watch {
        gate,
        changes: None,
        undecided: BTreeSet::new(),
        lost: None,
    };
    Some(every(Sign::RunningPods, Duration::ZERO, async move || {
        Ok(watch.look().await)
    }))
}

/// The pods are watched and not polled, since a StatefulSet deletes a failed pod at once.
struct Watch<'a> {
    gate: Gate<'a>,
    changes: Option<PodChanges>,
    /// The names of pods that are ending, for a reason that the kubelet has yet to give.
    undecided: BTreeSet<String>,
    lost: Option<Failure>,
}

impl Watch<'_> {
    async fn look(&mut self) -> Look {
        let read = self.read_on().await;
        if let Some(failure) = self.lost.take() {
            return Look::Bad(failure);
        }
        if let Err(error) = read {
            sleep(API_INTERVAL).await;
            return self.gate.silence(&error);
        }
        if self.undecided.is_empty() {
            return Look::Good;
        }
        let note = self.gate.late(&format!(
            "the kubelet did not say why it ends {}",
            list(&self.undecided)
        ));
        Look::Hoped(Doubt::new(Sign::RunningPods, note))
    }

    /// Takes in the next change, if one comes soon.
    async fn read_on(&mut self) -> Result<(), ApiError> {
        let Some(mut changes) = self.changes.take() else {
            self.undecided.clear();
            let api = self.gate.node.required_api().await?;
            self.changes = Some(api.follow_pods(|pod| self.note(&pod)).await?);
            return Ok(());
        };
        match timeout(API_INTERVAL, changes.next())
            .await
            .ok()
            .flatten()
            .transpose()?
        {
            Some(Delta::Put(pod)) => self.note(&pod),
            Some(Delta::Gone(pod)) => {
                self.note(&pod);
                self.undecided.remove(&pod.full_name());
            }
            None => {}
        }
        self.changes = Some(changes);
        Ok(())
    }

    fn note(&mut self, pod: &Pod) {
        if !self.gate.baseline.running_pods.contains(&pod.metadata.uid) {
            return;
        }
        if pod.may_be_failing() {
            self.undecided.insert(pod.full_name());
        } else {
            self.undecided.remove(&pod.full_name());
        }
        if self.lost.is_none() {
            self.lost = failure(&self.gate, pod);
        }
    }
}

fn failure(gate: &Gate, pod: &Pod) -> Option<Failure> {
    let baseline = gate.baseline;
    let was_under_pressure = baseline
        .pressures
        .as_ref()
        .is_some_and(|pressures| !pressures.is_empty());
    let verb = match pod.loss()? {
        Loss::Evicted if was_under_pressure => return None,
        Loss::DeviceMissing if gate.terms.after_boot => return None,
        Loss::Evicted => "evicted",
        Loss::DeviceMissing | Loss::Rejected => "rejected",
    };
    let why = format!("{}: {}", pod.status.reason, pod.status.message);
    let cause = format!(
        "the kubelet {verb} the running pod {} ({})",
        pod.full_name(),
        shorten(&printable(&why), LONGEST_MESSAGE)
    );
    Some(gate.of_kubelet(Sign::RunningPods, cause))
}
