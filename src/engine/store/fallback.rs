//! What mcfgd relies on when the state folder cannot be written, as when its disk is full.
//!
//! The *permit* is a file that must exist for a change to be committed. Removing it needs no free space, so a
//! change that has failed can always be marked as such, also for the next boot. The details go to /run, which is
//! another file system, and last until the next boot.

use mcfgd_analysis::settings;
use mcfgd_core::{base::Content, stored::Journal};
use mcfgd_host::{DiskError, Root};
use serde::de::DeserializeOwned;

use super::files::{PrivateFolder, StoreError};

pub const PERMIT: &str = "permit";
const JOURNAL: &str = "journal.json";
/// Its absence, as after a boot or a crash, means that a trial pod's manifest may have been left behind.
const NO_TRIAL_POD: &str = "no-trial-pod";
const FAULT: &str = "fault.json";

pub struct Fallback<'a> {
    state: PrivateFolder<'a>,
    /// `None` under `--root`.
    run: Option<PrivateFolder<'a>>,
}

impl<'a> Fallback<'a> {
    pub fn open(root: &'a Root, state: &PrivateFolder<'a>) -> Result<Self, DiskError> {
        let run = root
            .is_live()
            .then(|| PrivateFolder::open(root, settings::RUNTIME));
        Ok(Self {
            state: state.subfolder(""),
            run: run.transpose()?,
        })
    }

    pub fn grant_permit(&self) -> Result<(), DiskError> {
        self.state.write_bytes(PERMIT, Content::default())
    }

    pub fn has_permit(&self) -> Result<bool, DiskError> {
        self.state.has(PERMIT)
    }

    /// Records a rollback that the state file could not take. Either half is tried even if the other fails.
    pub fn save_rollback(&self, journal: &Journal) -> Result<(), DiskError> {
        let Some(run) = &self.run else { return Ok(()) };
        let revoked = self.state.remove(&[PERMIT]);
        run.write(JOURNAL, journal)?;
        revoked
    }

    /// How far the change of `stored` has really got, if that could not be saved.
    pub fn later_journal(&self, stored: &Journal) -> Result<Option<Journal>, StoreError> {
        let is_same_change = |journal: &Journal| journal.record.revision == stored.record.revision;
        Ok(self.read(JOURNAL)?.filter(is_same_change))
    }

    pub fn forget_journal(&self) -> Result<(), DiskError> {
        self.forget(JOURNAL)
    }

    /// Keeps the fault that stopped the daemon's last reconcile, for `status`.
    pub fn save_fault(&self, fault: &str) -> Result<(), DiskError> {
        if let Some(run) = &self.run {
            run.write(FAULT, &fault)?;
        }
        Ok(())
    }

    pub fn fault(&self) -> Result<Option<String>, StoreError> {
        self.read(FAULT)
    }

    pub fn forget_fault(&self) -> Result<(), DiskError> {
        self.forget(FAULT)
    }

    pub fn may_have_trial_pod(&self) -> Result<bool, DiskError> {
        Ok(self.run.is_some() && !self.has_mark(NO_TRIAL_POD)?)
    }

    pub fn note_trial_pod(&self) -> Result<(), DiskError> {
        self.forget(NO_TRIAL_POD)
    }

    pub fn note_no_trial_pod(&self) -> Result<(), DiskError> {
        self.mark(NO_TRIAL_POD)
    }

    fn has_mark(&self, name: &str) -> Result<bool, DiskError> {
        self.run.as_ref().map_or(Ok(false), |run| run.has(name))
    }

    fn mark(&self, name: &str) -> Result<(), DiskError> {
        self.run
            .as_ref()
            .map_or(Ok(()), |run| run.write_bytes(name, Content::default()))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        let Some(run) = &self.run else {
            return Ok(None);
        };
        run.read(name)?
            .map(|bytes| run.parse(name, &bytes))
            .transpose()
    }

    fn forget(&self, name: &str) -> Result<(), DiskError> {
        match &self.run {
            Some(run) if run.has(name)? => run.remove(&[name]),
            _ => Ok(()),
        }
    }
}
