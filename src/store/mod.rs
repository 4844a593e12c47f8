//! The state folder.
//!
//! `state.json` is small, and is replaced at each step of a change. Each revision is one file that never
//! changes, with all that it takes to apply it, undo it, and restore every original.

mod history;
mod journal;
mod state;

use std::{collections::BTreeSet, io};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    history::{Ending, Record, RecordKind},
    journal::{Baseline, Health, Journal, Phase, PodBaseline, Setback},
    state::{
        Assignment, Drain, Edits, Failure, Hold, Intent, RevisionRef, State, Stuck, Ungated,
        Unverified,
    },
};
use crate::{
    base::{Content, Diagnostic, Digest, HostPath, Tree},
    host::{self, DiskError, Holder, LOCK_NAME, Lock, Root, Target, facts},
    plan::{Form, Item, Ledger, Step},
    settings,
};

/// Raised only for a change that an older release must not read. New fields do not raise it.
const FORMAT: u32 = 1;
const STATE: &str = "state.json";
const ASSIGNMENT: &str = "assignment.json";
const REVISIONS: &str = "revisions";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0} is damaged: {1}")]
    Damaged(HostPath, String),
    #[error("{0} has format {1}, and this mcfgd reads format {FORMAT}")]
    Newer(HostPath, u32),
}

impl From<StoreError> for Diagnostic {
    fn from(error: StoreError) -> Self {
        let remedy = match error {
            StoreError::Disk(error) => return error.into(),
            StoreError::Damaged(..) => {
                "nothing was changed; restore the state folder from a backup, or see \"A damaged state folder\" in \
                 docs/operations.md: each file in revisions/ holds the node's originals"
            }
            StoreError::Newer(..) => "nothing was changed; install the newer mcfgd again",
        };
        Diagnostic::error(error.to_string()).help(remedy)
    }
}

/// One change, in full.
#[derive(Default, Serialize, Deserialize)]
pub struct Revision {
    pub ledger: Ledger,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

pub struct Store<'a> {
    root: &'a Root,
    /// Physical.
    folder: HostPath,
}

impl<'a> Store<'a> {
    pub fn open(root: &'a Root) -> Result<Self, StoreError> {
        let named = HostPath::clean(settings::STATE);
        Ok(Self {
            root,
            folder: root
                .tree()
                .resolve(&named)
                .map_err(DiskError::of("open", &named))?,
        })
    }

    pub fn lock_file(&self) -> HostPath {
        self.folder.join(LOCK_NAME)
    }

    pub async fn lock(&self, holder: Holder, waiting: impl Fn()) -> Result<Lock, StoreError> {
        if self.root.is_live() {
            self.make_folder(&self.folder)?;
        }
        Ok(Lock::take(self.root, &self.folder, holder, waiting).await?)
    }

    /// The state, and the ledger of the current revision.
    pub fn load(&self) -> Result<(State, Ledger), StoreError> {
        // A reader holds no lock, so the revision that it was pointed to may be pruned under it.
        self.load_once().or_else(|_| self.load_once())
    }

    fn load_once(&self) -> Result<(State, Ledger), StoreError> {
        let state = self.state()?;
        #[derive(Deserialize)]
        struct Head {
            ledger: Ledger,
        }
        let head = state
            .current
            .as_ref()
            .map(|current| self.read_revision::<Head>(current))
            .transpose()?;
        Ok((state, head.map(|head| head.ledger).unwrap_or_default()))
    }

    pub fn state(&self) -> Result<State, StoreError> {
        match self.read_versioned(STATE)? {
            Some(state) => Ok(state),
            None if self.names(&self.folder.join(REVISIONS))?.is_empty() => Ok(State::default()),
            None => Err(StoreError::Damaged(
                self.folder.join(STATE),
                "it is missing, though there are revisions".into(),
            )),
        }
    }

    pub fn revision(&self, reference: &RevisionRef) -> Result<Revision, StoreError> {
        self.read_revision(reference)
    }

    /// What the cluster last asked of this node.
    pub fn assignment(&self) -> Result<Assignment, StoreError> {
        Ok(self.read_versioned(ASSIGNMENT)?.unwrap_or_default())
    }

    pub fn save(&self, state: &State) -> Result<(), StoreError> {
        self.write(
            &self.folder.join(STATE),
            &Versioned {
                format: FORMAT,
                body: state,
            },
        )
        .map(drop)
    }

    /// Makes sure of the state that was read: its writer may have died before it was on disk.
    pub fn flush(&self) -> Result<(), StoreError> {
        Ok(host::sync_folder(self.root, &self.folder)?)
    }

    pub fn save_assignment(&self, assignment: &Assignment) -> Result<(), StoreError> {
        self.write(
            &self.folder.join(ASSIGNMENT),
            &Versioned {
                format: FORMAT,
                body: assignment,
            },
        )
        .map(drop)
    }

