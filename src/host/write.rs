//! Makes paths hold given items, atomically each and durably all.
//!
//! The same routine applies a change, undoes it and finishes either after a crash. Everything that can run
//! out of space happens before the first file becomes visible.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use mcfgd_core::{
    base::{Digest, HostPath, Kind, Tree},
    stored::{Form, Item},
};
use rustix::{
    fs::{self, Advice, AtFlags, Gid, Mode, OFlags, Uid, XattrFlags},
    io::Errno,
};

use super::{DiskError, Root};

/// Files that are open at once while their data goes out; well under the usual limit of 1,024.
const BATCH: usize = 256;

/// A physical path, and what it should hold.
pub type Target<'a> = (&'a HostPath, Option<&'a Item>);

/// Writes every target. A folder that is not empty is left standing.
pub fn converge(root: &Root, targets: &[Target]) -> Result<(), DiskError> {
    write(root, targets)?;
    sync_folders(root, targets)
}

/// As [`converge`], after an attempt that may have stopped anywhere.
pub fn reconverge(root: &Root, targets: &[Target]) -> Result<(), DiskError> {
    let mut left = Vec::new();
    for &(path, item) in targets {
        remove(root, &staging(path))?;
        // What cannot be read is not known to be right; writing it gives the better error.
        if !root
            .item(path)
            .is_ok_and(|found| Item::fulfils(found.as_ref(), item))
        {
            left.push((path, item));
        }
    }
    write(root, &left)?;
    // The earlier attempt's renames may not be on disk either.
    sync_folders(root, targets)
}

fn write(root: &Root, targets: &[Target]) -> Result<(), DiskError> {
    let mut targets = targets.to_vec();
    targets.sort_by_key(|(path, _)| *path);
    let present = targets
        .iter()
        .filter_map(|&(path, item)| Some((path, item?)));
    let (folders, leaves): (Vec<_>, Vec<_>) =
        present.partition(|(_, item)| item.form == Form::Folder);

    for (path, item) in folders {
        make_folder(root, path, item).map_err(DiskError::of("make the folder", path))?;
    }
    for batch in leaves.chunks(BATCH) {
        let mut open = Vec::new();
        for &(path, item) in batch {
            open.extend(
                stage(root, path, item)
                    .map_err(DiskError::of("write", path))?
                    .map(|file| (path, file)),
            );
        }
        // Starts the write-out, so that the batch's flushes overlap.
        for (path, file) in &open {
            fs::fadvise(file, 0, None, Advice::DontNeed).map_err(DiskError::of("flush", path))?;
        }
        for (path, file) in open {
            file.sync_all().map_err(DiskError::of("flush", path))?;
        }
    }
    for (path, _) in targets.iter().rev().filter(|(_, item)| item.is_none()) {
        remove(root, path)?;
    }
    for (path, _) in leaves {
        publish(root, path).map_err(DiskError::of("replace", path))?;
    }
    Ok(())
}

/// Hidden and not `.conf`, so neither systemd nor the kubelet reads it. It follows from the path, so that
/// recovery finds it.
fn staging(path: &HostPath) -> HostPath {
    path.parent().join(&format!(
        ".mcfgd-{}.tmp",
        Digest::of(path.name().as_bytes()).short(16)
    ))
}

pub fn is_staging(name: &str) -> bool {
    name.starts_with(".mcfgd-") && name.ends_with(".tmp")
}

/// For mcfgd's own folders, which need no undo record.
pub fn create_folder(root: &Root, path: &HostPath, mode: u32) -> Result<(), DiskError> {
    let create = || {
        let parent = root.at(&path.parent(), OFlags::RDONLY | OFlags::DIRECTORY)?;
        match fs::mkdirat(&parent, path.name(), Mode::from_raw_mode(mode)) {
            Ok(()) | Err(Errno::EXIST) => fs::fsync(parent),
            Err(other) => Err(other),
        }
    };
    create().map_err(DiskError::of("make the folder", path))
}

fn folder_of(root: &Root, path: &HostPath) -> Result<OwnedFd, Errno> {
    root.at(&path.parent(), OFlags::PATH | OFlags::DIRECTORY)
}

/// Runs `create`, first clearing what an interrupted run left under the same name.
fn afresh<T>(
    root: &Root,
    staged: &HostPath,
    create: impl Fn() -> Result<T, Errno>,
) -> Result<T, Errno> {
    match create() {
        Err(Errno::EXIST) => unlink(root, staged).and_then(|()| create()),
        other => other,
    }
}

/// Puts the item beside its place. A file is returned open, to be flushed.
fn stage(root: &Root, path: &HostPath, item: &Item) -> io::Result<Option<File>> {
    let staged = staging(path);
    match &item.form {
        Form::File(content) => {
            let create = || root.at(&staged, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL);
            let mut file = File::from(afresh(root, &staged, create)?);
            file.write_all(content.load()?)?;
            drop_inherited_acl(&file)?;
            set_metadata(file.as_fd(), item)?;
            Ok(Some(file))
        }
        Form::Link(target) => {
            let folder = folder_of(root, path)?;
            afresh(root, &staged, || {
                fs::symlinkat(target, &folder, staged.name())
            })?;
            let (uid, gid) = owner(item);
            fs::chownat(&folder, staged.name(), uid, gid, AtFlags::SYMLINK_NOFOLLOW)?;
            set_xattrs(item, |name, value| {
                fs::lsetxattr(root.outside(&staged), name, value, XattrFlags::empty())
            })?;
            Ok(None)
        }
        Form::Folder => Ok(None),
    }
}

