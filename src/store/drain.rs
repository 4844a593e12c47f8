//! A drain that is under way, with the request that it serves.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history::RevisionRef;
use crate::{
    api::{Blocker, DrainMemory},
    base::Content,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub started: Timestamp,
    #[serde(default)]
    pub memory: DrainMemory,
    pub intent: Intent,
    /// Whoever let the drain begin knew that a reboot follows.
    pub reboots: bool,
    pub blockers: Vec<Blocker>,
    /// What the drain waits for besides pods, or why the last pass could not be made.
    pub trouble: Option<String>,
}

/// Changes to the manifest folder, by file name; `None` removes the file.
pub type Edits = BTreeMap<String, Option<Content>>;

/// What a command asked for, beyond the manifests as they stand. It takes effect only if its change is applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub edits: Edits,
    pub hold: Option<Hold>,
    pub reset: bool,
    /// The rendering that `mcfgd rollback` asked for, which waits for no maintenance window.
    #[serde(default)]
    pub rollback_to: Option<String>,
}

/// After `rollback`, the node stays on `revision` for as long as its manifests render to `input`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub revision: RevisionRef,
    pub config: String,
    pub input: Option<String>,
}
