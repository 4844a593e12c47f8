//! The state folder.
//!
//! `state.json` is small, and is replaced at each step of a change. Each revision is one file that never
//! changes. With the contents that it refers to, it has all that it takes to apply it, undo it, and restore every
//! original.

mod fallback;
mod files;
mod format_1;
mod format_2;
mod packs;
mod rescue;
mod revisions;
mod seal;

use std::collections::BTreeMap;

use mcfgd_analysis::settings;
use mcfgd_core::{
    base::HostPath,
    stored::{Activity, Assignment, Ledger, Revision, RevisionRef, State},
};
use mcfgd_host::{Caller, DiskError, LOCK_NAME, Lock, Root};
use serde::{Deserialize, Serialize};

use self::{
    fallback::{Fallback, PERMIT},
    files::{FORMAT, PrivateFolder},
    revisions::Revisions,
};

pub use self::{files::StoreError, rescue::*};

const STATE: &str = "state.json";
const ASSIGNMENT: &str = "assignment.json";

#[derive(Serialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

pub struct Store<'a> {
    folder: PrivateFolder<'a>,
    revisions: Revisions<'a>,
    pub fallback: Fallback<'a>,
}

impl<'a> Store<'a> {
    pub fn open(root: &'a Root) -> Result<Self, StoreError> {
        let folder = PrivateFolder::open(root, settings::STATE)?;
        Ok(Self {
            revisions: Revisions::open(&folder)?,
            fallback: Fallback::open(root, &folder)?,
            folder,
        })
    }

    /// Physical.
    pub fn folder(&self) -> &HostPath {
        &self.folder.path
    }

    pub fn lock_file(&self) -> HostPath {
        self.folder().join(LOCK_NAME)
    }

    pub async fn lock(&self, caller: Caller, waiting: impl Fn()) -> Result<Lock, StoreError> {
        if self.folder.root.is_live() {
            self.folder.make()?;
        }
        Ok(Lock::take(self.folder.root, self.folder(), caller, waiting).await?)
    }

    /// Whether another process is changing the node.
    pub fn is_locked(&self) -> Result<bool, StoreError> {
        Ok(Lock::is_taken(self.folder.root, self.folder())?)
    }

    /// The state, and the ledger of the current revision.
    pub fn load(&self) -> Result<(State, Ledger), StoreError> {
        let mut state = self.state()?;
        loop {
            let error = match self.ledger(state.current.as_ref()) {
                Ok(ledger) => return Ok((state, ledger)),
                Err(error) => error,
            };
            // A reader holds no lock, so the revision that it was pointed to may have been pruned since.
            let later = self.state()?;
            if later.current == state.current {
                return Err(error);
            }
            state = later;
        }
    }

    pub fn ledger(&self, revision: Option<&RevisionRef>) -> Result<Ledger, StoreError> {
        #[derive(Deserialize)]
        struct Head {
            ledger: Ledger,
        }
        match revision {
            Some(revision) => Ok(self.revisions.read::<Head>(revision)?.ledger),
            None => Ok(Ledger::default()),
        }
    }

    pub fn state(&self) -> Result<State, StoreError> {
        // Listed first: a first change that is under way writes the state before its revision.
        let has_revisions = !self.folder.has(STATE)? && !self.revisions.is_empty()?;
        let Some(bytes) = self.folder.read(STATE)? else {
            if has_revisions {
                return Err(self
                    .folder
                    .damaged(STATE, "it is missing, though there are revisions"));
            }
            return Ok(State::default());
        };
        let format = self.format_of(STATE, &bytes)?;
        if format == FORMAT {
            return self.folder.parse(STATE, &bytes);
        }
        let old = self.folder.parse(STATE, &bytes)?;
        let in_format_2 = if format == 1 {
            format_1::convert(old)
        } else {
            Ok(old)
        };
        let state = in_format_2
            .and_then(format_2::convert)
            .and_then(serde_json::from_value);
        // The parser's own message may quote a secret.
        state.map_err(|_| {
            self.folder
                .damaged(STATE, &format!("it is not what format {format} holds"))
        })
    }

    pub fn revision(&self, reference: &RevisionRef) -> Result<Revision, StoreError> {
        self.revisions.read_whole(reference)
    }

    /// Contents are read when they are first needed. If that has failed since the last call, whatever was worked out
    /// from them is void.
    pub fn check_contents(&self) -> Result<(), StoreError> {
        self.revisions.check_contents()
    }

    pub fn assignment(&self) -> Result<Assignment, StoreError> {
        let Some(bytes) = self.folder.read(ASSIGNMENT)? else {
            return Ok(Assignment::default());
        };
        self.format_of(ASSIGNMENT, &bytes)?;
        self.folder.parse(ASSIGNMENT, &bytes)
    }

    pub fn save(&self, state: &State) -> Result<(), StoreError> {
        self.write_versioned(STATE, state)
    }

    /// Makes sure that the state which was read is on disk: its writer may have died before it was.
    pub fn flush(&self) -> Result<(), StoreError> {
        Ok(mcfgd_host::sync_folder(self.folder.root, self.folder())?)
    }

    pub fn save_assignment(&self, assignment: &Assignment) -> Result<(), StoreError> {
        self.write_versioned(ASSIGNMENT, assignment)
    }

