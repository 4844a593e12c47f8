//! A unit's file and drop-ins, found and ordered as systemd does.

use std::{collections::BTreeSet, io, iter};

use super::{
    exec,
    files::{conf_files, read},
    glob,
    index::{Index, SYSTEM_FOLDERS},
    keys::{self, SERVICE_TYPES},
    manager::{MANAGER_FILES, manager_folders},
    name::Name,
    specifier::{self, Specifiers},
    syntax::{self, Directive, since_reset},
    value::ValueKind,
};
use crate::base::{HostPath, Place, Tree};

/// A system unit as its files describe it. Its directives may hold secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Unit {
    /// Its own name, which differs from the one asked for if that was an alias.
    pub(super) name: String,
    pub(super) aliases: BTreeSet<String>,
    pub(super) unit_file: HostPath,
    masked: bool,
    pub(super) directives: Vec<Directive>,
    inputs: BTreeSet<HostPath>,
}

/// One `ExecStart=` line that is not empty.
#[derive(Clone, PartialEq, Eq)]
pub struct ExecStart {
    /// What follows the `=`, with continuation lines joined and nothing expanded.
    pub text: String,
    pub file: HostPath,
    pub place: Place,
    /// The empty `ExecStart=` that discarded this line.
    pub reset_by: Option<Place>,
}

/// `None` if there is no such unit. A masked unit is there, with no directives.
pub fn load(tree: &dyn Tree, name: &str) -> io::Result<Option<Unit>> {
    let Ok(asked) = Name::parse(name) else {
        return Ok(None);
    };
    let index = Index::read(tree, asked.suffix)?;
    let Some(unit_file) = index.file(name) else {
        return Ok(None);
    };
    let Some(content) = read(tree, unit_file)? else {
        return Ok(None);
    };
    let own = Name::parse(unit_file.name()).map_or(asked, |own| own.instantiated_like(asked));
    let mut aliases = index.names(asked, unit_file);
    aliases.remove(&own.to_string());
    let names = Vec::from_iter(
        iter::once(own).chain(aliases.iter().filter_map(|alias| Name::parse(alias).ok())),
    );

    let masked = content.is_empty();
    let mut directives = effective_directives(unit_file, &content);
    let found = if masked {
        Vec::new()
    } else {
        conf_files(tree, &drop_in_folders(&names))?
    };
    for file in &found {
        directives.extend(effective_directives(
            file,
            &read(tree, file)?.unwrap_or_default(),
        ));
    }
    let mut inputs = BTreeSet::from_iter(candidates(&names).chain(found));
    let mut unit = Unit {
        name: own.to_string(),
        aliases,
        unit_file: unit_file.clone(),
        masked,
        directives,
        inputs: BTreeSet::new(),
    };
    inputs.extend(unit.environment_inputs(tree, own)?);
    unit.inputs = with_physical(tree, inputs);
    Ok(Some(unit))
}

/// As [`Unit::inputs`]; if there is no such unit, the paths where it or its drop-ins could appear.
pub fn inputs(tree: &dyn Tree, name: &str) -> io::Result<Vec<HostPath>> {
    Ok(match load(tree, name)? {
        Some(unit) => unit.inputs(),
        None => Vec::from_iter(with_physical(
            tree,
            candidates(Name::parse(name).ok().as_slice()).collect(),
        )),
    })
}

impl Unit {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_masked(&self) -> bool {
        self.masked
    }

    /// Every file and folder, there or not, at or below which a change could alter the command line. Each is
    /// given both as spelt and with its links resolved.
    pub fn inputs(&self) -> Vec<HostPath> {
        self.inputs.iter().cloned().collect()
    }

    /// Every `ExecStart=` line in order, also those that a later reset discarded.
    pub fn all_exec_starts(&self) -> Vec<ExecStart> {
        let mut lines = Vec::new();
        let mut reset_by = None;
        for Directive {
            value, file, place, ..
        } in self.assignments("Service", "ExecStart").rev()
        {
            if value.is_empty() {
                reset_by = Some(place);
            } else {
                lines.push(ExecStart {
                    text: value.clone(),
                    file: file.clone(),
                    place: place.clone(),
                    reset_by: reset_by.cloned(),
                });
            }
        }
        lines.reverse();
        lines
    }

    /// The `ExecStart=` lines in force.
    pub fn exec_starts(&self) -> Vec<ExecStart> {
        self.all_exec_starts()
            .into_iter()
            .filter(|line| line.reset_by.is_none())
            .collect()
    }

