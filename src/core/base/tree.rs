//! A read-only view of a host's files. The checks see the machine only through it, so they run alike on the
//! files as they are, as they will be, and as a test makes them up.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    ops::Bound,
};

use super::{Content, HostPath};

/// The kernel's limit on links followed in one lookup.
const MOST_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link(String),
    /// A device, socket or pipe.
    Special,
}

/// The three methods take *physical* paths: no link is followed, and nothing exists below one.
/// Most callers want [`read`](#method.read) and [`list`](#method.list), which follow links.
pub trait Tree {
    fn kind(&self, path: &HostPath) -> io::Result<Option<Kind>>;
    fn bytes(&self, file: &HostPath) -> io::Result<Content>;
    fn names(&self, folder: &HostPath) -> io::Result<BTreeSet<String>>;
}

impl dyn Tree + '_ {
    /// The physical path that `path` leads to, whether or not anything is there.
    pub fn resolve(&self, path: &HostPath) -> io::Result<HostPath> {
        self.follow(path, &mut |_| {})
    }

    /// As [`resolve`](Self::resolve), and tells `passed` the physical path of each link on the way.
    pub fn follow(
        &self,
        path: &HostPath,
        passed: &mut dyn FnMut(&HostPath),
    ) -> io::Result<HostPath> {
        let mut done = HostPath::root();
        self.walk(&mut done, path.as_str(), &mut 0, passed)?;
        Ok(done)
    }

    fn walk(
        &self,
        at: &mut HostPath,
        route: &str,
        links: &mut usize,
        passed: &mut dyn FnMut(&HostPath),
    ) -> io::Result<()> {
        for part in route.split('/') {
            at.step(part);
            let kind = if matches!(part, "" | "." | "..") {
                None
            } else {
                self.kind(at)?
            };
            let Some(Kind::Link(target)) = kind else {
                continue;
            };
            *links += 1;
            if *links > MOST_LINKS {
                return Err(io::Error::other("its symbolic links form a loop"));
            }
            passed(at);
            *at = if target.starts_with('/') {
                HostPath::root()
            } else {
                at.parent()
            };
            self.walk(at, &target, links, passed)?;
        }
        Ok(())
    }

    /// As [`resolve`](Self::resolve), but a link in the last place is not followed.
    pub fn locate(&self, path: &HostPath) -> io::Result<HostPath> {
        Ok(self.resolve(&path.parent())?.join(path.name()))
    }

    /// What `path` leads to; never a link.
    pub fn target_kind(&self, path: &HostPath) -> io::Result<Option<Kind>> {
        self.kind(&self.resolve(path)?)
    }

    /// The contents of the file that `path` leads to, or `None` if nothing is there.
    pub fn read(&self, path: &HostPath) -> io::Result<Option<Content>> {
        let path = self.resolve(path)?;
        match self.kind(&path)? {
            None => Ok(None),
            Some(Kind::File) => self.bytes(&path).map(Some),
            Some(_) => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// The names, in byte order, in the folder that `path` leads to, or `None` if no folder is there.
    pub fn list(&self, path: &HostPath) -> io::Result<Option<BTreeSet<String>>> {
        let path = self.resolve(path)?;
        match self.kind(&path)? {
            Some(Kind::Folder) => self.names(&path).map(Some),
            _ => Ok(None),
        }
    }
}

/// What an [`Overlay`] puts at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Planned {
    File(Content),
    Folder,
    Link(String),
    Absent,
}

/// A tree with some physical paths changed. The default has no base: it is a tree in memory.
#[derive(Clone, Default)]
pub struct Overlay<'a> {
    base: Option<&'a dyn Tree>,
    changes: BTreeMap<HostPath, Planned>,
}

impl<'a> Overlay<'a> {
    pub fn on(base: &'a dyn Tree) -> Self {
        Self {
            base: Some(base),
            changes: BTreeMap::new(),
        }
    }

    /// Changes one path. The caller must make sure that the folders above it exist.
    pub fn set(&mut self, path: HostPath, planned: Planned) {
        self.changes.insert(path, planned);
    }

