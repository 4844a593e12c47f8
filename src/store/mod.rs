//! The state folder.
//!
//! `state.json` is small, and is replaced at each step of a change. Each revision is one file that never
//! changes, with all that it takes to apply it, undo it, and restore every original.

mod baseline;
mod drain;
mod fallback;
mod files;
mod format_1;
pub mod history;
mod journal;
mod rescue;
mod state;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    baseline::*,
    drain::*,
    files::StoreError,
    history::{Ending, Record, RecordKind, RevisionRef},
    journal::*,
    rescue::*,
    state::*,
};
use self::{
    fallback::{Fallback, PERMIT},
    files::{FORMAT, PrivateFolder},
};
use crate::{
    base::{Digest, HostPath},
    host::{self, Caller, LOCK_NAME, Lock, Root},
    plan::{Ledger, Step},
    settings,
};

const STATE: &str = "state.json";
const ASSIGNMENT: &str = "assignment.json";
const REVISIONS: &str = "revisions";

/// One change, in full.
#[derive(Default, Serialize, Deserialize)]
pub struct Revision {
    pub ledger: Ledger,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

pub struct Store<'a> {
    folder: PrivateFolder<'a>,
    revisions: PrivateFolder<'a>,
    pub fallback: Fallback<'a>,
}

impl<'a> Store<'a> {
    pub fn open(root: &'a Root) -> Result<Self, StoreError> {
        let folder = PrivateFolder::open(root, settings::STATE)?;
        Ok(Self {
            revisions: folder.subfolder(REVISIONS),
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
            Some(revision) => Ok(self.read_revision::<Head>(revision)?.ledger),
            None => Ok(Ledger::default()),
        }
    }

    pub fn state(&self) -> Result<State, StoreError> {
        // Listed first: a first change that is under way writes the state before its revision.
        let has_revisions = !self.folder.has(STATE)? && !self.revisions.names()?.is_empty();
        let Some(bytes) = self.folder.read(STATE)? else {
            if has_revisions {
                return Err(self
                    .folder
                    .damaged(STATE, "it is missing, though there are revisions"));
            }
            return Ok(State::default());
        };
        match self.format_of(STATE, &bytes)? {
            1 => Ok(self.folder.parse::<format_1::State>(STATE, &bytes)?.into()),
            _ => self.folder.parse(STATE, &bytes),
        }
    }

    pub fn revision(&self, reference: &RevisionRef) -> Result<Revision, StoreError> {
        self.read_revision(reference)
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
        Ok(host::sync_folder(self.folder.root, self.folder())?)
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
        let content = self.revisions.write(&revision_name(number), revision)?;
        Ok(RevisionRef {
            number,
            sha256: Digest::of(&content),
        })
    }

    /// Removes what `state` no longer refers to, since it may hold secrets, and what a crash left half written.
    pub fn prune(&self, state: &State) -> Result<(), StoreError> {
        let kept: BTreeSet<_> = state
            .revisions()
            .map(|reference| reference.number)
            .collect();
        let is_stale = |name: &String| match name
            .strip_suffix(".json")
            .and_then(|number| number.parse().ok())
        {
            // Any later one shows that the state is from a backup, and may be needed.
            Some(number) => {
                !kept.contains(&number) && number <= state.last_revision.saturating_add(1)
            }
            None => host::is_staging(name) || (name == PERMIT && state.journal().is_none()),
        };
        for folder in [&self.folder, &self.revisions] {
            let stale = Vec::from_iter(folder.names()?.into_iter().filter(is_stale));
            if !stale.is_empty() {
                self.flush()?;
                folder.remove(&stale)?;
            }
        }
        Ok(())
    }

    fn format_of(&self, name: &str, bytes: &[u8]) -> Result<u32, StoreError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        match self.folder.parse::<Header>(name, bytes)?.format {
            0 => Err(self.folder.damaged(name, "there is no format 0")),
            newer if newer > FORMAT => Err(StoreError::Newer(self.folder().join(name), newer)),
            known => Ok(known),
        }
    }

    fn write_versioned(&self, name: &str, body: &impl Serialize) -> Result<(), StoreError> {
        self.folder.write(
            name,
            &Versioned {
                format: FORMAT,
                body,
            },
        )?;
        Ok(())
    }

    fn read_revision<T: DeserializeOwned>(&self, reference: &RevisionRef) -> Result<T, StoreError> {
        let name = revision_name(reference.number);
        match self.revisions.read(&name)? {
            Some(bytes) if Digest::of(&bytes) == reference.sha256 => {
                self.revisions.parse(&name, &bytes)
            }
            Some(_) => Err(self.revisions.damaged(&name, "its checksum is wrong")),
            None => Err(self.revisions.damaged(&name, "it is missing")),
        }
    }
}

fn revision_name(number: u64) -> String {
    format!("{number:06}.json")
}
