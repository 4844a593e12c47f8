//! The schema of MachineConfiguration, whose policy types also make up its status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CLEAN_PATH, ConfigurationStatus, Duration, LONGEST_PATH, health_check::HealthCheck, rules,
};

/// What nodes do after a path changes. There may be many; their entries merge, and two that disagree are refused.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[(
    "self.metadata.name == 'cluster' || !(has(self.spec.defaultNodeDisruptionPolicySpecAction) || has(self.spec.drain))",
    "only the MachineConfiguration named 'cluster' may hold defaultNodeDisruptionPolicySpecAction and drain",
)])))]
pub struct MachineConfiguration {
    spec: Spec,
    status: Option<ConfigurationStatus>,
}

/// The policies.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// Actions by path and by unit.
    node_disruption_policy: Option<Policies>,
    default_node_disruption_policy_spec_action: Option<Defaults>,
    drain: Option<Drain>,
    /// What must still work on a node after a change. A check that passed before and fails afterwards rolls it back.
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    health_checks: Option<Vec<HealthCheck>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Policies {
    /// A changed path takes the entry with the longest matching path: the file's own, or a folder's above it.
    #[schemars(length(max = 1000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    files: Option<Vec<FilePolicy>>,
    /// A drop-in declared under `systemd.units` takes its unit's entry first.
    #[schemars(length(max = 1000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    units: Option<Vec<UnitPolicy>>,
    /// Accepted and reported, but never used: mcfgd does not manage SSH keys.
    sshkey: Option<SshKeyPolicy>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct FilePolicy {
    /// An absolute path: a file or a folder.
    #[schemars(length(max = LONGEST_PATH), extend("x-kubernetes-validations" = rules(&[CLEAN_PATH])))]
    path: String,
    actions: Actions,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct UnitPolicy {
    /// The unit's name, as in `kubelet.service`.
    #[schemars(length(max = 255))]
    name: String,
    actions: Actions,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct SshKeyPolicy {
    actions: Option<Actions>,
}

/// Actions for a change that no policy matches. With none, nothing is restarted.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Defaults {
    /// For files.
    files: Option<Actions>,
    /// For drop-ins declared under `systemd.units`.
    units: Option<Actions>,
}

/// What the node does, once for each change. `None` and `Reboot` stand alone.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxItems" = 10, "x-kubernetes-validations" = rules(&[(
    "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')",
    "None and Reboot must each be the only action",
)])))]
struct Actions(Vec<Action>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("(self.type == 'Reload') == has(self.reload)", "type Reload needs reload, and no other type may have it"),
    ("(self.type == 'Restart') == has(self.restart)", "type Restart needs restart, and no other type may have it"),
])))]
struct Action {
    /// What to do.
    #[schemars(extend("enum" = ["None", "DaemonReload", "Reload", "Restart", "Drain", "Reboot"]))]
    r#type: String,
    /// The service to reload.
    reload: Option<Service>,
    /// The service to restart.
    restart: Option<Service>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Service {
    /// The unit's name, as in `kubelet.service`.
    #[schemars(length(min = 1, max = 255))]
    service_name: String,
}

/// When a pod that holds a drain is overruled. Both times count from the drain's start, and are off by default.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Drain {
    /// How long a pod that is marked karpenter.sh/do-not-disrupt, or has no controller, may hold a drain, as in
    /// `0s`, `90m` or `1d`. It never overrides a PodDisruptionBudget.
    do_not_disrupt_toleration: Option<Duration>,
    /// When all pods that remain are deleted, whatever their budgets say.
    force_after: Option<Duration>,
}

/// The policies in force, from all MachineConfigurations.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The merged entries.
    cluster_policies: Policies,
}
