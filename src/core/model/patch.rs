//! Changes to files that stay the platform's: static pods' manifests, and other TOML, YAML or JSON.

use serde::{Deserialize, Serialize};

use super::Origin;
use crate::base::HostPath;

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePatch {
    pub path: HostPath,
    pub edit: FileEdit,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileEdit {
    /// Tables and keys to merge into a TOML file.
    Toml(String),
    /// For a YAML or JSON file.
    Yaml(PatchType, serde_json::Value),
}
