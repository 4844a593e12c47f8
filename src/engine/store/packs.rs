//! The contents that revisions refer to, each stored once.
//!
//! They are kept in tar files, called packs, whose members are named by their digests. A file for each would take a
//! flush for each. A pack is small unless it has only one member, so removing a member rewrites little.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    io,
    os::unix::fs::FileExt,
    sync::{Mutex, MutexGuard, PoisonError},
};

use mcfgd_core::base::{Content, ContentSource, Digest, HostPath};
use mcfgd_host::{DiskError, Root};
use tar::{Archive, Builder, Header};

use super::files::{PrivateFolder, StoreError};

const PACK_BYTES: usize = 256 << 10;
/// Packs that are in memory at once, and are flushed together.
const BATCH: usize = 4;
const SUFFIX: &str = ".tar";

pub struct Packs(Mutex<Reader>);

struct Reader {
    /// Its own, since contents may outlive the store that they were read from.
    root: Root,
    folder: HostPath,
    /// Made when it is first needed.
    index: Option<HashMap<Digest, Member>>,
    /// The first failure to load contents since the last check.
    error: Option<StoreError>,
}

#[derive(Clone)]
struct Member {
    pack: String,
    offset: u64,
    length: u64,
}

impl Packs {
    pub fn open(folder: &PrivateFolder) -> Result<Self, DiskError> {
        let root = folder
            .root
            .try_clone()
            .map_err(DiskError::of("open", &folder.path))?;
        Ok(Self(Mutex::new(Reader {
            root,
            folder: folder.path.clone(),
            index: None,
            error: None,
        })))
    }

    fn reader(&self) -> MutexGuard<'_, Reader> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if any contents could not be loaded since the last call.
    pub fn check(&self) -> Result<(), StoreError> {
        self.reader().error.take().map_or(Ok(()), Err)
    }

    /// Reads those of `contents` that are stored, so that a change never begins whose undo would fail. A damaged
    /// one is stored again if its bytes are at hand.
    pub fn verify<'c>(
        &self,
        contents: impl Iterator<Item = &'c Content>,
    ) -> Result<(), StoreError> {
        for content in contents {
            let mut reader = self.reader();
            let Some(member) = reader.index()?.get(content.digest()).cloned() else {
                continue;
            };
            let Err(damage) = reader.read(content.digest(), &member) else {
                continue;
            };
            // Loading may take the lock.
            drop(reader);
            let Ok(bytes) = content.load() else {
                return self.check().and(Err(damage));
            };
            self.reader().mend(&member.pack, content.digest(), bytes)?;
        }
        Ok(())
    }

    /// Fails if a pack is so damaged that what it holds cannot be told, and so cannot be removed.
    pub fn check_readable(&self) -> Result<(), StoreError> {
        let reader = self.reader();
        for name in reader
            .folder()
            .names()?
            .iter()
            .filter(|name| !mcfgd_host::is_staging(name))
        {
            reader
                .members(name)
                .map_err(|cause| reader.folder().damaged(name, &cause.to_string()))?;
        }
        Ok(())
    }

    /// Stores those of `contents` that are not stored yet.
    pub fn add(&self, mut contents: Vec<Content>) -> Result<(), StoreError> {
        if contents.is_empty() {
            return Ok(());
        }
        let mut seen: HashSet<Digest> = self.reader().index()?.keys().cloned().collect();
        contents.retain(|content| seen.insert(content.digest().clone()));
        // Contents that were read from here, and are missing now, cannot be stored again.
        if contents.iter().any(|content| content.load().is_err()) {
            return self.check();
        }
        let mut reader = self.reader();
        reader.index = None;
        for batch in into_packs(contents).chunks(BATCH) {
            let packs = batch
                .iter()
                .map(|members| Ok((name_of(members), reader.pack(members)?)));
            reader
                .folder()
                .write_all(packs.collect::<Result<_, DiskError>>()?)?;
        }
        Ok(())
    }

    /// Removes all contents but `kept`, and what a crash left half written.
    pub fn retain(&self, kept: &BTreeSet<Digest>) -> Result<(), StoreError> {
        let mut reader = self.reader();
        reader.index = None;
        let mut stale = Vec::new();
        let mut mixed = Vec::new();
        for name in reader.folder().names()? {
            match reader.members(&name) {
                _ if mcfgd_host::is_staging(&name) => stale.push(name),
                Ok(members) if members.keys().all(|digest| !kept.contains(digest)) => {
                    stale.push(name)
                }
                Ok(members) if members.keys().any(|digest| !kept.contains(digest)) => {
                    mixed.push((name, members))
                }
                // One that cannot be read may still be of use to a person.
                _ => {}
            }
        }
        // Whole packs go first, as that needs no free space.
        reader.folder().remove(&stale)?;
        for (name, mut members) in mixed {
            members.retain(|digest, _| kept.contains(digest));
            reader.rewrite(&name, &reader.read_unchecked(members)?)?;
        }
        Ok(())
    }
}

impl ContentSource for Packs {
    fn load(&self, digest: &Digest) -> Option<Vec<u8>> {
        let mut reader = self.reader();
        // A process that holds no lock may find that a pack was rewritten since it made its index.
        let loaded = reader.load(digest).or_else(|_| {
            reader.index = None;
            reader.load(digest)
        });
        loaded
            .map_err(|error| reader.error.get_or_insert(error))
            .ok()
    }
}

