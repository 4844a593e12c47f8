//! What the controller writes in `status`.

use jiff::Timestamp;
use mcfgd_core::manifest::ObjectKind;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Condition;

/// What the controller has found. It writes no status for a rendered object.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigStatus {
    /// The generation that this status speaks of.
    pub observed_generation: i64,
    /// The pools that select this object, separated by commas.
    pub pools: String,
    /// Valid, Selected, Effective, and one of Ready, Reconciling and Stalled.
    pub conditions: Vec<Condition>,
}

/// What the controller has found.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigurationStatus {
    /// The generation that this status speaks of.
    pub observed_generation: i64,
    /// Only on `cluster`: the policies of all MachineConfigurations, as they last merged without an error.
    #[schemars(schema_with = "policy_status")]
    pub node_disruption_policy_status: Option<serde_json::Value>,
    /// Only on `cluster`: the lists in the controller's settings.
    pub kubelet_keys: Option<KubeletKeys>,
    /// Only on `cluster`: the nodes that run mcfgd in cluster mode but are in no pool, each with the cause.
    pub unreached_nodes: Option<String>,
    /// The pools that this object is for, separated by commas.
    pub pools: String,
    /// Valid, one of Ready, Reconciling and Stalled, and on `cluster` NodesInPools.
    pub conditions: Vec<Condition>,
}

/// The policies in force have the form of those in the spec.
fn policy_status(_: &mut SchemaGenerator) -> Schema {
    let mut object = ObjectKind::MachineConfiguration.schema();
    let mut policies = object["properties"]["spec"]["properties"]["nodeDisruptionPolicy"].take();
    policies["description"] = "The merged entries.".into();
    json_schema!({
        "type": "object",
        "properties": {"clusterPolicies": policies},
        "required": ["clusterPolicies"],
    })
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct KubeletKeys {
    /// Its `extraKubeletKeys`.
    pub extra: Vec<String>,
    /// Its `protectedKubeletKeys`.
    pub protected: Vec<String>,
}

/// How far the rollout has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolStatus {
    /// The generation that this status speaks of.
    pub observed_generation: i64,
    /// A digest of the versions of the objects that this status speaks of, which `mcfgd cluster wait` checks.
    pub observed_inputs: String,
    /// The same for the Secrets that those objects name. It says nothing of their values.
    pub observed_secrets: Option<String>,
    /// The last rendering that passed on its first node. Nodes that join take it.
    pub configuration: Option<PoolConfiguration>,
    /// The rendering that the nodes are being moved to: the last one that was not refused, or that of a rollback.
    pub desired_configuration: Option<PoolConfiguration>,
    /// The node that is trying a new rendering first.
    pub canary: Option<Trial>,
    /// The nodes that were to try the desired rendering, and vanished or gave no proof.
    pub lost_canaries: Option<LostCanaries>,
    /// The last ten renderings that failed. No node gets one of them before `mcfgd cluster retry`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// The last `mcfgd cluster retry` that this status speaks of.
    pub observed_retry: Option<String>,
    /// Renderings that nodes run and that the cluster has no record of. `mcfgd cluster release` lets them go.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unrecorded: Vec<String>,
    /// What the node that has been at work for longest says of itself, or why the pool has stalled.
    pub waiting_for: Option<String>,
    /// The zone whose nodes are being updated.
    pub zone: Option<String>,
    /// When the maintenance window opens that the rollout waits for.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub next_window: Option<Timestamp>,
    /// The last ten renderings that passed on their first node, the latest first.
    pub history: Vec<HistoryEntry>,
    /// Nodes in the pool.
    pub machine_count: i64,
    /// Nodes that are Done with the desired rendering.
    pub updated_machine_count: i64,
    /// Updated nodes that are Ready, are not cordoned, and run mcfgd.
    pub ready_machine_count: i64,
    /// Nodes that are not Ready, are cordoned, or are not Done with what they were assigned.
    pub unavailable_machine_count: i64,
    /// Nodes that are Degraded, or on which mcfgd has stopped.
    pub degraded_machine_count: i64,
    /// Updated, Updating, RolledBack, Effective, one of Ready, Reconciling and Stalled, and Degraded with its causes
    /// RenderDegraded, NodeDegraded and TargetsDegraded.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolConfiguration {
    /// The rendered MachineConfig.
    pub name: String,
    /// The MachineConfigs that it was made from, in the order in which they merge.
    pub source: Vec<String>,
    /// When it passed on its first node.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub verified_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Trial {
    /// The node's name.
    pub node: String,
    /// Its Node's UID.
    pub uid: String,
    /// The rendering that it tries.
    #[serde(rename = "configuration")]
    pub rendering: String,
    /// Since when it has been Done, verified and Ready.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub good_since: Option<Timestamp>,
    /// Since when it has had the rendering without being able to verify it.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub doubted_since: Option<Timestamp>,
    /// It has been good, and then was not.
    pub has_faltered: bool,
    /// It was down or cordoned when it was chosen, for want of a healthy node.
    pub stands_in: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LostCanaries {
    /// The rendering that they were to try.
    #[serde(rename = "configuration")]
    pub rendering: String,
    /// Their names.
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The rendering that failed.
    #[serde(rename = "configuration")]
    pub rendering: String,
    /// The first node on which it did.
    pub node: String,
    /// The rendering that the node had.
    pub from: Option<String>,
    /// What the node said.
    pub reason: String,
    /// The node refused it, and so wrote nothing.
    pub refused: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// The rendered MachineConfig.
    pub name: String,
    /// When it passed on its first node.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub verified_at: Timestamp,
    /// The first 20 of the paths in which it differs from the rendering that passed before it.
    pub paths: Vec<String>,
    /// How many such paths there are.
    pub path_count: i64,
}

impl PoolStatus {
    /// The names of the renderings that must be kept for this pool.
    pub fn renderings(&self) -> impl Iterator<Item = &str> {
        let configurations = self.configuration.iter().chain(&self.desired_configuration);
        let in_use = configurations.map(|configuration| configuration.name.as_str());
        in_use.chain(self.history.iter().map(|entry| entry.name.as_str()))
    }
}
