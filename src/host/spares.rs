//! Spare copies of the files that a change replaces, so that its rollback needs no free space.
//!
//! They wait in a hidden folder at the top of each file's own file system. There no program reads them, and a
//! rename is enough to put them back.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use mcfgd_core::{
    base::{Digest, HostPath, Tree},
    stored::{Form, Item, Step},
};
use rustix::fs::{self, AtFlags, OFlags, StatxAttributes, StatxFlags};

use super::{
    error::DiskError,
    root::Root,
    write::{self, Target},
};

const FOLDER: &str = ".mcfgd-undo";
const FOLDER_MODE: u32 = 0o700;

struct Spare<'a> {
    /// Where it goes in a rollback.
    home: &'a HostPath,
    path: HostPath,
    item: &'a Item,
}

/// The spares of one change, by the hidden folder that has them.
pub struct Spares<'a> {
    root: &'a Root,
    folders: BTreeMap<HostPath, Vec<Spare<'a>>>,
}

impl<'a> Spares<'a> {
    pub fn of(root: &'a Root, steps: &[&'a Step]) -> Result<Self, DiskError> {
        let is_folder =
            |item: &Option<Item>| item.as_ref().is_some_and(|item| item.form == Form::Folder);
        let goes = |folder: &HostPath| {
            steps
                .iter()
                .any(|step| step.path == *folder && !is_folder(&step.after))
        };
        let mut places = BTreeMap::new();
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for step in steps {
            let Some(item) = &step.before else { continue };
            if is_folder(&step.before) && is_folder(&step.after) {
                continue;
            }
            let parent = step.path.parent();
            if !places.contains_key(&parent) {
                let top =
                    top_of_file_system(root, &step.path).map_err(DiskError::of("read", &parent))?;
                let lasting = if goes(&top) { top.parent() } else { top };
                places.insert(parent.clone(), lasting.join(FOLDER));
            }
            let folder = &places[&parent];
            folders.entry(folder.clone()).or_default().push(Spare {
                home: &step.path,
                path: folder.join(Digest::of(step.path.as_str().as_bytes()).short(32)),
                item,
            });
        }
        Ok(Self { root, folders })
    }

    /// Only a full disk is an error. Where a folder cannot take them for another cause, a rollback writes anew.
    pub fn keep(&self) -> Result<(), DiskError> {
        for (folder, spares) in &self.folders {
            let targets =
                Vec::from_iter(spares.iter().map(|spare| (&spare.path, Some(spare.item))));
            let kept = write::create_folder(self.root, folder, FOLDER_MODE)
                .and_then(|()| self.check_private(folder))
                .and_then(|()| write::reconverge(self.root, &targets));
            match kept {
                Err(error) if error.is_full() => return Err(error),
                Err(error) => tracing::warn!("a rollback would need free space: {error}"),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Brings every target back. If one cannot be written, all the others still are.
    pub fn restore(&self, targets: &[Target]) -> Result<(), DiskError> {
        self.put_back(targets);
        let Err(first) = write::reconverge(self.root, targets) else {
            return Ok(());
        };
        tracing::warn!("{first}; restoring the paths one by one");

        let (mut removals, mut writes): (Vec<Target>, Vec<_>) =
            targets.iter().partition(|(_, item)| item.is_none());
        // Removals come first, deepest first, as they free space and empty folders.
        removals.sort_by_key(|(path, _)| std::cmp::Reverse(*path));
        writes.sort_by_key(|(path, _)| *path);
        self.one_by_one(&removals);
        self.put_back(targets);
        self.one_by_one(&writes);
        write::reconverge(self.root, targets)
    }

    pub fn discard(&self) -> Result<(), DiskError> {
        for folder in self.folders.keys() {
            // One that is missing, or is somebody else's, has no spares.
            if self.check_private(folder).is_err() {
                continue;
            }
            let names = self
                .root
                .names(folder)
                .map_err(DiskError::of("read", folder))?;
            let paths = Vec::from_iter(names.iter().map(|name| folder.join(name)));
            let all = paths.iter().chain([folder]).map(|path| (path, None));
            write::converge(self.root, &Vec::from_iter(all))?;
        }
        Ok(())
    }

    /// What fails here is tried again by the caller, which then reports it.
    fn one_by_one(&self, targets: &[Target]) {
        for target in targets {
            if let Err(error) = write::reconverge(self.root, &[*target]) {
                tracing::debug!("{error}");
            }
        }
    }

    /// A spare that is missing or cannot be moved is no fault, since its path can still be written anew.
    fn put_back(&self, targets: &[Target]) {
        let private = self
            .folders
            .iter()
            .filter(|(folder, _)| self.check_private(folder).is_ok());
        let mut spares = Vec::from_iter(private.flat_map(|(_, spares)| spares));
        let wanted = BTreeSet::from_iter(targets.iter().map(|(path, _)| *path));
        spares.retain(|spare| wanted.contains(spare.home));
        spares.sort_by_key(|spare| spare.home);
        for spare in spares {
            let holds_item = |path| {
                self.root
                    .item(path)
                    .is_ok_and(|found| Item::fulfils(found.as_ref(), Some(spare.item)))
            };
            if holds_item(spare.home) || !holds_item(&spare.path) {
                continue;
            }
            if let Err(cause) = write::move_in(self.root, &spare.path, spare.home) {
                tracing::debug!("cannot move the spare of {} back: {cause}", spare.home);
            }
        }
    }

    /// Anyone may have made the folder first, in a place such as /tmp.
    fn check_private(&self, folder: &HostPath) -> Result<(), DiskError> {
        let check = || {
            let stat = fs::fstat(self.root.at(folder, OFlags::PATH | OFlags::DIRECTORY)?)?;
            if stat.st_uid == rustix::process::geteuid().as_raw()
                && stat.st_mode & 0o777 == FOLDER_MODE
            {
                Ok(())
            } else {
                Err(io::Error::other("it is not mcfgd's own"))
            }
        };
        check().map_err(DiskError::of("use", folder))
    }
}

/// The highest folder above `path` from which a rename reaches it. `/` is avoided, as it is often read-only.
fn top_of_file_system(root: &Root, path: &HostPath) -> io::Result<HostPath> {
    let mut folders = Vec::from_iter(path.ancestors().map(HostPath::clean));
    folders.sort();
    let mut top = HostPath::root();
    let mut device = None;
    for folder in folders {
        let Some(fd) = root.find(&folder, OFlags::PATH | OFlags::DIRECTORY)? else {
            // The change has removed it, so it counts as it did before.
            return Ok(if top.is_root() { folder } else { top });
        };
        let stat = fs::statx(&fd, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        let here = Some((stat.stx_dev_major, stat.stx_dev_minor));
        if here != device || stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
            top = folder;
            device = here;
        }
    }
    Ok(top)
}
