//! What a path holds, and the planner's view of the disk.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize};

use crate::base::{Content, Diagnostic, Digest, HostPath, Planned, Tree};

pub const LABEL_XATTR: &str = "security.selinux";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Form {
    File(Content),
    Folder,
    Link(String),
}

/// A file, folder or link, complete enough to put back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub form: Form,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// The SELinux label, ACLs and capabilities are among these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub xattrs: BTreeMap<String, Content>,
}

/// Enough of an [`Item`] to tell whether a path still holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub form: Shape,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Shape {
    File(Digest),
    Folder,
    Link(String),
}

impl Item {
    pub fn new(form: Form, mode: u32, (uid, gid): (u32, u32)) -> Self {
        Self {
            form,
            mode,
            uid,
            gid,
            xattrs: BTreeMap::new(),
        }
    }

    /// `None` for a folder or a link.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.form {
            Form::File(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Equal but for extended attributes, which the system may add or change by itself.
    pub fn alike(one: Option<&Self>, other: Option<&Self>) -> bool {
        let essence = |item: &Self| (item.form.clone(), item.mode, item.uid, item.gid);
        one.map(essence) == other.map(essence)
    }

    /// Whether `found` already has all that `wanted` has. The SELinux label is not compared, as the system may change it.
    pub fn fulfils(found: Option<&Self>, wanted: Option<&Self>) -> bool {
        let has = |(name, value): (&String, &Content)| {
            name == LABEL_XATTR || found.and_then(|found| found.xattrs.get(name)) == Some(value)
        };
        Self::alike(found, wanted) && wanted.iter().flat_map(|wanted| &wanted.xattrs).all(has)
    }

    /// The file's contents and the values of the extended attributes.
    pub fn contents(&self) -> impl Iterator<Item = &Content> {
        let own = match &self.form {
            Form::File(content) => Some(content),
            _ => None,
        };
        own.into_iter().chain(self.xattrs.values())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let form = match &self.form {
            Form::File(content) => Shape::File(content.digest().clone()),
            Form::Folder => Shape::Folder,
            Form::Link(target) => Shape::Link(target.clone()),
        };
        Fingerprint {
            form,
            mode: self.mode,
            uid: self.uid,
            gid: self.gid,
        }
    }

    pub fn planned(item: Option<&Self>) -> Planned {
        match item.map(|item| &item.form) {
            None => Planned::Absent,
            Some(Form::File(content)) => Planned::File(content.clone()),
            Some(Form::Folder) => Planned::Folder,
            Some(Form::Link(target)) => Planned::Link(target.clone()),
        }
    }
}

/// One physical path's change, which can be made in either direction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub path: HostPath,
    pub before: Option<Item>,
    pub after: Option<Item>,
}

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
    pub fn labelled(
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
