//! Everything that one role's nodes should have.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{Entry, FileEdit, FilePatch, NodeValues, Origin, Policies, StaticPodPatch};
use crate::base::HostPath;

/// A unit's `enabled` and `mask`, which are never acted on: the node must already be so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnitExpectation {
    pub enabled: Option<bool>,
    pub masked: Option<bool>,
    pub origin: Origin,
}

/// How the path of a user's keys ends.
pub const AUTHORIZED_KEYS: &str = "/.ssh/authorized_keys";

/// The lines of one user's `authorized_keys`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SshKeys {
    pub keys: Vec<String>,
    /// The last object that gave the user a key.
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rendering {
    /// `rendered-<role>-<hash>`. The hash covers what the node gets, not how or where it was written.
    pub name: String,
    pub role: String,
    /// The selected MachineConfigs, in merge order.
    pub objects: Vec<String>,
    /// By path as declared, before links are resolved. Shared, since a plan and its revision each copy the rendering.
    pub entries: BTreeMap<HostPath, Arc<Entry>>,
    pub units: BTreeMap<String, UnitExpectation>,
    /// In the order in which they apply.
    pub static_pod_patches: Vec<StaticPodPatch>,
    /// In the order in which they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file_patches: Vec<FilePatch>,
    pub policies: Policies,
    /// By the user's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ssh_keys: BTreeMap<String, SshKeys>,
    /// Files, and folders of files, whose content checks only warn.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unchecked_paths: BTreeSet<HostPath>,
    /// On a node, what its templates were filled in with. The name then ends in their tag.
    #[serde(default, skip_serializing_if = "NodeValues::is_empty")]
    pub values: NodeValues,
    /// They are not from the node's own Node, as in an image or before the node has joined.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub values_are_provisional: bool,
}

impl Rendering {
    pub fn entry(&self, path: &HostPath) -> Option<&Entry> {
        self.entries.get(path).map(Arc::as_ref)
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = (&HostPath, &mut Entry)> {
        let entries = self.entries.iter_mut();
        entries.map(|(path, entry)| (path, Arc::make_mut(entry)))
    }

    /// Each path that it gives or patches, with the object that asks for that.
    pub fn origins(&self) -> impl Iterator<Item = (&HostPath, &Origin)> {
        let entries = self
            .entries
            .iter()
            .map(|(path, entry)| (path, &entry.origin));
        entries.chain(
            self.file_patches
                .iter()
                .map(|patch| (&patch.path, &patch.origin)),
        )
    }

    /// The files that have patches, as declared.
    pub fn patched_files(&self) -> BTreeSet<&HostPath> {
        self.file_patches.iter().map(|patch| &patch.path).collect()
    }

    pub fn patches_of(&self, path: &HostPath) -> Vec<&FilePatch> {
        let all = self.file_patches.iter();
        all.filter(|patch| patch.path == *path).collect()
    }

    /// What the patches of `path` do, whichever objects they come from.
    pub fn edits_of(&self, path: &HostPath) -> Vec<&FileEdit> {
        let patches = self.patches_of(path).into_iter();
        patches.map(|patch| &patch.edit).collect()
    }

    /// The objects that it was made from, as `KIND/NAME`. A MachineConfiguration counts only if it gives a policy, a check
    /// or a setting.
    pub fn sources(&self) -> BTreeSet<String> {
        let policies = &self.policies;
        let named = policies.files.values().chain(policies.units.values());
        let others = [
            &policies.sshkey,
            &policies.default_files,
            &policies.default_units,
        ];
        let origins = named
            .chain(others.into_iter().flatten())
            .map(|policy| &policy.origin);
        let origins = origins.chain(policies.health_checks.values().map(|check| &check.origin));
        let origins = origins.chain(policies.settings.values().map(|setting| &setting.origin));
        let configs = self
            .objects
            .iter()
            .map(|name| format!("MachineConfig/{name}"));
        configs
            .chain(origins.map(|origin| format!("MachineConfiguration/{}", origin.object)))
            .collect()
    }

    pub fn is_unchecked(&self, path: &HostPath) -> bool {
        self.unchecked_paths
            .iter()
            .any(|unchecked| path.is_within(unchecked.as_str()))
    }
}