    /// Changes one path and makes a folder of everything above it.
    pub fn put(&mut self, path: HostPath, planned: Planned) {
        self.changes.extend(
            path.ancestors()
                .map(|folder| (HostPath::clean(folder), Planned::Folder)),
        );
        self.set(path, planned);
    }

    /// A tree in memory that holds these files.
    #[cfg(any(test, feature = "testing"))]
    pub fn of(files: &[(&str, &str)]) -> Self {
        let mut tree = Self::default();
        for (path, text) in files {
            tree.put(HostPath::clean(path), Planned::File((*text).into()));
        }
        tree
    }

    /// The base, unless a change above `path` hides what the base has there.
    fn base_for(&self, path: &HostPath) -> Option<&dyn Tree> {
        let hides = |folder| {
            self.changes
                .get(folder)
                .is_some_and(|planned| *planned != Planned::Folder)
        };
        if path.ancestors().any(hides) {
            return None;
        }
        self.base
    }
}

impl Tree for Overlay<'_> {
    fn kind(&self, path: &HostPath) -> io::Result<Option<Kind>> {
        Ok(match self.changes.get(path) {
            Some(Planned::File(_)) => Some(Kind::File),
            Some(Planned::Folder) => Some(Kind::Folder),
            Some(Planned::Link(target)) => Some(Kind::Link(target.clone())),
            Some(Planned::Absent) => None,
            None if path.is_root() => Some(Kind::Folder),
            None => return self.base_for(path).map_or(Ok(None), |base| base.kind(path)),
        })
    }

    fn bytes(&self, file: &HostPath) -> io::Result<Content> {
        match (self.changes.get(file), self.base_for(file)) {
            (Some(Planned::File(content)), _) => Ok(content.clone()),
            (None, Some(base)) => base.bytes(file),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn names(&self, folder: &HostPath) -> io::Result<BTreeSet<String>> {
        let mut names = match self.base_for(folder) {
            Some(base) if base.kind(folder)? == Some(Kind::Folder) => base.names(folder)?,
            _ => BTreeSet::new(),
        };
        let prefix = format!("{}/", folder.as_str().trim_end_matches('/'));
        for (path, planned) in self
            .changes
            .range::<str, _>((Bound::Excluded(prefix.as_str()), Bound::Unbounded))
        {
            let Some(name) = path.as_str().strip_prefix(&prefix) else {
                break;
            };
            if *planned == Planned::Absent {
                names.remove(name);
            } else if !name.contains('/') {
                names.insert(name.to_owned());
            }
        }
        Ok(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> HostPath {
        HostPath::clean(text)
    }

    #[test]
    fn links_resolve_inside_the_root() {
        let mut tree = Overlay::of(&[("/var/opt/a", "x")]);
        tree.put(path("/opt"), Planned::Link("../../var/opt".into()));
        tree.put(path("/var/opt/b"), Planned::Link("/opt/a".into()));
        tree.put(path("/loop"), Planned::Link("loop".into()));
        let tree: &dyn Tree = &tree;
        assert_eq!(tree.resolve(&path("/opt/b")).unwrap(), path("/var/opt/a"));
        assert_eq!(tree.locate(&path("/opt/b")).unwrap(), path("/var/opt/b"));
        assert_eq!(tree.read(&path("/opt/b")).unwrap(), Some("x".into()));
        assert!(tree.resolve(&path("/loop/a")).is_err());
        let mut passed = Vec::new();
        tree.follow(&path("/opt/b"), &mut |link| passed.push(link.to_string()))
            .unwrap();
        assert_eq!(passed, ["/opt", "/var/opt/b", "/opt"]);
    }

    #[test]
    fn an_overlay_adds_removes_and_hides() {
        let base = Overlay::of(&[("/d/a", "1"), ("/d/b", "2"), ("/e/a", "3")]);
        let mut tree = Overlay::on(&base);
        tree.set(path("/d/a"), Planned::Absent);
        tree.put(path("/d/c/deep"), Planned::File("4".into()));
        tree.set(path("/e"), Planned::Absent);
        let tree: &dyn Tree = &tree;
        assert_eq!(
            Vec::from_iter(tree.list(&path("/d")).unwrap().unwrap()),
            ["b", "c"]
        );
        assert_eq!(tree.read(&path("/e/a")).unwrap(), None);
    }
}
