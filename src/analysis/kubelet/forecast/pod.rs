//! A pod as the kubelet's admission sees it, read from the API server's JSON.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::resources::{Amounts, Resource};

const MIRROR: &str = "kubernetes.io/config.mirror";
/// From this priority on, a pod that does not fit preempts others.
const CRITICAL_PRIORITY: i64 = 2_000_000_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Object")]
pub struct Pod {
    /// As `namespace/name`.
    pub name: String,
    pub(super) requests: Amounts,
    /// In RFC 3339, which sorts by time.
    pub(super) created: String,
    pub(super) is_critical: bool,
    /// It is a DaemonSet's or a static pod, which a drain leaves on the node.
    pub(super) outlasts_drain: bool,
    pub(super) is_finished: bool,
    pub(super) is_being_deleted: bool,
}

type Quantities = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<String>,
    annotations: BTreeMap<String, serde::de::IgnoredAny>,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Quantities,
    priority: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Requirements,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    allocated_resources: Quantities,
}

impl From<Object> for Pod {
    fn from(object: Object) -> Self {
        let requests = Resource::ALL.map(|resource| (resource, object.request(resource)));
        let Object {
            metadata,
            spec,
            status,
        } = object;
        let is_static = metadata.annotations.contains_key(MIRROR);
        let is_daemon_set = |owner: &Owner| owner.controller && owner.kind == "DaemonSet";
        Self {
            name: format!("{}/{}", metadata.namespace, metadata.name),
            requests: requests.into(),
            created: metadata.creation_timestamp.unwrap_or_default(),
            is_critical: is_static || spec.priority >= CRITICAL_PRIORITY,
            outlasts_drain: is_static || metadata.owner_references.iter().any(is_daemon_set),
            is_finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
        }
    }
}

fn amount(quantities: &Quantities, resource: Resource) -> Option<u64> {
    resource.parse(quantities.get(resource.name())?)
}

impl Object {
    fn request(&self, resource: Resource) -> u64 {
        if resource == Resource::Pods {
            return 1;
        }
        let for_pod = amount(&self.spec.resources.requests, resource);
        let overhead = amount(&self.spec.overhead, resource).unwrap_or(0);
        for_pod
            .unwrap_or_else(|| self.containers_peak(resource))
            .saturating_add(overhead)
    }

    /// The most that the containers request at any one time. Init containers run one after another, each beside the
    /// sidecars before it. Then the other containers run together, beside all sidecars.
    fn containers_peak(&self, resource: Resource) -> u64 {
        let mut lasting = 0u64;
        let mut peak = 0;
        for container in &self.spec.init_containers {
            let running = lasting.saturating_add(self.container_request(container, resource));
            peak = peak.max(running);
            if container.restart_policy == "Always" {
                lasting = running;
            }
        }
        for container in &self.spec.containers {
            lasting = lasting.saturating_add(self.container_request(container, resource));
        }
        peak.max(lasting)
    }

    /// While a resize is pending, the kubelet admits a container with what it has allocated, not with its spec.
    fn container_request(&self, container: &Container, resource: Resource) -> u64 {
        let mut statuses = self
            .status
            .container_statuses
            .iter()
            .chain(&self.status.init_container_statuses);
        let status = statuses.find(|status| status.name == container.name);
        let allocated = status.and_then(|status| amount(&status.allocated_resources, resource));
        allocated
            .or_else(|| amount(&container.resources.requests, resource))
            .unwrap_or(0)
    }
}
