//! The parts of Kubernetes' objects that mcfgd reads.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mcfgd_core::model::{NodeValues, Placeholder};
use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
pub struct List<T> {
    pub metadata: ListMetadata,
    pub items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ListMetadata {
    pub resource_version: String,
    pub r#continue: String,
}

pub trait Versioned {
    fn metadata(&self) -> &Metadata;
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Timestamp,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<Owner>,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
}

impl Metadata {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// For a Node with these `addresses`: all that a template can ask of it.
    pub fn node_values(&self, addresses: &[Address]) -> NodeValues {
        let of_kind = |kind| addresses.iter().find(|address| address.r#type == kind);
        let ip = of_kind("InternalIP").or_else(|| of_kind("ExternalIP"));
        let labels = self.labels.iter();
        let labels = labels.map(|(key, value)| (Placeholder::Label(key.clone()), value));
        let annotations = self.annotations.iter();
        let annotations = annotations.map(|(key, it)| (Placeholder::Annotation(key.clone()), it));
        let values = labels
            .chain(annotations)
            .chain((!self.name.is_empty()).then_some((Placeholder::Name, &self.name)))
            .chain(ip.map(|ip| (Placeholder::Ip, &ip.address)));
        NodeValues(values.map(|(key, value)| (key, value.clone())).collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub controller: bool,
}

/// The status of a Node or a Pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    conditions: Vec<Condition>,
    pub phase: String,
    /// Set when the kubelet has ended a pod.
    pub reason: String,
    pub message: String,
    pub start_time: Option<Timestamp>,
    pub allocatable: BTreeMap<String, String>,
    pub volumes_attached: Vec<Volume>,
    pub addresses: Vec<Address>,
    pub daemon_endpoints: Endpoints,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Address {
    pub r#type: String,
    pub address: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Endpoints {
    pub kubelet_endpoint: Endpoint,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Endpoint {
    pub port: u16,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

impl Status {
    pub fn is_ready(&self) -> bool {
        self.is_true("Ready")
    }

    /// Why a pod is not Ready, in one word. `None` if it has no such condition.
    pub fn ready_reason(&self) -> Option<&str> {
        let ready = self
            .conditions
            .iter()
            .find(|condition| condition.r#type == "Ready");
        ready.map(|condition| condition.reason.as_str())
    }

    pub fn is_true(&self, condition: &str) -> bool {
        self.conditions
            .iter()
            .any(|it| it.r#type == condition && it.status == "True")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    pub metadata: Metadata,
    pub spec: NodeSpec,
    pub status: Status,
}

impl NodeObject {
    pub fn values(&self) -> NodeValues {
        self.metadata.node_values(&self.status.addresses)
    }
}

impl Versioned for NodeObject {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub node_name: String,
    pub termination_grace_period_seconds: Option<i64>,
    pub priority: i64,
    pub volumes: Vec<Volume>,
    pub restart_policy: String,
    pub active_deadline_seconds: Option<i64>,
    pub containers: Vec<Container>,
    pub image_pull_secrets: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub readiness_probe: Option<Probe>,
    pub liveness_probe: Option<Probe>,
}

/// The API server has filled in the defaults.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Probe {
    pub period_seconds: u32,
    pub failure_threshold: u32,
    pub timeout_seconds: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Volume {
    pub name: String,
    pub persistent_volume_claim: Option<Claim>,
    pub ephemeral: Option<IgnoredAny>,
    pub empty_dir: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Claim {
    pub claim_name: String,
}

impl Versioned for Pod {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

/// Whether resource version `a` is from before `b`. A write's answer can overtake the watch, whose older news
/// must then be dropped.
pub fn is_older(a: &str, b: &str) -> bool {
    (a.len(), a) < (b.len(), b)
}
