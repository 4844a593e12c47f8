//! Reads the base file and the snippets, as the kubelet finds them.

use std::io;

use mcfgd_core::{
    base::{HostPath, Kind, Tree},
    yaml::Repeats,
};

use super::{
    document::Document,
    merge::{Base, Layers},
};
use crate::kubelet::{
    discovery::distribution::BASE_FILE,
    schema::{
        flags::{self, Flag, last},
        go,
    },
};

/// The kubelet follows a `--config-dir` that is a symbolic link only if the path ends in a slash.
pub fn is_unfollowed_link(tree: &dyn Tree, flags: &[Flag]) -> bool {
    let folder = last(flags, "config-dir")
        .filter(|text| !text.ends_with('/'))
        .map(HostPath::clean);
    folder.is_some_and(|folder| {
        matches!(
            tree.locate(&folder).and_then(|at| tree.kind(&at)),
            Ok(Some(Kind::Link(_)))
        )
    })
}

/// Whether `text` is the path of a file that a kubelet can load, or that kubeadm has yet to write.
pub fn may_be_base(tree: &dyn Tree, text: &str) -> bool {
    text == BASE_FILE
        || (text.starts_with('/')
            && read(tree, &HostPath::clean(text), Repeats::Anywhere)
                .load_errors
                .is_empty())
}

impl Layers {
    pub(crate) fn of_flags(tree: &dyn Tree, flags: &[Flag]) -> Self {
        let path = |name| last(flags, name).map(HostPath::clean);
        let base = match path("config") {
            None => Base::None,
            Some(path) if matches!(tree.target_kind(&path), Ok(None)) => Base::Unknown,
            Some(path) => Base::File(Box::new(read(tree, &path, Repeats::Anywhere))),
        };
        let in_folder = |folder| {
            if is_unfollowed_link(tree, flags) {
                Vec::new()
            } else {
                snippets_in(tree, &folder)
            }
        };
        Self {
            base,
            snippets: path("config-dir").map(in_folder),
            overrides: flags::overrides(flags),
            allocatable_ignores_eviction: last(flags, "experimental-allocatable-ignore-eviction")
                .and_then(go::boolean)
                == Some(true),
        }
    }

    /// For a kubelet of which nothing else is known.
    pub(crate) fn of_snippets(tree: &dyn Tree, folders: &[HostPath]) -> Self {
        let snippets = folders
            .iter()
            .flat_map(|folder| snippets_in(tree, folder))
            .collect();
        Self {
            base: Base::Unknown,
            snippets: Some(snippets),
            overrides: Vec::new(),
            allocatable_ignores_eviction: false,
        }
    }
}

fn read(tree: &dyn Tree, path: &HostPath, repeats: Repeats) -> Document {
    let content = tree
        .read(path)
        .and_then(|content| content.ok_or_else(|| io::Error::other("it leads nowhere")));
    Document::new(
        path.as_str(),
        tree.resolve(path).unwrap_or_else(|_| path.clone()),
        content,
        repeats,
    )
}

/// Every `*.conf` at any depth, by name. Links to folders are not entered. A missing folder counts as empty.
fn snippets_in(tree: &dyn Tree, folder: &HostPath) -> Vec<Document> {
    let mut snippets = Vec::new();
    let mut left = vec![folder.clone()];
    while let Some(path) = left.pop() {
        let kind = if path == *folder {
            tree.target_kind(&path)
        } else {
            tree.locate(&path).and_then(|at| tree.kind(&at))
        };
        let names = kind.and_then(|kind| {
            if kind == Some(Kind::Folder) {
                tree.list(&path)
            } else {
                Ok(None)
            }
        });
        match names {
            Ok(Some(names)) => left.extend(names.iter().rev().map(|name| path.join(name))),
            Ok(None) if path.name().ends_with(".conf") && path != *folder => {
                snippets.push(read(tree, &path, Repeats::Never))
            }
            Ok(None) => {}
            Err(error) => snippets.push(Document::new(
                path.as_str(),
                path.clone(),
                Err(error),
                Repeats::Never,
            )),
        }
    }
    snippets
}
