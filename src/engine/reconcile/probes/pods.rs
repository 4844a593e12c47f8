//! The kubelet must not reject or evict a pod that was running. Pods that end by themselves do not count.

use std::{collections::BTreeSet, time::Duration};

use async_trait::async_trait;
use futures_util::StreamExt;
use mcfgd_analysis::plan::Plan;
use mcfgd_api::{ApiError, Delta, Loss, Pod, PodChanges};
use mcfgd_core::{
    base::text::{list, printable, shorten},
    stored::{Baseline, Failure, Subject, Unverified},
};
use tokio::time::{sleep, timeout};

use super::{
    api::{INTERVAL, silence},
    probe::{Gate, Look, Looks, Probe, every},
};
use crate::reconcile::{fault::Fault, node::LocalNode};

const LONGEST_MESSAGE: usize = 300;

pub struct RunningPods;

#[async_trait(?Send)]
impl Probe for RunningPods {
    async fn before(
        &self,
        node: &LocalNode,
        _: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        if baseline.kubelet_is_healthy()
            && baseline.api_trouble.is_none()
            && node.cluster().is_some()
        {
            match async { node.required_api().await?.running_pods().await }.await {
                Ok(uids) => baseline.running_pods = uids,
                Err(error) => baseline.api_trouble = Some(error.to_string()),
            }
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        let has_pods = !gate.baseline.running_pods.is_empty() && gate.baseline.kubelet_is_healthy();
        // A rollback cannot bring a pod back.
        if !has_pods || gate.terms.occasion.has_old_files() {
            return Vec::new();
        }
        let mut watch = Watch {
            gate,
            changes: None,
            undecided: BTreeSet::new(),
            lost: None,
        };
        vec![every(Duration::ZERO, async move || Ok(watch.look().await))]
    }
}

/// The pods are watched and not polled, since a StatefulSet deletes a failed pod at once.
struct Watch<'a> {
    gate: &'a Gate<'a>,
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
            sleep(INTERVAL).await;
            return silence(self.gate, &error);
        }
        if self.undecided.is_empty() {
            return Look::Good;
        }
        let note = self.gate.late(&format!(
            "the kubelet did not say why it ends {}",
            list(&self.undecided)
        ));
        Look::Hoped(Unverified::new(Subject::Change, note))
    }

    /// Takes in the next change, if one comes soon.
    async fn read_on(&mut self) -> Result<(), ApiError> {
        let Some(mut changes) = self.changes.take() else {
            self.undecided.clear();
            let api = self.gate.node.required_api().await?;
            self.changes = Some(api.follow_pods(|pod| self.note(&pod)).await?);
            return Ok(());
        };
        match timeout(INTERVAL, changes.next())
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
            self.lost = failure(self.gate, pod);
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
    Some(Failure::of_change(
        cause,
        Some(gate.baseline.kubelet_unit()),
    ))
}