/// A folder's default ACL would open the file to users that neither its entry nor its original names.
fn drop_inherited_acl(file: &File) -> Result<(), Errno> {
    const ACL: &str = "system.posix_acl_access";
    match fs::fgetxattr(file, ACL, &mut [0u8; 0]) {
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(()),
        found => found.and_then(|_| fs::fremovexattr(file, ACL)),
    }
}

fn make_folder(root: &Root, path: &HostPath, item: &Item) -> io::Result<()> {
    let dress = |path: &HostPath| -> io::Result<()> {
        let folder = root.at(path, OFlags::RDONLY | OFlags::DIRECTORY)?;
        set_metadata(folder.as_fd(), item)?;
        Ok(fs::fsync(folder)?)
    };
    let found = root.kind(path)?;
    if found == Some(Kind::Folder) {
        return dress(path);
    }
    let (parent, staged) = (folder_of(root, path)?, staging(path));
    afresh(root, &staged, || {
        fs::mkdirat(&parent, staged.name(), Mode::RWXU)
    })?;
    dress(&staged)?;
    if found.is_some() {
        unlink(root, path)?;
    }
    Ok(publish(root, path)?)
}

fn owner(item: &Item) -> (Option<Uid>, Option<Gid>) {
    (
        Some(Uid::from_raw_unchecked(item.uid)),
        Some(Gid::from_raw_unchecked(item.gid)),
    )
}

/// In this order, since a change of owner clears set-ID bits and capabilities.
fn set_metadata(fd: BorrowedFd, item: &Item) -> Result<(), Errno> {
    let (uid, gid) = owner(item);
    fs::fchown(fd, uid, gid)?;
    set_xattrs(item, |name, value| {
        fs::fsetxattr(fd, name, value, XattrFlags::empty())
    })?;
    fs::fchmod(fd, Mode::from_raw_mode(item.mode))
}

fn set_xattrs(item: &Item, set: impl Fn(&str, &[u8]) -> Result<(), Errno>) -> Result<(), Errno> {
    item.xattrs.iter().try_for_each(|(name, value)| {
        match set(name, value.load().map_err(|_| Errno::IO)?) {
            // Such a file system has one label for all its files.
            Err(Errno::NOTSUP) => Ok(()),
            other => other,
        }
    })
}

fn publish(root: &Root, path: &HostPath) -> Result<(), Errno> {
    let (folder, staged) = (folder_of(root, path)?, staging(path));
    let rename = || fs::renameat(&folder, staged.name(), &folder, path.name());
    match rename() {
        // Undoing a change that put a folder in a file's place; the folder is empty by now.
        Err(Errno::ISDIR) => {
            fs::unlinkat(&folder, path.name(), AtFlags::REMOVEDIR).and_then(|()| rename())
        }
        other => other,
    }
}

/// Moves a file into its place from elsewhere on the same mount.
///
/// It goes by way of the staging name, so that a program which watches the folder sees the same as for any other write.
/// containerd, for one, reloads its networks after a rename within their folder, but not after a move into it.
pub(super) fn move_in(root: &Root, from: &HostPath, to: &HostPath) -> Result<(), Errno> {
    let (source, folder) = (folder_of(root, from)?, folder_of(root, to)?);
    match fs::renameat(&source, from.name(), &folder, staging(to).name()) {
        Ok(()) => publish(root, to),
        // The folder has no room for one more name.
        Err(Errno::NOSPC | Errno::DQUOT) => fs::renameat(&source, from.name(), &folder, to.name()),
        Err(other) => Err(other),
    }
}

fn remove(root: &Root, path: &HostPath) -> Result<(), DiskError> {
    // Looking first keeps a read-only file system from failing the removal of what is not there.
    let Some(kind) = root.kind(path).map_err(DiskError::of("remove", path))? else {
        return Ok(());
    };
    match unlink(root, path) {
        Ok(()) | Err(Errno::NOENT | Errno::NOTEMPTY) => Ok(()),
        // Something is mounted on it, so it is in use like one that is not empty.
        Err(Errno::BUSY) if kind == Kind::Folder => Ok(()),
        Err(other) => Err(DiskError::of("remove", path)(other)),
    }
}

fn unlink(root: &Root, path: &HostPath) -> Result<(), Errno> {
    let folder = folder_of(root, path)?;
    match fs::unlinkat(&folder, path.name(), AtFlags::empty()) {
        Err(Errno::ISDIR) => fs::unlinkat(&folder, path.name(), AtFlags::REMOVEDIR),
        other => other,
    }
}

fn sync_folders(root: &Root, targets: &[Target]) -> Result<(), DiskError> {
    let folders: BTreeSet<_> = targets.iter().map(|(path, _)| path.parent()).collect();
    folders
        .iter()
        .try_for_each(|folder| sync_folder(root, folder))
}

/// Puts a folder's names on disk, if it exists.
pub fn sync_folder(root: &Root, folder: &HostPath) -> Result<(), DiskError> {
    let found = root.find(folder, OFlags::RDONLY | OFlags::DIRECTORY);
    found
        .and_then(|fd| fd.map_or(Ok(()), fs::fsync))
        .map_err(DiskError::of("flush", folder))
}
