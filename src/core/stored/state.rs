//! What `state.json` and `assignment.json` hold. A field that is added later needs a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    drain::{Drain, Hold},
    history::{Record, Repairs, RevisionRef},
    item::Shape,
    journal::{Afterwards, Journal, RolledBack},
    proof::Proof,
};
use crate::{
    base::{Content, HostPath},
    model::{DisruptionLimits, NodeValues, Premise, Rendering, SettingValues},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub activity: Activity,
    pub current: Option<RevisionRef>,
    pub last_revision: u64,
    /// Oldest first.
    pub history: Vec<Record>,
    pub rollbacks: u64,
    pub paused: bool,
    pub hold: Option<Hold>,
    pub rolled_back: Option<RolledBack>,
    /// The last `cluster retry` that has been acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retried: Option<String>,
    pub proof: Proof,
    pub repairs: Repairs,
    /// Drift that was seen and left, which must never pass for a new original.
    pub drifted: BTreeMap<HostPath, Shape>,
    /// Drift that may be what keeps the node alive. Only `--repair` or a change of the file overwrites it.
    #[serde(default)]
    pub kept_edits: BTreeSet<HostPath>,
    /// A kube-apiserver static pod has been seen here.
    pub master: bool,
    /// The current revision came from a cluster.
    pub from_cluster: bool,
    /// The last boot in which the files were known to be whole.
    pub boot: Option<String>,
    #[serde(default)]
    pub reboot_marks: RebootMarks,
    /// The last boot in which the Node was checked for annotations that this state knows nothing of.
    pub node_checked_in: Option<String>,
    /// Through this the Secrets in the manifest folder enter a rendering's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash_key: Option<Content>,
    #[serde(default, skip_serializing_if = "AppliedSettings::is_empty")]
    pub settings: AppliedSettings,
}

/// The `spec.settings` of the current revision. They are here too because every command needs them before it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AppliedSettings {
    pub current: SettingValues,
    /// Those before them, while files that came with the current ones have yet to pass their gate.
    pub earlier: Option<SettingValues>,
}

impl AppliedSettings {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What this state knows of the marks that a Reboot leaves on the disk and on the Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum RebootMarks {
    #[default]
    Absent,
    /// They are accounted for, and are removed once no change is under way.
    Known,
    /// They were found in this boot, so an earlier state made them and was lost.
    Forgotten { noticed_in: String },
}

/// What the node is doing. The engine's `state` has the transitions, and docs/design.md a diagram.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Activity {
    #[default]
    Idle,
    /// A change waits for the pods to leave. Nothing of it is written yet.
    Draining(Box<Drain>),
    /// A change is being made, or rolled back. The journal has the direction and the phase.
    Applying(Box<Journal>),
    /// The drain is over, and mcfgd's cordon must be lifted once the node is healthy.
    Uncordoning,
}

impl From<Afterwards> for Activity {
    fn from(afterwards: Afterwards) -> Self {
        match afterwards {
            Afterwards::Idle => Self::Idle,
            Afterwards::Drain(drain) => Self::Draining(drain),
            Afterwards::Uncordon => Self::Uncordoning,
        }
    }
}

impl State {
    pub fn journal(&self) -> Option<&Journal> {
        match &self.activity {
            Activity::Applying(journal) => Some(journal),
            _ => None,
        }
    }

    /// The drain that a change waits for, also while a repair is made in between.
    pub fn drain(&self) -> Option<&Drain> {
        match &self.activity {
            Activity::Draining(drain) => Some(drain),
            Activity::Applying(journal) => match &journal.afterwards {
                Afterwards::Drain(drain) => Some(drain),
                _ => None,
            },
            _ => None,
        }
    }

    /// What [`State::settings`] should be, where `applied` is the rendering of the current revision.
    pub fn settings_of(&self, applied: &Rendering) -> AppliedSettings {
        let current = applied.policies.setting_values();
        let earlier = if current == self.settings.current {
            self.settings.earlier.clone()
        } else {
            let wrote_files =
                |record: &Record| record.revision == self.current && record.path_count > 0;
            let before = self.settings.earlier.as_ref();
            let before = before.unwrap_or(&self.settings.current);
            self.history.iter().any(wrote_files).then(|| before.clone())
        };
        AppliedSettings {
            current,
            earlier: earlier.filter(|_| self.proof.awaited().is_some()),
        }
    }

    /// Every revision that must be kept.
    pub fn revisions(&self) -> impl Iterator<Item = &RevisionRef> {
        let under_way = self.journal().map(|journal| &journal.record);
        let records = self.history.iter().chain(under_way);
        let awaited = self.drain().and_then(|drain| drain.intent.hold.as_ref());
        records
            .filter_map(|record| record.revision.as_ref())
            .chain(&self.current)
            .chain(awaited.map(|hold| &hold.revision))
    }

    /// For a revision that has been stored anew. No change may be under way.
    pub fn repoint(&mut self, to: &RevisionRef) {
        let recorded = self
            .history
            .iter_mut()
            .flat_map(|record| &mut record.revision);
        let held = self.hold.as_mut().map(|hold| &mut hold.revision);
        for reference in recorded.chain(&mut self.current).chain(held) {
            if reference.number == to.number {
                reference.clone_from(to);
            }
        }
    }
}

/// What the cluster last asked of this node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// Its templates are not filled in.
    pub rendering: Option<Rendering>,
    #[serde(default, skip_serializing_if = "NodeValues::is_empty")]
    pub values: NodeValues,
    pub invalid: Option<InvalidRendering>,
    #[serde(default)]
    pub limits: DisruptionLimits,
    /// The rendering has passed on a canary.
    #[serde(default)]
    pub is_proven: bool,
    pub premise: Option<Premise>,
    /// The last soak that ended with this node as the canary.
    pub ended_soak: Option<String>,
    /// Why the API server cannot be asked now.
    pub unreachable: Option<String>,
}

impl Assignment {
    /// What the node calls the rendering.
    pub fn config(&self) -> Option<String> {
        Some(self.values.config_name(&self.rendering.as_ref()?.name))
    }

    pub fn withhold_secrets(&mut self) {
        if let Some(rendering) = &mut self.rendering {
            rendering.withhold_secrets();
        }
    }
}

/// An assigned rendering that cannot be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InvalidRendering {
    pub name: String,
    pub cause: String,
}
