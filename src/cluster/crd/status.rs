//! What the controller writes in `status`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, configuration::PolicyStatus};

/// The controller's verdict. Rendered objects have none.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigStatus {
    /// The generation that this status speaks of.
    pub observed_generation: i64,
    /// The pools that select this object, separated by commas.
    pub pools: String,
    /// Valid and Selected.
    pub conditions: Vec<Condition>,
}

/// The controller's verdict.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigurationStatus {
    /// The generation that this status speaks of.
    pub observed_generation: i64,
    /// Only on `cluster`: the policies of all MachineConfigurations, as they last merged without a fault.
    #[schemars(with = "Option<PolicyStatus>")]
    pub node_disruption_policy_status: Option<serde_json::Value>,
    /// Valid, and on `cluster` NodesInPools.
    pub conditions: Vec<Condition>,
}

/// How far the rollout has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolStatus {
    /// The generation that this status speaks of.
    pub observed_generation: i64,
    /// The last rendering that passed on its first node. Nodes that join take it.
    pub configuration: Option<PoolConfiguration>,
    /// The last rendering without a fault, which the nodes are being moved to.
    pub desired_configuration: Option<PoolConfiguration>,
    /// The node that is trying a new rendering first.
    pub canary: Option<Canary>,
    /// Nodes in the pool.
    pub machine_count: i64,
    /// Nodes that are Done with the desired rendering.
    pub updated_machine_count: i64,
    /// Updated nodes that are Ready and not cordoned.
    pub ready_machine_count: i64,
    /// Nodes that are not Ready, are cordoned, or are not Done with what they were assigned.
    pub unavailable_machine_count: i64,
    /// Nodes that refused what they were assigned, or rolled it back.
    pub degraded_machine_count: i64,
    /// Updated, Updating, Stalled, and Degraded with its causes RenderDegraded, NodeDegraded and TargetsDegraded.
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    /// The node's name.
    pub node: String,
    /// The rendering that it tries.
    pub configuration: String,
    /// Since when it has been Done, verified and Ready.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub good_since: Option<Timestamp>,
}

impl PoolStatus {
    /// The names of the renderings that must be kept for this pool.
    pub fn renderings(&self) -> impl Iterator<Item = &str> {
        let configurations = self.configuration.iter().chain(&self.desired_configuration);
        configurations.map(|configuration| configuration.name.as_str())
    }
}
