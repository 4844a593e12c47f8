//! The host's `/` as a directory handle. Every path opens relative to it and through no link, so nothing
//! outside it can be reached, even if links change while mcfgd works.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
};

use mcfgd_core::{
    base::{Content, HostPath, Kind, Tree},
    stored::{Form, Item},
};
use rustix::{
    buffer::spare_capacity,
    fs::{self, FileType, Mode, OFlags, ResolveFlags, Stat},
    io::{Errno, retry_on_intr},
};

use super::error::DiskError;

/// Larger files are not read, and so not replaced: their original could not be kept.
const LARGEST_FILE: u64 = 64 << 20;
/// The kernel derives this attribute and refuses to have it set.
const DERIVED_XATTR: &str = "security.evm";

const HOST_FAULTS: [Errno; 8] = [
    Errno::IO,
    Errno::NOMEM,
    Errno::MFILE,
    Errno::NFILE,
    Errno::STALE,
    Errno::UCLEAN,
    Errno::NOTCONN,
    Errno::TIMEDOUT,
];

pub(super) type Listing = BTreeMap<String, Option<Kind>>;

pub struct Root {
    handle: OwnedFd,
    path: PathBuf,
    live: bool,
    /// The last read that failed for a cause in the machine, and not in the path that was asked for.
    fault: RefCell<Option<DiskError>>,
}

impl Root {
    /// The running machine, or with `folder` a tree that stands in for it.
    pub fn open(folder: Option<&Path>) -> io::Result<Self> {
        let path = folder.unwrap_or(Path::new("/")).canonicalize()?;
        let handle = fs::open(
            &path,
            OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        Ok(Self {
            handle,
            path,
            live: folder.is_none(),
            fault: RefCell::default(),
        })
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self {
            handle: self.handle.try_clone()?,
            path: self.path.clone(),
            live: self.live,
            fault: RefCell::default(),
        })
    }

    /// Whether this is the running machine, whose services may be contacted.
    pub fn is_live(&self) -> bool {
        self.live
    }

    pub fn forget_fault(&self) {
        self.fault.take();
    }

    /// The checks report a path that they cannot read as an error in the input. This tells whether the machine
    /// itself failed a read since [`forget_fault`](Self::forget_fault), in which case their verdict is void.
    pub fn check_fault(&self) -> Result<(), DiskError> {
        self.fault.take().map_or(Ok(()), Err)
    }

    fn noting<T>(&self, path: &HostPath, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        read().inspect_err(|cause| {
            if let Some(errno) =
                Errno::from_io_error(cause).filter(|errno| HOST_FAULTS.contains(errno))
            {
                self.fault.replace(Some(DiskError::of("read", path)(errno)));
            }
        })
    }

    pub fn tree(&self) -> &dyn Tree {
        self
    }

    /// A physical path as this process sees it, for the calls that take no handle.
    pub fn outside(&self, path: &HostPath) -> PathBuf {
        self.path.join(path.as_str().trim_start_matches('/'))
    }

    pub(super) fn at(&self, path: &HostPath, flags: OFlags) -> Result<OwnedFd, Errno> {
        let mode = if flags.contains(OFlags::CREATE) {
            Mode::RUSR | Mode::WUSR
        } else {
            Mode::empty()
        };
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        fs::openat2(
            &self.handle,
            path.as_str(),
            flags | OFlags::CLOEXEC | OFlags::NOFOLLOW,
            mode,
            resolve,
        )
    }

