//! A Node as the kubelet's admission sees it, read from the API server's JSON.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::resources::{Amounts, Resource};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub(super) metadata: Metadata,
    pub(super) spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub name: String,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    pub taints: Vec<Taint>,
    unschedulable: bool,
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: BTreeMap<String, String>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl Node {
    pub fn pod_cidrs(&self) -> &[String] {
        &self.spec.pod_cidrs
    }

    pub(crate) fn name(&self) -> &str {
        &self.metadata.name
    }

    pub(crate) fn label(&self, name: &str) -> Option<&str> {
        self.metadata.labels.get(name).map(String::as_str)
    }

    pub(crate) fn is_cordoned(&self) -> bool {
        self.spec.unschedulable
    }

    /// Whether its kubelet is known to run. The control plane says `Unknown` once it hears nothing.
    pub(crate) fn has_kubelet(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| condition.r#type == "Ready" && condition.status != "Unknown")
    }

    /// What the kubelet that runs now offers to pods.
    pub(crate) fn allocatable(&self) -> Amounts {
        let amount = |resource: Resource| {
            let quantity = self.status.allocatable.get(resource.name())?;
            Some((resource, resource.parse(quantity)?))
        };
        Resource::ALL.into_iter().filter_map(amount).collect()
    }
}