    /// Stores the revision that follows `state`'s last.
    pub fn add_revision(
        &self,
        state: &State,
        revision: &Revision,
    ) -> Result<RevisionRef, StoreError> {
        // The state comes first, so that revisions without one always mean damage.
        if !self.exists(&self.folder.join(STATE))? {
            self.save(state)?;
        }
        let used_up = || {
            StoreError::Damaged(
                self.folder.join(STATE),
                "its last revision is out of range".into(),
            )
        };
        let number = state.last_revision.checked_add(1).ok_or_else(used_up)?;
        let item = self.write(&self.revision_path(number), revision)?;
        Ok(RevisionRef {
            number,
            sha256: Digest::of(&item),
        })
    }

    /// Removes what `state` no longer refers to, since it may hold secrets, and what a crash left half written.
    pub fn prune(&self, state: &State, in_cluster: bool) -> Result<(), StoreError> {
        let kept: BTreeSet<_> = state
            .revisions()
            .map(|reference| reference.number)
            .collect();
        let revisions = self.folder.join(REVISIONS);
        let is_stale = |name: &String| match name
            .strip_suffix(".json")
            .and_then(|number| number.parse().ok())
        {
            // Any later one shows that the state is from a backup, and may be needed.
            Some(number) => {
                !kept.contains(&number) && number <= state.last_revision.saturating_add(1)
            }
            None => host::is_staging(name) || (name == ASSIGNMENT && !in_cluster),
        };
        let mut stale = Vec::new();
        for folder in [&self.folder, &revisions] {
            stale.extend(
                self.names(folder)?
                    .iter()
                    .filter(|name| is_stale(name))
                    .map(|name| folder.join(name)),
            );
        }
        if stale.is_empty() {
            return Ok(());
        }
        self.flush()?;
        Ok(host::converge(
            self.root,
            &stale
                .iter()
                .map(|path| (path, None))
                .collect::<Vec<Target>>(),
        )?)
    }

    fn revision_path(&self, number: u64) -> HostPath {
        self.folder.join(&format!("{REVISIONS}/{number:06}.json"))
    }

    fn exists(&self, path: &HostPath) -> Result<bool, DiskError> {
        Ok(self
            .root
            .kind(path)
            .map_err(DiskError::of("read", path))?
            .is_some())
    }

    fn names(&self, folder: &HostPath) -> Result<BTreeSet<String>, DiskError> {
        match self.root.names(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            other => other.map_err(DiskError::of("read", folder)),
        }
    }

    fn read(&self, path: &HostPath) -> Result<Option<Vec<u8>>, DiskError> {
        match self.root.read_whole(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some).map_err(DiskError::of("read", path)),
        }
    }

    fn read_versioned<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        let path = self.folder.join(name);
        let Some(bytes) = self.read(&path)? else {
            return Ok(None);
        };
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        match parse::<Header>(&path, &bytes)?.format {
            FORMAT => parse(&path, &bytes).map(Some),
            newer if newer > FORMAT => Err(StoreError::Newer(path, newer)),
            other => Err(StoreError::Damaged(
                path,
                format!("there is no format {other}"),
            )),
        }
    }

    fn read_revision<T: DeserializeOwned>(&self, reference: &RevisionRef) -> Result<T, StoreError> {
        let path = self.revision_path(reference.number);
        match self.read(&path)? {
            Some(bytes) if Digest::of(&bytes) == reference.sha256 => parse(&path, &bytes),
            Some(_) => Err(StoreError::Damaged(path, "its checksum is wrong".into())),
            None => Err(StoreError::Damaged(path, "it is missing".into())),
        }
    }

    /// Returns the bytes written.
    fn write(&self, path: &HostPath, value: &impl Serialize) -> Result<Content, StoreError> {
        self.make_folder(&path.parent())?;
        let content =
            Content::from(serde_json::to_vec(value).map_err(DiskError::of("write", path))?);
        let item = Item::new(Form::File(content.clone()), 0o600, facts::owner().ids());
        host::converge(self.root, &[(path, Some(&item))])?;
        Ok(content)
    }

    fn make_folder(&self, folder: &HostPath) -> Result<(), DiskError> {
        if self.exists(folder)? {
            return Ok(());
        }
        self.make_folder(&folder.parent())?;
        let mode = if folder.is_within(self.folder.as_str()) {
            0o700
        } else {
            0o755
        };
        host::create_folder(self.root, folder, mode)
    }
}

/// The parser's own message may quote a secret, so only the position is told.
fn parse<T: DeserializeOwned>(path: &HostPath, bytes: &[u8]) -> Result<T, StoreError> {
    let at = |cause: serde_json::Error| {
        format!(
            "it cannot be read at line {}, column {}",
            cause.line(),
            cause.column()
        )
    };
    serde_json::from_slice(bytes).map_err(|cause| StoreError::Damaged(path.clone(), at(cause)))
}
