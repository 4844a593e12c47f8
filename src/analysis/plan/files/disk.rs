//! The planner's view of the disk.

use std::io;

use mcfgd_core::{
    base::{Diagnostic, HostPath, Tree},
    stored::{Form, Item, LABEL_XATTR},
};

/// Whose files these are when no manifest says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Root,
    /// The caller under `--root` with no privileges, who cannot give a file another owner.
    User {
        uid: u32,
        gid: u32,
    },
}

impl Owner {
    pub fn ids(self) -> (u32, u32) {
        match self {
            Self::Root => (0, 0),
            Self::User { uid, gid } => (uid, gid),
        }
    }
}

/// Why a write is bound to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    ReadOnly,
    Frozen,
    FrozenFolder,
    Forbidden,
    MountPoint,
}

/// A read-only snapshot of the host, by physical path.
pub trait Disk: Tree {
    fn item(&self, path: &HostPath) -> io::Result<Option<Item>>;
    fn obstacle(&self, path: &HostPath) -> io::Result<Option<Obstacle>>;
    /// The label that the host's SELinux policy gives such an item there.
    fn label(&self, path: &HostPath, form: &Form) -> io::Result<Option<String>>;
}

impl dyn Disk + '_ {
    pub fn check_writable(&self, path: &HostPath) -> Result<(), Diagnostic> {
        let clear_attribute = "clear the attribute with `chattr -ia`";
        let (cause, remedy) = match self.obstacle(path).map_err(unreadable(path))? {
            None => return Ok(()),
            Some(Obstacle::ReadOnly) => (
                "it is on a read-only file system",
                "use a writable place, or change the OS image",
            ),
            Some(Obstacle::Frozen) => ("it is immutable or append-only", clear_attribute),
            Some(Obstacle::FrozenFolder) => {
                ("its folder is immutable or append-only", clear_attribute)
            }
            Some(Obstacle::Forbidden) => (
                "its folder may not be written to",
                "check the folder's mode, or run as root",
            ),
            Some(Obstacle::MountPoint) => (
                "something is mounted on it",
                "change the mount's source, or unmount it",
            ),
        };
        Err(Diagnostic::error(format!("cannot change {path}: {cause}")).help(remedy))
    }

    /// `item` with the policy's label, or else with that of what it replaces.
    pub(crate) fn labelled(
        &self,
        path: &HostPath,
        mut item: Item,
        before: Option<&Item>,
    ) -> Result<Item, Diagnostic> {
        let by_policy = self.label(path, &item.form).map_err(unreadable(path))?;
        let label = by_policy.map(|label| format!("{label}\0").as_str().into());
        if let Some(label) = label.or_else(|| before?.xattrs.get(LABEL_XATTR).cloned()) {
            item.xattrs.insert(LABEL_XATTR.to_owned(), label);
        }
        Ok(item)
    }
}

/// For `map_err`, when `path` could not be read.
pub fn unreadable(path: &HostPath) -> impl FnOnce(io::Error) -> Diagnostic {
    move |cause| {
        Diagnostic::error(format!("cannot use {path}: {cause}"))
            .help("mend it on the node, or use another path")
    }
}