    pub fn forget_assignment(&self) -> Result<(), StoreError> {
        if self.folder.has(ASSIGNMENT)? {
            self.folder.remove(&[ASSIGNMENT])?;
        }
        Ok(())
    }

    /// The daemon stores the values again if the node still needs them.
    pub fn withhold_assigned_secrets(&self) -> Result<(), StoreError> {
        let stored = match self.assignment() {
            Err(StoreError::Damaged(..)) => return self.forget_assignment(),
            other => other?,
        };
        let mut assignment = stored.clone();
        assignment.withhold_secrets();
        if assignment != stored {
            self.save_assignment(&assignment)?;
        }
        Ok(())
    }

    /// Whether the history has the value of a Secret. A revision that cannot be read may have one.
    pub fn has_secrets(&self, state: &State) -> bool {
        state.revisions().any(|reference| {
            let revision = self.revisions.read::<Revision>(reference);
            revision.ok().is_none_or(|revision| revision.has_secrets())
        })
    }

    /// Stores the revision that follows `state`'s last.
    pub fn add_revision(
        &self,
        state: &State,
        revision: &Revision,
    ) -> Result<RevisionRef, StoreError> {
        // The state comes first, so that revisions without one always mean damage.
        if !self.folder.has(STATE)? {
            self.save(state)?;
        }
        let used_up = || {
            self.folder
                .damaged(STATE, "its last revision is out of range")
        };
        let number = state.last_revision.checked_add(1).ok_or_else(used_up)?;
        self.revisions.write(number, revision)
    }

    /// Removes what `state` no longer refers to, since it may hold secrets, and what a crash left half written.
    pub fn prune(&self, state: &State) -> Result<(), StoreError> {
        let is_stale = |name: &String| {
            mcfgd_host::is_staging(name) || (name == PERMIT && state.journal().is_none())
        };
        let files = Vec::from_iter(self.folder.names()?.into_iter().filter(is_stale));
        let revisions = self.revisions.stale(state)?;
        if files.is_empty() && revisions.is_empty() {
            return Ok(());
        }
        self.flush()?;
        self.folder.remove(&files)?;
        if !revisions.is_empty() {
            self.revisions.remove(&revisions)?;
        }
        Ok(())
    }

    /// Stores the revisions of format 1 anew, one at a time, so that it takes little free space. A folder that this
    /// release has only read stays as it is, and so the first release can still use it.
    pub fn migrate(&self, state: &State) -> Result<(), StoreError> {
        let unpacked = state.revisions().filter(|revision| !revision.packed);
        let unpacked = BTreeMap::from_iter(unpacked.map(|revision| (revision.number, revision)));
        if unpacked.is_empty() || state.activity != Activity::Idle {
            return Ok(());
        }
        if self.format_of(STATE, &self.folder.read(STATE)?.unwrap_or_default())? == 1 {
            return Ok(());
        }
        let mut state = state.clone();
        for (number, reference) in unpacked {
            let revision = match self.revisions.read(reference) {
                // It stays as it is, and whoever needs it is told.
                Err(StoreError::Damaged(..)) => continue,
                other => other?,
            };
            state.repoint(&self.revisions.write(number, &revision)?);
            self.save(&state)?;
            self.prune(&state)?;
        }
        Ok(())
    }

    /// Leaves one revision, which has the current ledger and no steps. No change may be under way.
    pub fn erase_history(&self, state: &mut State) -> Result<(), StoreError> {
        self.revisions.check_erasable()?;
        let current = state.current.clone();
        let record = state
            .history
            .iter()
            .find(|record| current.is_some() && record.revision == current);
        let mut record = record.cloned();
        if current.is_some() {
            let ledger = self.ledger(current.as_ref())?;
            let revision = self.add_revision(
                state,
                &Revision {
                    ledger,
                    steps: Vec::new(),
                },
            )?;
            state.last_revision = revision.number;
            state.current = Some(revision);
        }
        if let Some(record) = &mut record {
            record.revision.clone_from(&state.current);
            record.log.clear();
        }
        state.proof.withhold_secrets();
        state.history = Vec::from_iter(record);
        self.save(state)?;
        self.prune(state)
    }

    fn format_of(&self, name: &str, bytes: &[u8]) -> Result<u32, StoreError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let format = self.folder.parse::<Header>(name, bytes)?.format;
        // The formats before 3 have no checksum.
        let is_intact = seal::is_intact(bytes).unwrap_or(format < 3);
        match format {
            0 => Err(self.folder.damaged(name, "there is no format 0")),
            newer if newer > FORMAT => Err(StoreError::Newer(self.folder().join(name), newer)),
            _ if !is_intact => Err(self.folder.damaged(name, "its checksum is wrong")),
            known => Ok(known),
        }
    }

    fn write_versioned(&self, name: &str, body: &impl Serialize) -> Result<(), StoreError> {
        let json = serde_json::to_vec(&Versioned {
            format: FORMAT,
            body,
        });
        let json = json.map_err(DiskError::of("write", &self.folder().join(name)))?;
        Ok(self.folder.write_bytes(name, seal::add(json).into())?)
    }
}
