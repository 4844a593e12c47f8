//! Node disruption policies: what to do after a path changes.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{HealthCheck, Origin, Setting, SettingValues};
use crate::base::HostPath;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "unit")]
pub enum Action {
    None,
    Drain,
    DaemonReload,
    Reload(String),
    Restart(String),
    /// By the pod's name. A change to its manifest does this, so it is done once the files are written.
    RestartStaticPod(String),
    Reboot,
}

impl Action {
    pub fn unit(&self) -> Option<&str> {
        match self {
            Self::Reload(unit) | Self::Restart(unit) => Some(unit),
            _ => None,
        }
    }

    pub fn static_pod(&self) -> Option<&str> {
        match self {
            Self::RestartStaticPod(name) => Some(name),
            _ => None,
        }
    }

    /// As a manifest has it.
    pub fn to_manifest(&self) -> Value {
        match self {
            Self::Reload(unit) => json!({ "type": "Reload", "reload": { "serviceName": unit } }),
            Self::Restart(unit) => json!({ "type": "Restart", "restart": { "serviceName": unit } }),
            Self::RestartStaticPod(name) => {
                json!({ "type": "RestartStaticPod", "restartStaticPod": { "name": name } })
            }
            plain => json!({ "type": plain.to_string() }),
        }
    }

    /// Whether it takes the node's pods away.
    pub fn is_disruptive(&self) -> bool {
        matches!(self, Self::Drain | Self::Reboot)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Drain => f.write_str("Drain"),
            Self::DaemonReload => f.write_str("DaemonReload"),
            Self::Reload(unit) => write!(f, "Reload {unit}"),
            Self::Restart(unit) => write!(f, "Restart {unit}"),
            Self::RestartStaticPod(name) => write!(f, "RestartStaticPod {name}"),
            Self::Reboot => f.write_str("Reboot"),
        }
    }
}

/// One to ten actions; `None` and `Reboot` stand alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub actions: Vec<Action>,
    pub origin: Origin,
}

/// When the administrator overrules a pod that holds a drain. Both count from the drain's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainPolicy {
    pub do_not_disrupt_toleration: Option<Duration>,
    pub force_after: Option<Duration>,
}

/// All MachineConfigurations, merged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Policies {
    pub files: BTreeMap<HostPath, Policy>,
    pub units: BTreeMap<String, Policy>,
    /// For a change of any user's SSH keys.
    pub sshkey: Option<Policy>,
    pub default_files: Option<Policy>,
    pub default_units: Option<Policy>,
    pub drain: DrainPolicy,
    /// By name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub health_checks: BTreeMap<String, HealthCheck>,
    /// By key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, Setting>,
}

impl Policies {
    /// Whether any policy has a `RestartStaticPod`.
    pub fn restart_static_pods(&self) -> bool {
        let single = [&self.sshkey, &self.default_files, &self.default_units];
        let all = self
            .files
            .values()
            .chain(self.units.values())
            .chain(single.into_iter().flatten());
        all.flat_map(|policy| &policy.actions)
            .any(|action| action.static_pod().is_some())
    }

    pub fn setting_values(&self) -> SettingValues {
        let settings = self.settings.iter();
        settings
            .map(|(key, setting)| (key.clone(), setting.value.clone()))
            .collect()
    }

    /// As a MachineConfiguration's `status.nodeDisruptionPolicyStatus`.
    pub fn status(&self) -> Value {
        let actions =
            |policy: &Policy| Vec::from_iter(policy.actions.iter().map(Action::to_manifest));
        let files = self
            .files
            .iter()
            .map(|(path, policy)| json!({ "path": path, "actions": actions(policy) }));
        let units = self
            .units
            .iter()
            .map(|(name, policy)| json!({ "name": name, "actions": actions(policy) }));
        let mut all = json!({ "files": Vec::from_iter(files), "units": Vec::from_iter(units) });
        if let Some(policy) = &self.sshkey {
            all["sshkey"] = json!({ "actions": actions(policy) });
        }
        json!({ "clusterPolicies": all })
    }
}
