//! Reads files and folders of `.conf` files as systemd does.

use std::{collections::BTreeMap, io};

use crate::base::{Content, HostPath, Kind, Tree};

/// What the errors here hold, so that a caller can tell which path is at fault.
#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} {path}: {cause}")]
struct Unreadable {
    verb: &'static str,
    path: HostPath,
    cause: io::Error,
}

fn unreadable(verb: &'static str, path: &HostPath, cause: io::Error) -> io::Error {
    let path = path.clone();
    io::Error::new(cause.kind(), Unreadable { verb, path, cause })
}

pub(super) fn path_at_fault(error: &io::Error) -> Option<&HostPath> {
    Some(&error.get_ref()?.downcast_ref::<Unreadable>()?.path)
}

/// A link to /dev/null reads as empty, also in a tree that has no /dev.
pub fn read(tree: &dyn Tree, file: &HostPath) -> io::Result<Option<Content>> {
    let named = |error| unreadable("read", file, error);
    let target = tree.resolve(file).map_err(named)?;
    if target.as_str() == "/dev/null" {
        return Ok(Some(Content::default()));
    }
    match tree.kind(&target).map_err(named)? {
        Some(Kind::File) => tree.bytes(&target).map(Some).map_err(named),
        Some(Kind::Special) => Ok(Some(Content::default())),
        _ => Ok(None),
    }
}

pub fn is_conf_name(name: &str) -> bool {
    name.ends_with(".conf") && !name.starts_with('.')
}

/// The `.conf` files of all `folders` by name. Of several with one name, that in the earliest folder counts.
pub fn conf_files(tree: &dyn Tree, folders: &[HostPath]) -> io::Result<Vec<HostPath>> {
    let mut files = BTreeMap::new();
    for folder in folders {
        let names = tree
            .list(folder)
            .map_err(|error| unreadable("list", folder, error))?;
        for name in names
            .into_iter()
            .flatten()
            .filter(|name| is_conf_name(name))
        {
            let file = folder.join(&name);
            files.entry(name).or_insert(file);
        }
    }
    Ok(files.into_values().collect())
}
