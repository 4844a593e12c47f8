//! The merge of all that objects say about each path.

use std::{
    collections::BTreeMap,
    mem::{discriminant, replace},
    sync::Arc,
};

use crate::{
    base::{Diagnostic, Diagnostics, HostPath},
    manifest::{Declared, DeclaredBody, MAX_FILE_BYTES, MAX_TOTAL_BYTES, Source},
    model::{Body, Entry, Filling, Origin},
};

/// Files, folders, links and drop-ins in one rendering.
pub const MAX_ENTRIES: usize = 50_000;
const SECRET_MODE: u32 = 0o600;

/// By path.
#[derive(Default)]
pub struct Entries<'a>(BTreeMap<&'a str, Layers<'a>>);

/// What the objects say about one path.
struct Layers<'a> {
    /// The last object that names the path.
    top: Layer<'a>,
    /// The earlier ones, oldest first.
    below: Vec<Layer<'a>>,
}

#[derive(Clone, Copy)]
struct Layer<'a> {
    object: &'a str,
    declared: &'a Declared,
}

/// The parts that a file is made of.
#[derive(Default)]
struct Sources<'a> {
    /// From the last object that gives any.
    contents: Option<&'a Source>,
    /// From every object, oldest first.
    append: Vec<&'a Source>,
}

impl<'a> Entries<'a> {
    pub fn add(&mut self, object: &'a str, declared: &'a Declared) {
        let top = Layer { object, declared };
        self.0
            .entry(declared.path.as_str())
            .and_modify(|layers| layers.below.push(replace(&mut layers.top, top)))
            .or_insert(Layers {
                top,
                below: Vec::new(),
            });
    }

    /// Checks the limits on size before anything is decompressed.
    pub fn finish(self, found: &mut Diagnostics) -> BTreeMap<HostPath, Arc<Entry>> {
        let mut total = 0;
        for (index, (path, layers)) in self.0.iter().enumerate() {
            let size = layers.size();
            total += size;
            let excess = if index >= MAX_ENTRIES {
                format!("{path} takes the configuration past the limit of {MAX_ENTRIES} paths")
            } else if size > MAX_FILE_BYTES {
                format!(
                    "{path} is larger than the limit of {} MiB",
                    MAX_FILE_BYTES >> 20
                )
            } else if total > MAX_TOTAL_BYTES {
                format!(
                    "{path} takes the configuration past the limit of {} MiB in all",
                    MAX_TOTAL_BYTES >> 20
                )
            } else {
                continue;
            };
            found.push(
                layers
                    .origin()
                    .blame(Diagnostic::error(excess).help("ship bulk data in the OS image")),
            );
            return BTreeMap::new();
        }
        let mut entries = BTreeMap::new();
        for layers in self.0.values() {
            match self.check_parents(layers).and_then(|()| layers.entry()) {
                Ok(entry) => entries.extend([(layers.top.declared.path.clone(), entry.into())]),
                Err(fault) => found.push(fault),
            }
        }
        entries
    }

    fn check_parents(&self, layers: &Layers) -> Result<(), Diagnostic> {
        let path = &layers.top.declared.path;
        for above in path.ancestors().filter_map(|folder| self.0.get(folder)) {
            let (what, remedy) = match above.top.declared.body {
                DeclaredBody::Folder => continue,
                DeclaredBody::File { .. } => ("a file", "move one of the two"),
                DeclaredBody::Link { .. } => ("a link", "give the path that the link leads to"),
            };
            let message = format!(
                "{path} lies below {}, which {} declares as {what}",
                above.top.declared.path, above.top.object
            );
            return Err(layers
                .origin()
                .blame(Diagnostic::error(message))
                .at(&above.top.declared.place)
                .help(remedy));
        }
        Ok(())
    }
}

impl<'a> Layers<'a> {
    fn origin(&self) -> Origin {
        Origin {
            object: self.top.object.to_owned(),
            place: Some(self.top.declared.place.clone()),
        }
    }

    /// The declarations that count, newest first. A change between file, folder and link discards the earlier ones.
    fn in_force(&self) -> impl Iterator<Item = &'a Declared> {
        let below = self.below.iter().rev().map(|layer| layer.declared);
        let alike = |declared: &&Declared| {
            discriminant(&declared.body) == discriminant(&self.top.declared.body)
        };
        std::iter::once(self.top.declared)
            .chain(below)
            .take_while(alike)
    }

    fn sources(&self) -> Sources<'a> {
        let mut sources = Sources::default();
        for declared in self.in_force() {
            if let DeclaredBody::File { contents, append } = &declared.body {
                sources.contents = sources.contents.or(contents.as_ref());
                sources.append.extend(append.iter().rev());
            }
        }
        sources.append.reverse();
        sources
    }

    fn size(&self) -> usize {
        let Sources { contents, append } = self.sources();
        contents.into_iter().chain(append).map(Source::size).sum()
    }

    /// A mode that an earlier object gave to other contents must not open a secret to everyone.
    fn mode(&self) -> Option<u32> {
        self.in_force().find_map(|declared| {
            let is_secret = matches!(
                &declared.body,
                DeclaredBody::File { contents: Some(source), .. } if matches!(source.filling, Some(Filling::Secret(_)))
            );
            declared.mode.or(is_secret.then_some(SECRET_MODE))
        })
    }

    fn entry(&self) -> Result<Entry, Diagnostic> {
        let path = &self.top.declared.path;
        let origin = self.origin();
        let overwrite = self.in_force().find_map(|declared| declared.overwrite);
        let join = |sources: &[&Source]| {
            Source::join(sources).map_err(|error| {
                origin.blame(Diagnostic::error(format!("cannot unpack {path}: {error}")))
            })
        };
        let Sources { contents, append } = self.sources();
        let body = match &self.top.declared.body {
            DeclaredBody::Folder => Body::Folder,
            DeclaredBody::Link { target } => Body::Link {
                target: target.clone(),
            },
            DeclaredBody::File { .. }
                if contents.is_none() && append.is_empty() && overwrite == Some(true) =>
            {
                let remedy = "remove `overwrite` to keep the node's own contents, or add `contents` (an empty file is `data:,`)";
                let fault =
                    Diagnostic::error(format!("{path} has `overwrite: true` but no contents"))
                        .help(remedy);
                return Err(origin.blame(fault));
            }
            DeclaredBody::File { .. } => Body::File {
                contents: contents.map(|source| join(&[source])).transpose()?,
                append: join(&append)?,
            },
        };
        let earlier = self
            .below
            .iter()
            .map(|layer| layer.object)
            .filter(|object| *object != self.top.object);
        let mut overrides: Vec<_> = earlier.map(str::to_owned).collect();
        overrides.dedup();
        Ok(Entry {
            body,
            filling: contents.and_then(|source| source.filling.clone()),
            mode: self.mode(),
            user: self.in_force().find_map(|declared| declared.user.clone()),
            group: self.in_force().find_map(|declared| declared.group.clone()),
            overwrite: overwrite.unwrap_or(true),
            unit: self.in_force().find_map(|declared| declared.unit.clone()),
            origin,
            overrides,
        })
    }
}