    /// As `at`, with `None` where nothing is there or a link is in the way.
    pub(super) fn find(&self, path: &HostPath, flags: OFlags) -> Result<Option<OwnedFd>, Errno> {
        match self.at(path, flags) {
            Ok(fd) => Ok(Some(fd)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            Err(other) => Err(other),
        }
    }

    /// What is at a physical path, with all that it takes to put it back.
    pub fn item(&self, path: &HostPath) -> io::Result<Option<Item>> {
        self.kind(path)?
            .map(|kind| self.item_of(path, kind))
            .transpose()
    }

    pub(super) fn item_of(&self, path: &HostPath, kind: Kind) -> io::Result<Item> {
        self.noting(path, || self.read_item(path, kind))
    }

    fn read_item(&self, path: &HostPath, kind: Kind) -> io::Result<Item> {
        let (form, stat, xattrs) = match kind {
            Kind::Special => return Err(io::Error::other("it is a device, socket or pipe")),
            Kind::Link(target) => {
                let outside = self.outside(path);
                let list = |buffer: &mut [u8]| fs::llistxattr(&outside, buffer);
                let xattrs = xattrs(list, |name, buffer| fs::lgetxattr(&outside, name, buffer))?;
                (
                    Form::Link(target),
                    fs::fstat(self.at(path, OFlags::PATH)?)?,
                    xattrs,
                )
            }
            Kind::File | Kind::Folder => {
                let file = self.open_file(path)?;
                let stat = fs::fstat(&file)?;
                let xattrs = xattrs_of(file.as_fd())?;
                let form = match kind {
                    Kind::File => Form::File(contents(&file, &stat, LARGEST_FILE)?.into()),
                    _ => Form::Folder,
                };
                (form, stat, xattrs)
            }
        };
        Ok(Item {
            form,
            mode: stat.st_mode & 0o7777,
            uid: stat.st_uid,
            gid: stat.st_gid,
            xattrs,
        })
    }

    /// A folder's names, each with its kind where the listing alone tells that.
    pub(super) fn entries(&self, folder: &HostPath) -> io::Result<Listing> {
        self.noting(folder, || self.read_entries(folder))
    }

    fn read_entries(&self, folder: &HostPath) -> io::Result<Listing> {
        let mut entries = Listing::new();
        for entry in fs::Dir::new(self.at(folder, OFlags::RDONLY | OFlags::DIRECTORY)?)? {
            let entry = entry?;
            let kind = match entry.file_type() {
                FileType::RegularFile => Some(Kind::File),
                FileType::Directory => Some(Kind::Folder),
                _ => None,
            };
            entries.insert(entry.file_name().to_string_lossy().into_owned(), kind);
        }
        entries.retain(|name, _| name != "." && name != "..");
        Ok(entries)
    }

    /// A file's contents with no limit on its size, for mcfgd's own state.
    pub fn read_whole(&self, path: &HostPath) -> io::Result<Vec<u8>> {
        self.read_at_most(path, u64::MAX - 1)
    }

    fn read_kind(&self, path: &HostPath) -> io::Result<Option<Kind>> {
        let Some(fd) = self.find(path, OFlags::PATH)? else {
            return Ok(None);
        };
        Ok(Some(
            match FileType::from_raw_mode(fs::fstat(&fd)?.st_mode) {
                FileType::RegularFile => Kind::File,
                FileType::Directory => Kind::Folder,
                FileType::Symlink => {
                    let target = fs::readlinkat(&fd, "", Vec::new())?.into_string();
                    Kind::Link(
                        target.map_err(|_| {
                            io::Error::other("it is a link whose target is not UTF-8")
                        })?,
                    )
                }
                _ => Kind::Special,
            },
        ))
    }

    pub fn open_file(&self, path: &HostPath) -> io::Result<File> {
        Ok(self.at(path, OFlags::RDONLY | OFlags::NONBLOCK)?.into())
    }

    fn read_at_most(&self, path: &HostPath, limit: u64) -> io::Result<Vec<u8>> {
        let file = self.open_file(path)?;
        contents(&file, &fs::fstat(&file)?, limit)
    }
}

impl Tree for Root {
    fn kind(&self, path: &HostPath) -> io::Result<Option<Kind>> {
        self.noting(path, || self.read_kind(path))
    }

    fn bytes(&self, file: &HostPath) -> io::Result<Content> {
        self.noting(file, || self.read_at_most(file, LARGEST_FILE))
            .map(Content::from)
    }

    fn names(&self, folder: &HostPath) -> io::Result<BTreeSet<String>> {
        Ok(self.entries(folder)?.into_keys().collect())
    }
}

fn contents(file: &File, stat: &Stat, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is larger than {} MiB", limit >> 20));
    if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile {
        return Err(io::Error::other("it is not a regular file"));
    }
    let size = u64::try_from(stat.st_size)
        .ok()
        .filter(|size| *size <= limit)
        .ok_or_else(too_large)?;
    let mut bytes = Vec::with_capacity(usize::try_from(size).unwrap_or(0) + 1);
    // A read that has room for more and gives the stated size has met the end.
    if retry_on_intr(|| rustix::io::read(file, spare_capacity(&mut bytes)))? as u64 != size {
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > limit {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

fn xattrs_of(fd: BorrowedFd) -> io::Result<BTreeMap<String, Content>> {
    xattrs(
        |buffer| fs::flistxattr(fd, buffer),
        |name, buffer| fs::fgetxattr(fd, name, buffer),
    )
}

fn xattrs(
    list: impl Fn(&mut [u8]) -> Result<usize, Errno>,
    get: impl Fn(&str, &mut [u8]) -> Result<usize, Errno>,
) -> io::Result<BTreeMap<String, Content>> {
    let names = match sized(list) {
        Err(Errno::NOTSUP) => Vec::new(),
        other => other?,
    };
    let names = String::from_utf8(names)
        .map_err(|_| io::Error::other("an extended attribute's name is not UTF-8"))?;
    let kept = names
        .split_terminator('\0')
        .filter(|name| *name != DERIVED_XATTR);
    kept.map(|name| Ok((name.to_owned(), sized(|buffer| get(name, buffer))?.into())))
        .collect()
}

/// Calls with room for the usual, and if need be again with room for the most that Linux allows.
fn sized(call: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let within = |room| {
        let mut buffer = vec![0; room];
        let length = call(&mut buffer)?;
        buffer.truncate(length);
        Ok(buffer)
    };
    match within(256) {
        Err(Errno::RANGE) => within(1 << 16),
        other => other,
    }
}
