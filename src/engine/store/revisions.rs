//! The revisions: one file for each, which never changes, and the packs with the contents that they refer to.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Read},
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use mcfgd_core::{
    base::{Content, Digest, REFERENCE},
    stored::{Revision, RevisionRef, State},
};
use mcfgd_host::DiskError;
use serde::de::DeserializeOwned;

use super::{
    files::{PrivateFolder, StoreError},
    packs::Packs,
};

pub struct Revisions<'a> {
    folder: PrivateFolder<'a>,
    packs: Arc<Packs>,
}

impl<'a> Revisions<'a> {
    pub fn open(state_folder: &PrivateFolder<'a>) -> Result<Self, DiskError> {
        let packs = Packs::open(&state_folder.subfolder("contents"))?;
        Ok(Self {
            folder: state_folder.subfolder("revisions"),
            packs: Arc::new(packs),
        })
    }

    pub fn is_empty(&self) -> Result<bool, DiskError> {
        Ok(self.folder.names()?.is_empty())
    }

    pub fn check_contents(&self) -> Result<(), StoreError> {
        self.packs.check()
    }

    pub fn check_erasable(&self) -> Result<(), StoreError> {
        self.packs.check_readable()
    }

    /// A revision, or a type that has only some of its fields.
    pub fn read<T: DeserializeOwned>(&self, reference: &RevisionRef) -> Result<T, StoreError> {
        let name = file_name(reference);
        let bytes = self
            .folder
            .read(&name)?
            .ok_or_else(|| self.folder.damaged(&name, "it is missing"))?;
        if Digest::of(&bytes) != reference.sha256 {
            return Err(self.folder.damaged(&name, "its checksum is wrong"));
        }
        if !reference.packed {
            return self.folder.parse(&name, &bytes);
        }
        let json = unzip(&bytes).map_err(|_| self.folder.damaged(&name, "it is not gzip"))?;
        Content::from_source(self.packs.clone(), || self.folder.parse(&name, &json))
    }

    /// A revision with the contents of its steps loaded.
    pub fn read_whole(&self, reference: &RevisionRef) -> Result<Revision, StoreError> {
        let revision: Revision = self.read(reference)?;
        if revision
            .step_contents()
            .any(|content| content.load().is_err())
        {
            self.check_contents()?;
        }
        Ok(revision)
    }

    pub fn write(&self, number: u64, revision: &Revision) -> Result<RevisionRef, StoreError> {
        self.packs.verify(revision.step_contents())?;
        let (zipped, contents) = Content::by_reference(|| zip(revision));
        let zipped = Content::from(zipped.map_err(DiskError::of("write", &self.folder.path))?);
        let reference = RevisionRef {
            number,
            sha256: zipped.digest().clone(),
            packed: true,
        };
        let name = file_name(&reference);
        // A crash has left it, and nothing else would lead to its contents.
        if self.folder.has(&name)? {
            self.remove(std::slice::from_ref(&name))?;
        }
        // The revision comes first. If a crash follows, it shows `prune` that there may be contents to remove.
        self.folder.write_bytes(&name, zipped)?;
        self.packs.add(contents)?;
        Ok(reference)
    }

    /// The files that `state` does not refer to, and what a crash left half written.
    pub fn stale(&self, state: &State) -> Result<Vec<String>, DiskError> {
        let kept: BTreeSet<_> = state.revisions().map(file_name).collect();
        let is_stale = |name: &String| match number_of(name) {
            // Any later one shows that the state is from a backup, and may be needed.
            Some(number) => !kept.contains(name) && number <= state.last_revision.saturating_add(1),
            None => mcfgd_host::is_staging(name),
        };
        Ok(self.folder.names()?.into_iter().filter(is_stale).collect())
    }

    /// Removes these revisions, and the contents that no other refers to, since they may be secrets.
    pub fn remove(&self, stale: &[String]) -> Result<(), StoreError> {
        self.packs.retain(&self.referenced_except(stale)?)?;
        // The revisions go last, so that after a crash they still show that there is something to do.
        Ok(self.folder.remove(stale)?)
    }

    /// By a search of their text, which also finds the references in fields that only a later release knows.
    fn referenced_except(&self, stale: &[String]) -> Result<BTreeSet<Digest>, StoreError> {
        let mut referenced = BTreeSet::new();
        for name in self
            .folder
            .names()?
            .iter()
            .filter(|name| name.ends_with(".json.gz") && !stale.contains(name))
        {
            let bytes = self.folder.read(name)?.unwrap_or_default();
            // Nothing can be restored from a damaged revision, so its contents are of no more use.
            let json = unzip(&bytes).unwrap_or_default();
            let strings = json
                .split(|byte| *byte == b'"')
                .filter_map(|text| text.strip_prefix(REFERENCE.as_bytes()));
            referenced
                .extend(strings.filter_map(|digits| Digest::parse(str::from_utf8(digits).ok()?)));
        }
        Ok(referenced)
    }
}

/// Format 1 kept each revision as plain JSON, with its contents inside.
fn file_name(reference: &RevisionRef) -> String {
    let suffix = if reference.packed { "json.gz" } else { "json" };
    format!("{:06}.{suffix}", reference.number)
}

fn number_of(name: &str) -> Option<u64> {
    name.strip_suffix(".gz")
        .unwrap_or(name)
        .strip_suffix(".json")?
        .parse()
        .ok()
}

fn zip(revision: &Revision) -> io::Result<Vec<u8>> {
    let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    serde_json::to_writer(&mut writer, revision)?;
    writer.into_inner()?.finish()
}

fn unzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut json = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut json)?;
    Ok(json)
}
