//! Which file or alias each unit name leads to.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use super::name::Name;
use crate::base::{HostPath, Kind, Tree};

/// Where the system manager looks for units, strongest first.
pub const SYSTEM_FOLDERS: [&str; 13] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/run/systemd/generator.late",
];

/// systemd's limit on aliases of aliases.
const MOST_ALIASES: usize = 8;

enum Entry {
    /// A file, or a link that leaves the search path.
    File(HostPath),
    Alias(String),
}

/// The units of one type.
pub struct Index {
    entries: BTreeMap<String, Entry>,
}

impl Index {
    pub fn read(tree: &dyn Tree, suffix: &str) -> io::Result<Self> {
        let resolved = SYSTEM_FOLDERS
            .iter()
            .map(|folder| tree.resolve(&HostPath::clean(folder)));
        let resolved = resolved.collect::<io::Result<Vec<_>>>()?;
        let mut entries = BTreeMap::new();
        for (at, (spelt, folder)) in SYSTEM_FOLDERS.iter().zip(&resolved).enumerate() {
            if resolved.iter().take(at).any(|earlier| earlier == folder) {
                continue;
            }
            let spelt = HostPath::clean(spelt);
            for name in tree.list(folder)?.into_iter().flatten() {
                let Some(parsed) = Name::parse(&name)
                    .ok()
                    .filter(|parsed| parsed.suffix == suffix)
                else {
                    continue;
                };
                let file = Entry::File(spelt.join(&name));
                let entry = match tree.kind(&folder.join(&name))? {
                    Some(Kind::File) => file,
                    Some(Kind::Link(target)) => {
                        let target = tree.locate(&link_target(folder, &target))?;
                        if !resolved
                            .iter()
                            .any(|folder| target.is_within(folder.as_str()))
                        {
                            file
                        } else if Name::parse(target.name())
                            .is_ok_and(|other| may_alias(parsed, other))
                        {
                            Entry::Alias(target.name().to_owned())
                        } else {
                            continue;
                        }
                    }
                    _ => continue,
                };
                entries.entry(name).or_insert(entry);
            }
        }
        Ok(Self { entries })
    }

    /// The unit file, or mask, that `name` leads to.
    pub fn file(&self, name: &str) -> Option<&HostPath> {
        let mut name = name;
        for _ in 0..MOST_ALIASES {
            let of_template = || {
                self.entries
                    .get(&Name::parse(name).ok()?.template()?.to_string())
            };
            match self.entries.get(name).or_else(of_template)? {
                Entry::File(file) => return Some(file),
                Entry::Alias(other) => name = other,
            }
        }
        None
    }

    /// The units that have a file, by their own names.
    pub fn units(&self) -> impl Iterator<Item = Name<'_>> {
        let files = self
            .entries
            .iter()
            .filter(|(_, entry)| matches!(entry, Entry::File(_)));
        files.filter_map(|(name, _)| Name::parse(name).ok())
    }

    /// Every name of the unit that is called `name` and has this file.
    pub fn names(&self, name: Name, file: &HostPath) -> BTreeSet<String> {
        let may_be = |entry: &Entry| !matches!(entry, Entry::File(other) if other != file);
        let others = self
            .entries
            .iter()
            .filter(|(_, entry)| may_be(entry))
            .filter_map(|(other, _)| Name::parse(other).ok());
        let others = others
            .map(|other| other.instantiated_like(name))
            .filter(|other| other.instance == name.instance);
        others
            .map(|other| other.to_string())
            .filter(|other| self.file(other) == Some(file))
            .collect()
    }
}

/// Where a link in the physical `folder` points.
fn link_target(folder: &HostPath, target: &str) -> HostPath {
    if target.starts_with('/') {
        HostPath::clean(target)
    } else {
        folder.join(target)
    }
}

fn may_alias(link: Name, target: Name) -> bool {
    link != target
        && link.suffix == target.suffix
        && target.instantiated_like(link).instance == link.instance
}

/// Those of the services `names` that have a unit file or a mask. If the folders cannot be read, loading will say so.
pub fn existing_services<'a>(tree: &dyn Tree, names: &[&'a str]) -> Vec<&'a str> {
    let Ok(index) = Index::read(tree, "service") else {
        return Vec::new();
    };
    names
        .iter()
        .copied()
        .filter(|name| index.file(name).is_some())
        .collect()
}
