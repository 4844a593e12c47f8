//! What `state.json` and `assignment.json` hold. A field that is added later needs a default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Baseline, Journal, Record};
use crate::{
    api::{Blocker, DrainMemory},
    base::{Content, Digest, HostPath},
    model::{Entry, Rendering},
    plan::Shape,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub current: Option<RevisionRef>,
    pub last_revision: u64,
    /// Oldest first.
    pub history: Vec<Record>,
    pub rollbacks: u64,
    /// The change under way.
    pub journal: Option<Journal>,
    /// The drain that the next change waits for.
    pub drain: Option<Drain>,
    /// An uncordon is owed.
    pub cordoned: bool,
    pub paused: bool,
    pub hold: Option<Hold>,
    pub failure: Option<Failure>,
    pub stuck: Option<Stuck>,
    pub unverified: Vec<Unverified>,
    pub ungated: Option<Ungated>,
    /// When paths were repaired of late.
    #[serde(default)]
    pub repairs: BTreeMap<HostPath, Vec<Timestamp>>,
    /// Drift that was seen and left, which must never pass for a new original.
    #[serde(default)]
    pub drifted: BTreeMap<HostPath, Shape>,
    /// A kube-apiserver static pod has been seen here.
    pub master: bool,
    /// The current revision came from a cluster.
    pub from_cluster: bool,
    /// The last boot in which the files were known to be whole.
    pub boot: Option<String>,
}

impl State {
    pub fn is_verified(&self) -> bool {
        self.unverified.is_empty()
            && self.stuck.is_none()
            && self.journal.is_none()
            && self.ungated.is_none()
    }

    /// Every revision that must be kept.
    pub fn revisions(&self) -> impl Iterator<Item = &RevisionRef> {
        let records = self
            .history
            .iter()
            .chain(self.journal.iter().map(|journal| &journal.record));
        records
            .filter_map(|record| record.revision.as_ref())
            .chain(&self.current)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RevisionRef {
    pub number: u64,
    pub sha256: Digest,
}

/// Changes to the manifest folder, by file name; `None` removes the file.
pub type Edits = BTreeMap<String, Option<Content>>;

/// What a command asked for, beyond the source as it stands. It counts only once the change holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub edits: Edits,
    pub hold: Option<Hold>,
    pub reset: bool,
}

/// After `rollback`: stay on `revision` for as long as the source renders to `input`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub revision: RevisionRef,
    pub config: String,
    pub input: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub started: Timestamp,
    #[serde(default)]
    pub memory: DrainMemory,
    pub intent: Intent,
    /// Whoever let the drain begin knew that a reboot follows.
    pub reboots: bool,
    pub blockers: Vec<Blocker>,
    /// Why the API server could not be asked.
    pub trouble: Option<String>,
}

/// A rendering that was rolled back. The daemon does not try it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub config: String,
    pub cause: String,
    /// Unless it was the disk that failed.
    pub retry_after: Option<Timestamp>,
}

/// A rollback that did not bring `unit` back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stuck {
    pub cause: String,
    pub unit: Option<String>,
    /// What it takes to be well again.
    pub baseline: Baseline,
}

/// Something that the gate could not confirm. Seeing `unit` healthy settles it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unverified {
    pub note: String,
    pub unit: Option<String>,
}

/// Kubelet files that the running kubelet has not read, to be judged at its next start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ungated {
    /// The entries that the kubelet last ran with, by declared path.
    pub undo: BTreeMap<HostPath, Option<Entry>>,
    /// The kubelet's start, and the boot, in which they were written.
    pub invocation: String,
    pub boot: String,
    pub baseline: Baseline,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub rendering: Option<Rendering>,
    /// The name of a rendering that cannot be used, and why.
    pub invalid: Option<(String, String)>,
    /// Why the API server cannot be asked now.
    pub unreachable: Option<String>,
}
