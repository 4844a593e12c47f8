//! A change to a static pod whose manifest the platform generates.

use serde::{Deserialize, Serialize};

use super::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PatchType {
    /// RFC 7386.
    MergePatch,
    /// RFC 6902.
    #[serde(rename = "JSON")]
    Json,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StaticPodPatch {
    /// The pod's `metadata.name`, without the node's name that its mirror pod has.
    pub target: String,
    #[serde(rename = "type")]
    pub patch_type: PatchType,
    pub content: serde_json::Value,
    pub origin: Origin,
}
