//! A pod as the kubelet's admission sees it, read from the API server's JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{
    placement::{OS_LABEL, Placement},
    resources::{Amounts, Resource},
};

/// From this priority on, a pod that does not fit preempts others.
const CRITICAL_PRIORITY: i64 = 2_000_000_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Object")]
pub struct Pod {
    /// As `namespace/name`.
    pub name: String,
    /// As the kubelet knows it, which for a static pod is not its mirror's.
    pub(super) uid: String,
    pub(super) requests: Amounts,
    /// In RFC 3339, which sorts by time.
    pub(super) created: String,
    pub(super) is_critical: bool,
    pub(crate) is_static: bool,
    /// It is a DaemonSet's or a static pod, which a drain leaves on the node.
    pub(crate) outlasts_drain: bool,
    pub(crate) is_finished: bool,
    pub(super) is_being_deleted: bool,
    pub(super) placement: Placement,
    pub(super) os_label: Option<String>,
    pub(super) sysctls: Vec<String>,
    /// The memory that each init container requests, by name. Sidecars are left out.
    pub(super) init_memory: BTreeMap<String, u64>,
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
    uid: String,
    labels: BTreeMap<String, String>,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<String>,
    annotations: Annotations,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    /// A mirror pod has its static pod's UID here.
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror_of: Option<String>,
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
    security_context: SecurityContext,
    #[serde(flatten)]
    placement: Placement,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecurityContext {
    sysctls: Vec<Sysctl>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sysctl {
    name: String,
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
        let is_static = metadata.annotations.mirror_of.is_some();
        let init_containers = spec
            .init_containers
            .iter()
            .filter(|it| it.restart_policy != "Always");
        let init_memory = init_containers.filter_map(|it| {
            Some((
                it.name.clone(),
                amount(&it.resources.requests, Resource::Memory)?,
            ))
        });
        let is_daemon_set = |owner: &Owner| owner.controller && owner.kind == "DaemonSet";
        Self {
            name: format!("{}/{}", metadata.namespace, metadata.name),
            uid: metadata.annotations.mirror_of.unwrap_or(metadata.uid),
            requests: requests.into(),
            is_static,
            created: metadata.creation_timestamp.unwrap_or_default(),
            is_critical: is_static || spec.priority >= CRITICAL_PRIORITY,
            outlasts_drain: is_static || metadata.owner_references.iter().any(is_daemon_set),
            is_finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            init_memory: init_memory.collect(),
            placement: spec.placement,
            os_label: metadata.labels.get(OS_LABEL).cloned(),
            sysctls: spec
                .security_context
                .sysctls
                .into_iter()
                .map(|it| it.name)
                .collect(),
        }
    }
}

impl Pod {
    /// A static pod from its manifest's `spec`, with only its requests.
    pub(crate) fn of_manifest(namespace: &str, name: String, spec: &Value) -> Self {
        let containers = |key: &str| {
            let listed = spec[key].as_array().into_iter().flatten();
            let container = |it: &Value| Container {
                resources: Requirements::of_manifest(&it["resources"]),
                restart_policy: it["restartPolicy"].as_str().unwrap_or_default().to_owned(),
                ..Container::default()
            };
            listed.map(container).collect()
        };
        Self::from(Object {
            metadata: Metadata {
                namespace: namespace.to_owned(),
                name,
                annotations: Annotations {
                    mirror_of: Some(String::new()),
                },
                ..Metadata::default()
            },
            spec: Spec {
                containers: containers("containers"),
                init_containers: containers("initContainers"),
                resources: Requirements {
                    requests: quantities(&spec["resources"]["requests"]),
                },
                overhead: quantities(&spec["overhead"]),
                ..Spec::default()
            },
            status: Status::default(),
        })
    }
}

impl Requirements {
    /// No API server has filled a manifest's requests in from its limits.
    fn of_manifest(resources: &Value) -> Self {
        let mut requests = quantities(&resources["limits"]);
        requests.extend(quantities(&resources["requests"]));
        Self { requests }
    }
}

/// In a manifest, a quantity may be a number.
fn quantities(map: &Value) -> Quantities {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let pairs = map.as_object().into_iter().flatten();
    pairs
        .map(|(name, value)| (name.clone(), text(value)))
        .collect()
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