    /// A service's `Type=`, or the one that systemd assumes.
    pub fn service_type(&self) -> &str {
        match self.last("Service", "Type", |value| {
            SERVICE_TYPES.split(' ').any(|known| known == value)
        }) {
            Some(directive) => &directive.value,
            None if self
                .last("Service", "BusName", |value| !value.is_empty())
                .is_some() =>
            {
                "dbus"
            }
            None if self.exec_starts().is_empty() => "oneshot",
            None => "simple",
        }
    }

    pub(super) fn assignments(
        &self,
        section: &str,
        key: &str,
    ) -> impl DoubleEndedIterator<Item = &Directive> {
        self.directives
            .iter()
            .filter(move |directive| *directive.section == *section && directive.key == key)
    }

    /// The assignment that counts for a key with one value: systemd skips those that it cannot parse.
    pub(super) fn last(
        &self,
        section: &str,
        key: &str,
        valid: impl Fn(&str) -> bool,
    ) -> Option<&Directive> {
        self.assignments(section, key)
            .rfind(|directive| valid(&directive.value))
    }

    /// The assignments that count for a key with a list: those after the last empty one.
    pub(super) fn list(&self, section: &str, key: &str) -> Vec<&Directive> {
        since_reset(self.assignments(section, key))
    }

    fn environment_inputs(&self, tree: &dyn Tree, name: Name) -> io::Result<Vec<HostPath>> {
        let specifiers = Specifiers {
            tree,
            name,
            unit_file: &self.unit_file,
        };
        let mut inputs = manager_folders();
        inputs.extend(conf_files(tree, &inputs)?);
        inputs.extend(MANAGER_FILES.map(HostPath::clean));
        for directive in self.list("Service", "EnvironmentFile") {
            if let Ok(Some(files)) = specifiers.environment_file(&directive.value) {
                inputs.push(glob::fixed_part(&files.pattern));
                // A folder that cannot be listed is an input already, and `command_line` reports it.
                inputs.extend(glob::expand(tree, &files.pattern).into_iter().flatten());
            }
        }
        let used = BTreeSet::from_iter(
            self.directives
                .iter()
                .flat_map(|directive| specifier::used(&directive.value)),
        );
        let files = specifier::FILES
            .iter()
            .filter(|(letter, _)| used.contains(letter));
        inputs.extend(files.map(|(_, file)| HostPath::clean(file)));
        Ok(inputs)
    }
}

/// A command that systemd cannot parse ends its reading of the file.
fn effective_directives(file: &HostPath, bytes: &[u8]) -> Vec<Directive> {
    let mut directives = syntax::directives(file, bytes);
    let fatal = |directive: &Directive| {
        directive.key.starts_with("Exec")
            && keys::find(&directive.section, &directive.key)
                .is_some_and(|key| key.value == ValueKind::Command)
            && exec::parse(&directive.value).fatal
    };
    directives.truncate(
        directives
            .iter()
            .position(fatal)
            .map_or(usize::MAX, |at| at + 1),
    );
    directives
}

fn in_search_path(names: Vec<String>) -> impl Iterator<Item = HostPath> {
    SYSTEM_FOLDERS.iter().flat_map(move |folder| {
        Vec::from_iter(names.iter().map(|name| HostPath::clean(folder).join(name)))
    })
}

/// Strongest first: the unit's own name, its aliases, its type.
fn drop_in_folders(names: &[Name]) -> Vec<HostPath> {
    let families = names
        .iter()
        .map(|name| name.family())
        .chain(names.first().map(|name| vec![name.suffix.to_owned()]));
    let folders = families
        .flat_map(|family| in_search_path(family.into_iter().map(|name| name + ".d").collect()));
    folders
        .filter(|folder| HostPath::new(folder.as_str()).is_ok())
        .collect()
}

fn candidates(names: &[Name]) -> impl Iterator<Item = HostPath> + use<> {
    let files = names
        .iter()
        .flat_map(|name| iter::once(*name).chain(name.template()))
        .map(|name| name.to_string());
    in_search_path(files.collect()).chain(drop_in_folders(names))
}

/// A path that cannot be resolved leads nowhere, so it has no other spelling.
fn with_physical(tree: &dyn Tree, mut paths: BTreeSet<HostPath>) -> BTreeSet<HostPath> {
    let physical = Vec::from_iter(
        paths
            .iter()
            .flat_map(|path| [tree.locate(path), tree.resolve(path)])
            .flatten(),
    );
    paths.extend(
        physical
            .into_iter()
            .filter(|path| path.as_str() != "/dev/null"),
    );
    paths
}
