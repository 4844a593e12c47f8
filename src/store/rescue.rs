//! The *rescue record*: all that it takes to undo a change with a Reboot, for a boot that fails.
//!
//! Such a boot may never mount the state folder. The record is in /etc/systemd, which is there as soon as systemd is,
//! and which even hosts that forget most of /etc keep. It exists only while such a change is under way.

use std::{fs::File, time::Duration};

use serde::{Deserialize, Serialize};

use super::files::{PrivateFolder, StoreError};
use crate::{
    base::HostPath,
    host::{DiskError, Root},
    plan::{Fingerprint, Item, Step},
    settings,
};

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

/// The record's place, locked so that the daemon and the rescue never both decide a boot's fate.
pub struct RescueFile<'a> {
    folder: PrivateFolder<'a>,
    name: String,
    _lock: File,
}

impl<'a> RescueFile<'a> {
    /// The lock is on the folder, and so needs no file that can be written.
    pub fn lock(root: &'a Root) -> Result<Self, DiskError> {
        let path = HostPath::clean(settings::RESCUE);
        let folder = PrivateFolder::open(root, path.parent().as_str())?;
        let lock = File::open(root.outside(&folder.path))
            .and_then(|file| file.lock().map(|()| file))
            .map_err(DiskError::of("lock", &folder.path))?;
        Ok(Self {
            folder,
            name: path.name().to_owned(),
            _lock: lock,
        })
    }

    pub fn exists(root: &Root) -> bool {
        root.is_live() && root.outside(&HostPath::clean(settings::RESCUE)).exists()
    }

    /// Physical.
    pub fn folder(&self) -> &HostPath {
        &self.folder.path
    }

    pub fn read(&self) -> Result<Option<Rescue>, StoreError> {
        let bytes = self.folder.read(&self.name)?;
        bytes
            .map(|bytes| self.folder.parse(&self.name, &bytes))
            .transpose()
    }

    pub fn write(&self, rescue: &Rescue) -> Result<(), DiskError> {
        self.folder.write(&self.name, rescue)
    }

    pub fn remove(&self) -> Result<(), DiskError> {
        self.folder.remove(&[&self.name])
    }
}
