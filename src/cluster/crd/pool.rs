//! The schema of MachineConfigPool.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Duration, PoolStatus, rules};

/// A set of nodes that get the same MachineConfigs, and the pace at which a change reaches them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("size(self.metadata.name) <= 63", "a pool's name is a role, so it has at most 63 characters"),
])))]
pub struct MachineConfigPool {
    spec: Spec,
    status: Option<PoolStatus>,
}

/// Which nodes, which MachineConfigs, and how fast.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("!(has(self.nodeSelector) && has(self.nodeNames))", "nodeSelector and nodeNames exclude each other"),
])))]
struct Spec {
    /// Picks MachineConfigs by label. The default picks the role that is the pool's name, and for a custom pool
    /// `worker` too.
    machine_config_selector: Option<Selector>,
    /// Picks nodes by label. `master` beats a custom pool, which beats `worker`.
    node_selector: Option<Selector>,
    /// Picks nodes by name.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    node_names: Option<Vec<String>>,
    /// How many nodes may be unavailable, for any cause, before the rollout waits: a number, or a percentage that
    /// is rounded down to at least 1. The default is 1.
    #[schemars(default, schema_with = "max_unavailable")]
    max_unavailable: Option<serde_json::Value>,
    /// True stops the rollout. A drain that is under way is called off, and a node that has begun to write a change
    /// finishes it. New nodes still get the last verified rendering.
    paused: Option<bool>,
    /// How long the first node must stay well on a new rendering before the rest follow, as in `10m`. The
    /// default is no time.
    soak_time: Option<Duration>,
    /// How long a node may take before the condition Stalled names it. The default is `10m`.
    progress_deadline: Option<Duration>,
    /// When a Drain or a Reboot may begin. With none, at any time. Other changes and rollbacks never wait.
    #[schemars(length(max = 20))]
    maintenance_windows: Option<Vec<Window>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Window {
    /// The days on which it opens, as in `Saturday`, `Sat` or `Mon-Fri`. The default is every day.
    #[schemars(length(min = 1))]
    days: Option<Vec<String>>,
    /// When it opens, as in `22:00`.
    start: TimeOfDay,
    /// When it closes. A time before `start` is on the next day.
    end: TimeOfDay,
    /// An IANA name, as in `Europe/Berlin`. The default is `UTC`.
    time_zone: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("pattern" = "^ *[0-2]?[0-9](:[0-5][0-9]){0,2} *([aApP][mM])? *$"))]
struct TimeOfDay(String);

fn max_unavailable(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "x-kubernetes-validations": rules(&[(
            "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')",
            "must be at least 1, or from 1% to 100%; to stop a rollout, set paused",
        )]),
    })
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic", "x-kubernetes-validations" = rules(&[(
    "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
    "a selector needs matchLabels or matchExpressions; check their spelling",
)])))]
pub struct Selector {
    /// Labels that must all have these values.
    match_labels: Option<BTreeMap<String, String>>,
    /// Requirements that must all hold.
    #[schemars(length(max = 100))]
    match_expressions: Option<Vec<Requirement>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[(
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "In and NotIn need values; Exists and DoesNotExist take none",
)])))]
struct Requirement {
    /// The label's name.
    key: String,
    /// How the label relates to the values.
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    operator: String,
    /// The values, for `In` and `NotIn`.
    values: Option<Vec<String>>,
}
