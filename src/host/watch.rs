//! Notices changes to paths, by inotify.
//!
//! Each folder on the way to a path is watched for the one name that matters in it. So a swapped link or a folder
//! that is deleted and made again shows like any other change, after which the caller sets the paths anew.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    os::fd::AsFd,
};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use mcfgd_core::base::{Content, HostPath, Kind, Tree};
use rustix::io::Errno;
use tokio::net::unix::pipe;

use super::{Root, inputs::is_manifest, is_staging};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    /// Managed files, and what the checks read.
    Host,
    Lock,
    Manifests,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// More is to come: a close, a rename or a removal ends it.
    Writing,
    Finished,
    Removed,
    Attributes,
}

pub struct Notice {
    /// `/` if events were lost.
    pub path: HostPath,
    pub interest: Interest,
    pub touch: Touch,
}

#[derive(Default)]
struct Names {
    named: BTreeMap<String, Interest>,
    /// The folder was listed, so a new name matters too.
    listed: Option<Interest>,
}

/// A tree that remembers what was looked up in it: exactly the paths whose change could alter what was read.
pub struct Lookups<'a> {
    tree: &'a dyn Tree,
    /// What lookups from now on are for.
    pub interest: Cell<Interest>,
    folders: RefCell<BTreeMap<HostPath, Names>>,
}

impl<'a> Lookups<'a> {
    pub fn on(tree: &'a dyn Tree) -> Self {
        Self {
            tree,
            interest: Cell::new(Interest::Host),
            folders: RefCell::default(),
        }
    }
}

impl Tree for Lookups<'_> {
    fn kind(&self, path: &HostPath) -> io::Result<Option<Kind>> {
        let mut folders = self.folders.borrow_mut();
        let interest = folders
            .entry(path.parent())
            .or_default()
            .named
            .entry(path.name().to_owned())
            .or_insert(Interest::Host);
        *interest = self.interest.get().max(*interest);
        self.tree.kind(path)
    }

    /// Only the paths matter.
    fn bytes(&self, _: &HostPath) -> io::Result<Content> {
        Ok(Content::default())
    }

    fn names(&self, folder: &HostPath) -> io::Result<BTreeSet<String>> {
        let mut folders = self.folders.borrow_mut();
        let listed = &mut folders.entry(folder.clone()).or_default().listed;
        *listed = Some(self.interest.get()).max(*listed);
        self.tree.names(folder)
    }
}

pub struct Watcher {
    inotify: Inotify,
    /// The same descriptor, only to wait on. Reading it directly sees events that the runtime has not heard of yet.
    readiness: pipe::Receiver,
    /// A folder that is bound in two places has one watch.
    watches: HashMap<WatchDescriptor, Vec<(HostPath, Names)>>,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let inotify = Inotify::init()?;
        let readiness =
            pipe::Receiver::from_owned_fd_unchecked(inotify.as_fd().try_clone_to_owned()?)?;
        Ok(Self {
            inotify,
            readiness,
            watches: HashMap::new(),
        })
    }

    /// Watches these paths and no others. Returns whether any is new, and so may have changed unseen.
    pub fn set(&mut self, root: &Root, lookups: Lookups) -> io::Result<bool> {
        let mask = WatchMask::ATTRIB
            | WatchMask::MODIFY
            | WatchMask::CLOSE_WRITE
            | WatchMask::CREATE
            | WatchMask::DELETE;
        let mask = mask
            | WatchMask::MOVE
            | WatchMask::ONLYDIR
            | WatchMask::DONT_FOLLOW
            | WatchMask::EXCL_UNLINK;
        let (mut old, mut kernel, mut widened) = (
            std::mem::take(&mut self.watches),
            self.inotify.watches(),
            false,
        );
        let mut result = Ok(());
        for (folder, names) in lookups.folders.into_inner() {
            match kernel.add(root.outside(&folder), mask) {
                Ok(watch) => {
                    let covers = |(_, had): &(HostPath, Names)| {
                        had.listed >= names.listed
                            && names.named.keys().all(|name| had.named.contains_key(name))
                    };
                    widened |= !old.get(&watch).is_some_and(|had| had.iter().any(covers));
                    self.watches.entry(watch).or_default().push((folder, names));
                }
                // Its parent's watch tells when it comes.
                Err(error)
                    if matches!(
                        Errno::from_io_error(&error),
                        Some(Errno::NOENT | Errno::NOTDIR)
                    ) => {}
                Err(error) => result = Err(error),
            }
        }
        old.retain(|watch, _| !self.watches.contains_key(watch));
        for watch in old.into_keys() {
            // A folder that has gone took its watch along.
            result = result.and(kernel.remove(watch).or_else(|e| {
                if e.kind() == io::ErrorKind::InvalidInput {
                    Ok(())
                } else {
                    Err(e)
                }
            }));
        }
        result.map(|()| widened)
    }

    /// Ends when there may be something for `notices`.
    pub async fn ready(&self) -> io::Result<()> {
        self.readiness.readable().await?;
        // Saying that it would block is what clears the readiness.
        self.readiness
            .try_io(|| Err(io::ErrorKind::WouldBlock.into()))
            .or(Ok(()))
    }

    /// All that has happened since the last call. It does not wait.
    pub fn notices(&mut self, root: &Root) -> io::Result<Vec<Notice>> {
        let (mut notices, mut buffer) = (Vec::new(), [0; 16 << 10]);
        loop {
            let events = match self.inotify.read_events(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(notices),
                other => other?,
            };
            for event in events {
                if event
                    .mask
                    .intersects(EventMask::Q_OVERFLOW | EventMask::UNMOUNT)
                {
                    notices.push(Notice {
                        path: HostPath::root(),
                        interest: Interest::Manifests,
                        touch: Touch::Removed,
                    });
                }
                let name = event
                    .name
                    .map(|name| name.to_string_lossy())
                    .unwrap_or_default();
                for (folder, names) in self
                    .watches
                    .get(&event.wd)
                    .into_iter()
                    .flatten()
                    .filter(|_| !name.is_empty())
                {
                    let by_listing = names.listed.filter(|interest| match interest {
                        Interest::Manifests => is_manifest(&name),
                        Interest::Host | Interest::Lock => !is_staging(&name),
                    });
                    if let Some(interest) = names.named.get(name.as_ref()).copied().max(by_listing)
                    {
                        let path = folder.join(&name);
                        notices.push(Notice {
                            touch: touch(root, &path, event.mask),
                            path,
                            interest,
                        });
                    }
                }
            }
        }
    }
}

fn touch(root: &Root, path: &HostPath, mask: EventMask) -> Touch {
    // A link, hard or soft, arrives whole, and no close follows.
    let is_new_file = || {
        root.outside(path)
            .symlink_metadata()
            .is_ok_and(|file| file.is_file() && file.len() == 0)
    };
    if mask.intersects(EventMask::DELETE | EventMask::MOVED_FROM) {
        Touch::Removed
    } else if mask.contains(EventMask::MODIFY)
        || (mask.contains(EventMask::CREATE) && is_new_file())
    {
        Touch::Writing
    } else if mask.contains(EventMask::ATTRIB) {
        Touch::Attributes
    } else {
        Touch::Finished
    }
}
