//! Which object asked for a path, and under which policy.

use serde::{Deserialize, Serialize};

use crate::{
    base::HostPath,
    model::{Action, Origin, Policy},
};

/// Policies are matched against this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub declared: HostPath,
    pub object: String,
    /// The unit under which it was declared as a drop-in.
    pub unit: Option<String>,
    /// True for a patched static pod's manifest, which the platform may still rewrite.
    pub patched: bool,
    /// The user whose SSH keys this path is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh_user: Option<String>,
}

/// A policy as it applies to one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asked {
    pub actions: Vec<Action>,
    /// The path or unit that the policy names; `None` for a default.
    pub target: Option<String>,
    pub origin: Origin,
}

impl Asked {
    pub fn new(policy: &Policy, target: Option<&str>) -> Self {
        Self {
            actions: policy.actions.clone(),
            target: target.map(str::to_owned),
            origin: policy.origin.clone(),
        }
    }

    pub fn describe(&self) -> String {
        match &self.target {
            Some(target) => format!("policy for {target} in {}", self.origin.object),
            None => format!("default policy in {}", self.origin.object),
        }
    }
}
