//! What a path holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::{Content, Digest, HostPath, Planned};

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
    /// One side has the value of a Secret, so no diff is ever shown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_secret: bool,
}