impl Reader {
    fn folder(&self) -> PrivateFolder<'_> {
        PrivateFolder {
            root: &self.root,
            path: self.folder.clone(),
        }
    }

    fn index(&mut self) -> Result<&HashMap<Digest, Member>, StoreError> {
        if let Some(index) = self.index.take() {
            return Ok(self.index.insert(index));
        }
        let mut index = HashMap::new();
        for name in self.folder().names()? {
            match self.members(&name) {
                Ok(members) => index.extend(members),
                // Its members count as missing, which is an error only if they are needed.
                Err(cause) => tracing::debug!("cannot read {}: {cause}", self.folder.join(&name)),
            }
        }
        Ok(self.index.insert(index))
    }

    fn members(&self, pack: &str) -> io::Result<BTreeMap<Digest, Member>> {
        if !pack.ends_with(SUFFIX) {
            return Err(io::Error::other("it is not a pack"));
        }
        let file = self.root.open_file(&self.folder.join(pack))?;
        let size = file.metadata()?.len();
        let mut members = BTreeMap::new();
        for entry in Archive::new(file).entries_with_seek()? {
            let entry = entry?;
            let digest = str::from_utf8(&entry.path_bytes())
                .ok()
                .and_then(Digest::parse);
            let member = Member {
                pack: pack.to_owned(),
                offset: entry.raw_file_position(),
                length: entry.size(),
            };
            if member.offset.saturating_add(member.length) > size {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            members.insert(digest.ok_or(io::ErrorKind::InvalidData)?, member);
        }
        Ok(members)
    }

    fn load(&mut self, digest: &Digest) -> Result<Vec<u8>, StoreError> {
        match self.index()?.get(digest).cloned() {
            Some(member) => self.read(digest, &member),
            None => Err(StoreError::Damaged(
                self.folder.clone(),
                format!("no pack has {digest}"),
            )),
        }
    }

    fn read(&self, digest: &Digest, member: &Member) -> Result<Vec<u8>, StoreError> {
        let bytes = self.bytes_of(member)?;
        if Digest::of(&bytes) != *digest {
            return Err(StoreError::Damaged(
                self.folder.join(&member.pack),
                format!("the checksum of {digest} is wrong"),
            ));
        }
        Ok(bytes)
    }

    fn bytes_of(&self, member: &Member) -> Result<Vec<u8>, DiskError> {
        let path = self.folder.join(&member.pack);
        let read = || -> io::Result<_> {
            let mut bytes = vec![0; usize::try_from(member.length).map_err(io::Error::other)?];
            self.root
                .open_file(&path)?
                .read_exact_at(&mut bytes, member.offset)?;
            Ok(bytes)
        };
        read().map_err(DiskError::of("read", &path))
    }

    /// A damaged member is carried over as it is, so that it keeps nothing else from being removed.
    fn read_unchecked(
        &self,
        members: BTreeMap<Digest, Member>,
    ) -> Result<BTreeMap<Digest, Vec<u8>>, DiskError> {
        let read = |(digest, member)| Ok((digest, self.bytes_of(&member)?));
        members.into_iter().map(read).collect()
    }

    fn mend(&mut self, pack: &str, digest: &Digest, bytes: &[u8]) -> Result<(), DiskError> {
        self.index = None;
        let members = self
            .members(pack)
            .map_err(DiskError::of("read", &self.folder.join(pack)))?;
        let mut members = self.read_unchecked(members)?;
        members.insert(digest.clone(), bytes.to_vec());
        self.rewrite(pack, &members)
    }

    fn rewrite(&self, pack: &str, members: &BTreeMap<Digest, Vec<u8>>) -> Result<(), DiskError> {
        let members = Vec::from_iter(members.iter().map(|(digest, bytes)| (digest, &bytes[..])));
        let archive = archive(&members).map_err(DiskError::of("write", &self.folder))?;
        self.folder().write_bytes(pack, archive)
    }

    fn pack(&self, contents: &[Content]) -> Result<Content, DiskError> {
        let members = contents
            .iter()
            .map(|content| Ok((content.digest(), content.load()?)));
        members
            .collect::<io::Result<Vec<_>>>()
            .and_then(|members| archive(&members))
            .map_err(DiskError::of("write", &self.folder))
    }
}

fn archive(members: &[(&Digest, &[u8])]) -> io::Result<Content> {
    const BLOCK: usize = 512;
    let size: usize = members
        .iter()
        .map(|(_, bytes)| bytes.len() + 2 * BLOCK)
        .sum();
    let mut builder = Builder::new(Vec::with_capacity(size + 2 * BLOCK));
    for (digest, bytes) in members {
        let mut header = Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        builder.append_data(&mut header, digest.to_string(), *bytes)?;
    }
    builder.into_inner().map(Content::from)
}

fn into_packs(contents: Vec<Content>) -> Vec<Vec<Content>> {
    let mut packs: Vec<Vec<Content>> = Vec::new();
    let mut room = 0;
    for content in contents {
        if content.len() > room {
            packs.push(Vec::new());
            room = PACK_BYTES;
        }
        room = room.saturating_sub(content.len());
        if let Some(pack) = packs.last_mut() {
            pack.push(content);
        }
    }
    packs
}

/// A pack that has this name already has none of these members left, or they would not be new.
fn name_of(members: &[Content]) -> String {
    let digests: String = members
        .iter()
        .map(|content| content.digest().to_string())
        .collect();
    format!("{}{SUFFIX}", Digest::of(digests.as_bytes()).short(32))
}
