//! The host as one plan sees it: each path is looked up once, when first asked for.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
};

use mcfgd_analysis::plan::{Disk, Obstacle};
use mcfgd_core::{
    base::{Content, HostPath, Kind, Tree},
    stored::{Form, Item},
};
use rustix::{
    fs::{self, Access, AtFlags, OFlags, StatVfsMountFlags, StatxAttributes, StatxFlags},
    io::Errno,
};

use super::{Root, labels::Labels, root::Listing};

/// After this many lookups in one folder, listing it is the cheaper way.
const LOOKUPS_BEFORE_LISTING: usize = 16;

pub struct Snapshot<'a> {
    root: &'a Root,
    known: RefCell<HashMap<HostPath, Known>>,
    obstacles: RefCell<HashMap<HostPath, Option<Obstacle>>>,
    labels: OnceCell<Labels>,
}

/// What has been seen in one folder.
#[derive(Default)]
struct Known {
    looked_up: BTreeMap<String, Option<Kind>>,
    listing: Option<Listing>,
}

impl Known {
    /// `None` if it takes a lookup to tell.
    fn kind(&self, name: &str) -> Option<Option<Kind>> {
        self.looked_up
            .get(name)
            .cloned()
            .or_else(|| match self.listing.as_ref()?.get(name) {
                Some(kind) => kind.clone().map(Some),
                None => Some(None),
            })
    }
}

impl<'a> Snapshot<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self {
            root,
            known: RefCell::default(),
            obstacles: RefCell::default(),
            labels: OnceCell::new(),
        }
    }

    fn listing<'k>(&self, folder: &HostPath, known: &'k mut Known) -> io::Result<&'k Listing> {
        Ok(match &mut known.listing {
            Some(listing) => listing,
            none => none.insert(self.root.entries(folder)?),
        })
    }

    fn look_up(&self, path: &HostPath) -> io::Result<Option<Kind>> {
        let (folder, name) = (path.parent(), path.name());
        let is_folder = self.kind(&folder)? == Some(Kind::Folder);
        let mut all = self.known.borrow_mut();
        let known = all.entry(folder.clone()).or_default();
        if !is_folder {
            known.listing = Some(Listing::new());
            return Ok(None);
        }
        // A folder that may be searched but not read goes on being looked up name by name.
        if known.looked_up.len() == LOOKUPS_BEFORE_LISTING
            && self.listing(&folder, known).is_ok()
            && let Some(kind) = known.kind(name)
        {
            return Ok(kind);
        }
        let kind = self.root.kind(path)?;
        known.looked_up.insert(name.to_owned(), kind.clone());
        Ok(kind)
    }

    /// What stands against making or removing names in `folder`, or in its nearest ancestor that exists.
    fn folder_obstacle(&self, folder: &HostPath) -> io::Result<Option<Obstacle>> {
        if let Some(known) = self.obstacles.borrow().get(folder) {
            return Ok(*known);
        }
        let obstacle = match self.root.find(folder, OFlags::PATH | OFlags::DIRECTORY)? {
            None if folder.is_root() => None,
            None => self.folder_obstacle(&folder.parent())?,
            Some(fd)
                if fs::fstatvfs(&fd)?
                    .f_flag
                    .contains(StatVfsMountFlags::RDONLY) =>
            {
                Some(Obstacle::ReadOnly)
            }
            Some(_) if is_frozen(self.attributes(folder)?) => Some(Obstacle::FrozenFolder),
            Some(fd) => match fs::accessat(&fd, ".", Access::WRITE_OK, AtFlags::EACCESS) {
                Err(Errno::ACCESS) => Some(Obstacle::Forbidden),
                // Any other failure shows again, with its own message, on the write.
                _ => None,
            },
        };
        self.obstacles.borrow_mut().insert(folder.clone(), obstacle);
        Ok(obstacle)
    }

    fn attributes(&self, path: &HostPath) -> io::Result<StatxAttributes> {
        let fd = self.root.at(path, OFlags::PATH)?;
        Ok(fs::statx(&fd, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?.stx_attributes)
    }
}

fn is_frozen(attributes: StatxAttributes) -> bool {
    attributes.intersects(StatxAttributes::IMMUTABLE | StatxAttributes::APPEND)
}

impl Tree for Snapshot<'_> {
    fn kind(&self, path: &HostPath) -> io::Result<Option<Kind>> {
        if path.is_root() {
            return Ok(Some(Kind::Folder));
        }
        let (folder, name) = path.split();
        let known = self
            .known
            .borrow()
            .get(folder)
            .and_then(|known| known.kind(name));
        known.map_or_else(|| self.look_up(path), Ok)
    }

    fn bytes(&self, file: &HostPath) -> io::Result<Content> {
        self.root.bytes(file)
    }

    fn names(&self, folder: &HostPath) -> io::Result<BTreeSet<String>> {
        let mut known = self.known.borrow_mut();
        Ok(self
            .listing(folder, known.entry(folder.clone()).or_default())?
            .keys()
            .cloned()
            .collect())
    }
}

impl Disk for Snapshot<'_> {
    fn item(&self, path: &HostPath) -> io::Result<Option<Item>> {
        self.kind(path)?
            .map(|kind| self.root.item_of(path, kind))
            .transpose()
    }

    fn obstacle(&self, path: &HostPath) -> io::Result<Option<Obstacle>> {
        let Some(kind) = self.kind(path)? else {
            return self.folder_obstacle(&path.parent());
        };
        if kind == Kind::Folder {
            return self.folder_obstacle(path);
        }
        let attributes = self.attributes(path)?;
        if is_frozen(attributes) {
            Ok(Some(Obstacle::Frozen))
        } else if attributes.contains(StatxAttributes::MOUNT_ROOT) {
            Ok(Some(Obstacle::MountPoint))
        } else {
            self.folder_obstacle(&path.parent())
        }
    }

    fn label(&self, path: &HostPath, form: &Form) -> io::Result<Option<String>> {
        // Only root may set any label.
        if !rustix::process::geteuid().is_root() {
            return Ok(None);
        }
        let labels = match self.labels.get() {
            Some(labels) => labels,
            None => {
                let loaded = Labels::load(self)?;
                self.labels.get_or_init(|| loaded)
            }
        };
        Ok(labels.lookup(path, form).map(str::to_owned))
    }
}
