//! What becomes of the pods on a node.

use futures_util::stream::BoxStream;
use mcfgd_core::{base::text::printable, model::Selector};

use super::{
    error::ApiError,
    node::NodeApi,
    object::{Pod, Probe},
    watch::{Delta, Query},
};

/// A page holds all the pods that a node can have.
const PAGE: u32 = 1000;

pub type PodChanges = BoxStream<'static, Result<Delta<Pod>, ApiError>>;

/// Why the kubelet ended a pod that would otherwise still run.
#[derive(Debug, PartialEq, Eq)]
pub enum Loss {
    /// The node was short of memory, disk or process IDs.
    Evicted,
    /// A device plugin had not registered yet, which is common after a boot.
    DeviceMissing,
    /// The kubelet admits its pods anew at each start, and this one was refused or had to make room.
    Rejected,
}

impl Pod {
    pub fn full_name(&self) -> String {
        printable(&format!(
            "{}/{}",
            self.metadata.namespace, self.metadata.name
        ))
        .into_owned()
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether it is meant to go on running.
    pub fn is_wanted(&self) -> bool {
        !self.has_ended() && self.metadata.deletion_timestamp.is_none()
    }

    /// Whether its containers are meant to end by themselves.
    pub fn is_finite(&self) -> bool {
        matches!(self.spec.restart_policy.as_str(), "Never" | "OnFailure")
    }

    /// For the mirror of a static pod. It changes with the pod's manifest.
    pub fn manifest_hash(&self) -> Option<&str> {
        self.metadata.annotation("kubernetes.io/config.mirror")
    }

    /// How many seconds its probes may take to notice that something is wrong.
    pub fn probe_seconds(&self) -> u64 {
        let probes = self.spec.containers.iter().filter_map(|container| {
            // The control plane's liveness probes allow for minutes, and its pods have signs of their own.
            let liveness = container
                .liveness_probe
                .as_ref()
                .filter(|_| self.manifest_hash().is_none());
            container.readiness_probe.as_ref().or(liveness)
        });
        let seconds = |probe: &Probe| {
            let pause = u64::from(probe.period_seconds.max(probe.timeout_seconds));
            pause * u64::from(probe.failure_threshold) + u64::from(probe.timeout_seconds)
        };
        probes.map(seconds).max().unwrap_or_default()
    }

    /// A rejected pod keeps the phase Running for some seconds, while its containers stop, and has no reason until
    /// then. It first loses all its conditions, and then gets this one.
    pub fn may_be_failing(&self) -> bool {
        let is_deleted = self.metadata.deletion_timestamp.is_some();
        self.status.phase == "Running"
            && !is_deleted
            && matches!(self.status.ready_reason(), None | Some("PodFailed"))
    }

    /// `None` for a pod that runs, or that has finished, crashed or been deleted by itself.
    pub fn loss(&self) -> Option<Loss> {
        if self.status.phase != "Failed" {
            return None;
        }
        match self.status.reason.as_str() {
            "" | "DeadlineExceeded" | "NodeShutdown" | "Terminated" => None,
            // A pod that is over its own storage limit is evicted without this condition.
            "Evicted" => self
                .status
                .is_true("DisruptionTarget")
                .then_some(Loss::Evicted),
            "UnexpectedAdmissionError" => Some(Loss::DeviceMissing),
            _ => Some(Loss::Rejected),
        }
    }
}

impl NodeApi {
    /// How many pods count towards the kubelet's limit.
    pub async fn admitted_pods(&self) -> Result<usize, ApiError> {
        Ok(self
            .pods()
            .await?
            .iter()
            .filter(|pod| !pod.has_ended())
            .count())
    }

    /// The pods that are meant to run here and that `selector` picks.
    pub async fn select_pods(
        &self,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Pod>, ApiError> {
        let mut pods = self.pods().await?;
        pods.retain(|pod| {
            pod.metadata.namespace == namespace && selector.matches(&pod.metadata.labels)
        });
        pods.retain(Pod::is_wanted);
        Ok(pods)
    }

    /// Hands every pod to `each`, and returns the changes from then on.
    pub async fn follow_pods(&self, each: impl FnMut(Pod)) -> Result<PodChanges, ApiError> {
        let query = Query {
            what: format!("the pods of {}", self.name()),
            collection: "/api/v1/pods".to_owned(),
            fields: Some(format!("spec.nodeName={}", self.name())),
            page: PAGE,
        };
        self.client.follow(query, each).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_the_kubelet_ended_for_the_nodes_sake_is_lost() {
        for (phase, reason, condition, expected) in [
            ("Running", "", "Ready", None),
            ("Succeeded", "", "Ready", None),
            ("Failed", "", "Ready", None),
            ("Failed", "", "DisruptionTarget", None),
            ("Failed", "DeadlineExceeded", "Ready", None),
            ("Failed", "Terminated", "DisruptionTarget", None),
            ("Failed", "Evicted", "Ready", None),
            ("Failed", "Evicted", "DisruptionTarget", Some(Loss::Evicted)),
            ("Failed", "OutOfcpu", "Ready", Some(Loss::Rejected)),
            ("Failed", "SysctlForbidden", "Ready", Some(Loss::Rejected)),
            (
                "Failed",
                "UnexpectedAdmissionError",
                "Ready",
                Some(Loss::DeviceMissing),
            ),
        ] {
            let status = json!({"phase": phase, "reason": reason, "conditions": [{"type": condition, "status": "True"}]});
            let pod: Pod = serde_json::from_value(json!({ "status": status })).unwrap();
            assert_eq!(pod.loss(), expected, "{status}");
        }
    }
}
