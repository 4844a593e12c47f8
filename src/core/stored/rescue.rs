//! The *rescue record*: all that it takes to undo a change with a Reboot, for a boot that fails.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::item::{Fingerprint, Item, Step};
use crate::base::HostPath;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rescue {
    pub revision: u64,
    pub stage: Stage,
    pub timeout: Duration,
    pub undo: Vec<Undo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Every boot after this one is watched.
    Armed { boot: String },
    /// A boot has failed, and the files are being restored.
    Restoring { cause: String },
    /// The files were restored in this boot, which then rebooted.
    Restored { cause: String, boot: String },
    /// No boot is watched. The record only shows that a change with a Reboot is unfinished.
    Disarmed,
}

impl Stage {
    pub fn is_restored(&self) -> bool {
        matches!(self, Self::Restored { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    pub path: HostPath,
    pub before: Option<Item>,
    pub after: Option<Fingerprint>,
}

impl From<&Step> for Undo {
    fn from(step: &Step) -> Self {
        Self {
            path: step.path.clone(),
            before: step.before.clone(),
            after: step.after.as_ref().map(Item::fingerprint),
        }
    }
}
