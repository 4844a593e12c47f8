//! Pictures of a host's files, to compare.

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::Path};

use super::{Host, STATE};

/// A description of each path.
pub type Tree = BTreeMap<String, String>;

impl Host {
    /// Types, contents, modes, owners and extended attributes, without mcfgd's own folders.
    pub fn tree(&self) -> Tree {
        let mut tree = self.tree_with_manifests();
        tree.retain(|path, _| !Path::new(path).starts_with("/etc/mcfgd"));
        tree
    }

    pub fn tree_with_manifests(&self) -> Tree {
        let mut tree = self.picture(describe);
        tree.retain(|path, _| !Path::new(path).starts_with(STATE));
        tree
    }

    /// The inode and times of everything, so that any write at all shows.
    pub fn stamps(&self) -> Tree {
        self.picture(|_, at| {
            format!(
                "{} {}.{} {}.{}",
                at.ino(),
                at.mtime(),
                at.mtime_nsec(),
                at.ctime(),
                at.ctime_nsec()
            )
        })
    }

    fn picture(&self, describe: fn(&Path, &fs::Metadata) -> String) -> Tree {
        let (mut tree, mut left) = (Tree::new(), vec![Path::new("/").to_owned()]);
        while let Some(path) = left.pop() {
            let name = path.to_str().unwrap();
            let (real, metadata) = (self.path(name), self.path(name).symlink_metadata().unwrap());
            if metadata.is_dir() {
                left.extend(
                    fs::read_dir(&real)
                        .unwrap()
                        .map(|entry| path.join(entry.unwrap().file_name())),
                );
            }
            tree.insert(name.to_owned(), describe(&real, &metadata));
        }
        tree
    }
}

fn describe(path: &Path, metadata: &fs::Metadata) -> String {
    let body = if metadata.is_file() {
        fs::read(path).unwrap().escape_ascii().to_string()
    } else {
        fs::read_link(path)
            .map(|target| format!("-> {}", target.display()))
            .unwrap_or_default()
    };
    format!(
        "{:o} {}:{} {:?} {body}",
        metadata.mode(),
        metadata.uid(),
        metadata.gid(),
        xattrs(path)
    )
}

pub fn xattrs(path: &Path) -> BTreeMap<String, String> {
    let read = |call: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        let mut buffer = [0; 1024];
        let length = call(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).into_owned()
    };
    let value = |name: &str| {
        (
            name.to_owned(),
            read(&|buffer| rustix::fs::lgetxattr(path, name, buffer)),
        )
    };
    read(&|buffer| rustix::fs::llistxattr(path, buffer))
        .split_terminator('\0')
        .map(value)
        .collect()
}

/// The paths in which two trees differ, each with both descriptions.
pub fn differences(found: &Tree, expected: &Tree) -> Vec<String> {
    let paths = found
        .keys()
        .chain(expected.keys().filter(|path| !found.contains_key(*path)));
    let differing = paths.filter(|path| found.get(*path) != expected.get(*path));
    differing
        .map(|path| {
            format!(
                "{path}: {:?}, not {:?}",
                found.get(path),
                expected.get(path)
            )
        })
        .collect()
}

#[track_caller]
pub fn assert_same(found: &Tree, expected: &Tree) {
    assert!(
        found == expected,
        "the trees differ:\n{}",
        differences(found, expected).join("\n")
    );
}
