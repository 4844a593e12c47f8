//! Files that are written, and that the units which read them at their start have yet to load.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    baseline::{Baseline, Health},
    time::Moment,
};
use crate::{
    base::HostPath,
    model::{Entry, FilePatch, Rendering},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    /// By declared path, the entry that its readers last ran with.
    pub undo: BTreeMap<HostPath, Option<Arc<Entry>>>,
    /// The patches that went with those entries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undo_patches: Vec<FilePatch>,
    /// By unit.
    pub readers: BTreeMap<String, Reader>,
    /// For a file that other units still wait for, those that run with it already.
    #[serde(default)]
    pub loaded_by: BTreeMap<HostPath, BTreeSet<String>>,
    /// What worked before the first of the files was written.
    pub baseline: Baseline,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reader {
    pub paths: BTreeSet<HostPath>,
    /// The start of the unit that has not seen them.
    pub start: Start,
    /// How the unit was when they were written.
    pub health: Health,
    /// The unit is the kubelet, and will offer its pods less than it does now.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaves_less_room: bool,
}

/// Tells one start of a unit from the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub boot: String,
    /// A start up to this time in `boot` has not seen the files either. `None` until they are written.
    pub micros: Option<u64>,
    pub invocation: String,
    /// Set for a unit that starts the kubelet again by itself. It is empty while no kubelet runs.
    pub process: Option<String>,
}

impl Awaited {
    /// Adds files that `unit` will read at its next start. `applied` is the rendering before they are written.
    pub fn add(&mut self, unit: &str, reader: Reader, applied: &Rendering) {
        for path in &reader.paths {
            if !self.undo.contains_key(path) {
                self.undo
                    .insert(path.clone(), applied.entries.get(path).cloned());
                self.undo_patches
                    .extend(applied.patches_of(path).into_iter().cloned());
            }
        }
        match self.readers.get_mut(unit) {
            Some(earlier) => {
                earlier.paths.extend(reader.paths);
                earlier.start = reader.start;
                earlier.leaves_less_room |= reader.leaves_less_room;
            }
            None => drop(self.readers.insert(unit.to_owned(), reader)),
        }
    }

    /// The files that were added have been in place since `moment`.
    pub fn written(mut self, moment: &Moment) -> Self {
        for Reader { start, .. } in self
            .readers
            .values_mut()
            .filter(|reader| reader.start.micros.is_none())
        {
            start.boot.clone_from(&moment.boot);
            start.micros = Some(moment.micros);
        }
        self
    }

    /// Leaves out the files that `rendering` puts back as their readers have them.
    pub fn without_reverted(mut self, rendering: &Rendering) -> Option<Self> {
        self.undo.retain(|path, entry| {
            let patches = self.undo_patches.iter().filter(|patch| patch.path == *path);
            rendering.entries.get(path) != entry.as_ref()
                || !patches
                    .map(|patch| &patch.edit)
                    .eq(rendering.edits_of(path))
                || self.loaded_by.contains_key(path)
        });
        self.tidied()
    }

    /// Leaves out the files that an undo takes back.
    pub fn without(mut self, paths: &BTreeSet<HostPath>) -> Option<Self> {
        self.undo.retain(|path, _| !paths.contains(path));
        self.tidied()
    }

    /// Leaves out the readers that wait for nothing, and the files that no reader waits for.
    pub(super) fn tidied(mut self) -> Option<Self> {
        self.readers.retain(|_, reader| {
            reader.paths.retain(|path| self.undo.contains_key(path));
            !reader.paths.is_empty()
        });
        let readers = &self.readers;
        self.undo
            .retain(|path, _| readers.values().any(|reader| reader.paths.contains(path)));
        self.loaded_by
            .retain(|path, _| self.undo.contains_key(path));
        self.undo_patches
            .retain(|patch| self.undo.contains_key(&patch.path));
        (!self.undo.is_empty()).then_some(self)
    }
}
