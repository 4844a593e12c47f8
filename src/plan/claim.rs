//! Which object asked for a path.

use serde::{Deserialize, Serialize};

use crate::base::HostPath;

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
