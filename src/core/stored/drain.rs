//! A drain that is under way, with the request that it serves.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{drain_memory::DrainMemory, history::RevisionRef};
use crate::base::{Content, text::printable};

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

/// A pod that is still on the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Blocker {
    /// `namespace/name`.
    pub pod: String,
    pub reason: String,
    /// When that protection ends, if it does.
    pub until: Option<Timestamp>,
    /// It is on its way out, and nothing protects it.
    #[serde(default)]
    pub terminating: bool,
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.pod, printable(&self.reason))?;
        match self.until {
            Some(until) => write!(f, " (until {until:.0})"),
            None if !self.terminating => f.write_str(" (with no time limit)"),
            None => Ok(()),
        }
    }
}
