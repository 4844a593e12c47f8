//! One desired path.

use serde::{Deserialize, Serialize};

use super::Filling;
use crate::base::{Content, Diagnostic, Place};

/// Which object asked for something. Two origins are equal when they name the same object.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Origin {
    pub object: String,
    /// Known only for what was just parsed.
    pub place: Option<Place>,
}

impl Origin {
    /// Points `diagnostic` at this origin.
    pub fn blame(&self, diagnostic: Diagnostic) -> Diagnostic {
        diagnostic.at(self.place.as_ref()).object(&self.object)
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.object == other.object
    }
}

impl From<String> for Origin {
    fn from(object: String) -> Self {
        Self {
            object,
            place: None,
        }
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.object
    }
}

/// A user or group. Names are looked up on the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Account {
    Id(u32),
    Name(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Body {
    /// The file holds `contents` and then `append`. With no `contents` it starts from the node's original
    /// file, or from nothing.
    File {
        contents: Option<Content>,
        append: Content,
    },
    Folder,
    Link {
        target: String,
    },
}

impl Body {
    /// A file's bytes as far as the manifests give them: without the node's original, if it only appends to that.
    pub fn declared_contents(&self) -> Option<Content> {
        let Self::File { contents, append } = self else {
            return None;
        };
        Some(match contents {
            Some(contents) if append.is_empty() => contents.clone(),
            _ => [contents.as_deref().unwrap_or_default(), append]
                .concat()
                .into(),
        })
    }
}

/// `mode`, `user` and `group` are `None` where no manifest gives them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub body: Body,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filling: Option<Filling>,
    pub mode: Option<u32>,
    pub user: Option<Account>,
    pub group: Option<Account>,
    /// False refuses to replace something that mcfgd does not own.
    pub overwrite: bool,
    /// The unit under which this was declared as a drop-in; its policy goes before the path's.
    pub unit: Option<String>,
    /// The last object that named the path.
    pub origin: Origin,
    /// Earlier objects that named it too.
    pub overrides: Vec<String>,
}
