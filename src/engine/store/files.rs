//! JSON files in mcfgd's own folders.

use std::{collections::BTreeSet, io};

use mcfgd_core::{
    base::{Content, Diagnostic, HostPath, Tree},
    stored::{Form, Item},
};
use mcfgd_host::{DiskError, Root, facts};
use serde::{Serialize, de::DeserializeOwned};

/// Raised only for a change that an older release must not read. New fields do not raise it.
pub const FORMAT: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0} is damaged: {1}")]
    Damaged(HostPath, String),
    #[error("{0} has format {1}, and this mcfgd reads formats up to {FORMAT}")]
    Newer(HostPath, u32),
}

impl From<StoreError> for Diagnostic {
    fn from(error: StoreError) -> Self {
        let remedy = match error {
            StoreError::Disk(error) => return error.into(),
            StoreError::Damaged(..) => {
                "nothing was changed; restore the state folder from a backup, or see \"A damaged state folder\" in \
                 docs/state.md: the node's originals can be taken out of it"
            }
            StoreError::Newer(..) => "nothing was changed; install the newer mcfgd again",
        };
        Diagnostic::error(error.to_string()).help(remedy)
    }
}

/// A folder that only root may read. It is made when the first file is written.
pub struct PrivateFolder<'a> {
    pub root: &'a Root,
    /// Physical.
    pub path: HostPath,
}

impl<'a> PrivateFolder<'a> {
    pub fn open(root: &'a Root, named: &str) -> Result<Self, DiskError> {
        let named = HostPath::clean(named);
        let path = root
            .tree()
            .resolve(&named)
            .map_err(DiskError::of("open", &named))?;
        Ok(Self { root, path })
    }

    pub fn subfolder(&self, name: &str) -> Self {
        Self {
            root: self.root,
            path: self.path.join(name),
        }
    }

    pub fn has(&self, name: &str) -> Result<bool, DiskError> {
        exists(self.root, &self.path.join(name))
    }

    pub fn names(&self) -> Result<BTreeSet<String>, DiskError> {
        match self.root.names(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
            other => other.map_err(DiskError::of("read", &self.path)),
        }
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>, DiskError> {
        let path = self.path.join(name);
        match self.root.read_whole(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some).map_err(DiskError::of("read", &path)),
        }
    }

    /// The parser's own message may quote a secret, so an error gives only the position.
    pub fn parse<T: DeserializeOwned>(&self, name: &str, bytes: &[u8]) -> Result<T, StoreError> {
        serde_json::from_slice(bytes).map_err(|cause| {
            let at = format!(
                "it cannot be read at line {}, column {}",
                cause.line(),
                cause.column()
            );
            self.damaged(name, &at)
        })
    }

    pub fn damaged(&self, name: &str, how: &str) -> StoreError {
        StoreError::Damaged(self.path.join(name), how.to_owned())
    }

    /// Writes `value` as JSON.
    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<(), DiskError> {
        let json =
            serde_json::to_vec(value).map_err(DiskError::of("write", &self.path.join(name)))?;
        self.write_bytes(name, json.into())
    }

    pub fn write_bytes(&self, name: &str, content: Content) -> Result<(), DiskError> {
        self.write_all(vec![(name.to_owned(), content)])
    }

    /// Replaces each file atomically and durably.
    pub fn write_all(&self, files: Vec<(String, Content)>) -> Result<(), DiskError> {
        self.make()?;
        let owner = facts::owner().ids();
        let files = Vec::from_iter(files.into_iter().map(|(name, content)| {
            (
                self.path.join(&name),
                Item::new(Form::File(content), 0o600, owner),
            )
        }));
        mcfgd_host::converge(
            self.root,
            &Vec::from_iter(files.iter().map(|(path, item)| (path, Some(item)))),
        )
    }

    /// Durably, and with no need for free space.
    pub fn remove(&self, names: &[impl AsRef<str>]) -> Result<(), DiskError> {
        let paths = Vec::from_iter(names.iter().map(|name| self.path.join(name.as_ref())));
        mcfgd_host::converge(
            self.root,
            &Vec::from_iter(paths.iter().map(|path| (path, None))),
        )
    }

    pub fn make(&self) -> Result<(), DiskError> {
        make_folder(self.root, &self.path, 0o700)
    }
}

fn exists(root: &Root, path: &HostPath) -> Result<bool, DiskError> {
    Ok(root
        .kind(path)
        .map_err(DiskError::of("read", path))?
        .is_some())
}

fn make_folder(root: &Root, folder: &HostPath, mode: u32) -> Result<(), DiskError> {
    if exists(root, folder)? {
        return Ok(());
    }
    make_folder(root, &folder.parent(), 0o755)?;
    mcfgd_host::create_folder(root, folder, mode)
}
