//! Where the rescue record is kept, for a boot that fails.
//!
//! Such a boot may never mount the state folder. The record is in /etc/systemd, which is there as soon as systemd is,
//! and which even hosts that forget most of /etc keep. It exists only while such a change is under way.

use std::fs::File;

use mcfgd_analysis::settings;
use mcfgd_core::{base::HostPath, stored::Rescue};
use mcfgd_host::{DiskError, Root};

use super::files::{PrivateFolder, StoreError};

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
