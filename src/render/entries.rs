//! The merge of all that objects say about each path.

use std::{collections::BTreeMap, mem::discriminant};

use crate::{
    base::{Diagnostic, Diagnostics, HostPath},
    manifest::{Declared, DeclaredBody, MAX_FILE_BYTES, MAX_TOTAL_BYTES, Source},
    model::{Body, Entry, Origin},
};

/// Files, folders, links and drop-ins in one rendering.
pub const MAX_ENTRIES: usize = 50_000;

#[derive(Default)]
pub struct Entries<'a>(BTreeMap<&'a str, Layers<'a>>);

/// What the objects say about one path.
struct Layers<'a> {
    object: &'a str,
    top: &'a Declared,
    /// Oldest first.
    below: Vec<(&'a str, &'a Declared)>,
}

impl<'a> Entries<'a> {
    pub fn add(&mut self, object: &'a str, declared: &'a Declared) {
        let below = self.0.remove(declared.path.as_str()).map(|mut layers| {
            layers.below.push((layers.object, layers.top));
            layers.below
        });
        self.0.insert(
            declared.path.as_str(),
            Layers {
                object,
                top: declared,
                below: below.unwrap_or_default(),
            },
        );
    }

    /// Sizes are judged before anything is decompressed.
    pub fn finish(self, found: &mut Diagnostics) -> BTreeMap<HostPath, Entry> {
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
                Ok(entry) => entries.extend([(layers.top.path.clone(), entry)]),
                Err(fault) => found.push(fault),
            }
        }
        entries
    }

    fn check_parents(&self, layers: &Layers) -> Result<(), Diagnostic> {
        let path = &layers.top.path;
        for above in path.ancestors().filter_map(|folder| self.0.get(folder)) {
            let (what, remedy) = match above.top.body {
                DeclaredBody::Folder => continue,
                DeclaredBody::File { .. } => ("a file", "move one of the two"),
                DeclaredBody::Link { .. } => ("a link", "give the path that the link leads to"),
            };
            let message = format!(
                "{path} lies below {}, which {} declares as {what}",
                above.top.path, above.object
            );
            return Err(layers
                .origin()
                .blame(Diagnostic::error(message))
                .at(&above.top.place)
                .help(remedy));
        }
        Ok(())
    }
}

impl<'a> Layers<'a> {
    fn origin(&self) -> Origin {
        Origin {
            object: self.object.to_owned(),
            place: Some(self.top.place.clone()),
        }
    }

    /// Newest first. A change between file, folder and link leaves nothing of what came before.
    fn in_force(&self) -> impl Iterator<Item = &'a Declared> {
        let below = self.below.iter().rev().map(|(_, declared)| *declared);
        let alike =
            |declared: &&Declared| discriminant(&declared.body) == discriminant(&self.top.body);
        std::iter::once(self.top).chain(below).take_while(alike)
    }

    /// The newest `contents`, and every `append`, oldest first.
    fn sources(&self) -> (Option<&'a Source>, Vec<&'a Source>) {
        let (mut newest, mut appended) = (None, Vec::new());
        for declared in self.in_force() {
            if let DeclaredBody::File { contents, append } = &declared.body {
                newest = newest.or(contents.as_ref());
                appended.extend(append.iter().rev());
            }
        }
        appended.reverse();
        (newest, appended)
    }

    fn size(&self) -> usize {
        let (contents, append) = self.sources();
        contents.into_iter().chain(append).map(Source::size).sum()
    }

    fn entry(&self) -> Result<Entry, Diagnostic> {
        let (path, origin) = (&self.top.path, self.origin());
        let overwrite = self.in_force().find_map(|declared| declared.overwrite);
        let join = |sources: &[&Source]| {
            Source::join(sources).map_err(|error| {
                origin.blame(Diagnostic::error(format!("cannot unpack {path}: {error}")))
            })
        };
        let body = match (&self.top.body, self.sources()) {
            (DeclaredBody::Folder, _) => Body::Folder,
            (DeclaredBody::Link { target }, _) => Body::Link {
                target: target.clone(),
            },
            (DeclaredBody::File { .. }, (None, append))
                if append.is_empty() && overwrite == Some(true) =>
            {
                let remedy = "add `contents` (an empty file is `data:,`), or remove `overwrite` to keep the node's own";
                let fault =
                    Diagnostic::error(format!("{path} has `overwrite: true` but no contents"))
                        .help(remedy);
                return Err(origin.blame(fault));
            }
            (DeclaredBody::File { .. }, (contents, append)) => Body::File {
                contents: contents.map(|source| join(&[source])).transpose()?,
                append: join(&append)?,
            },
        };
        let earlier = self
            .below
            .iter()
            .map(|(object, _)| *object)
            .filter(|object| *object != self.object);
        let mut overrides: Vec<_> = earlier.map(str::to_owned).collect();
        overrides.dedup();
        Ok(Entry {
            body,
            mode: self.in_force().find_map(|declared| declared.mode),
            user: self.in_force().find_map(|declared| declared.user.clone()),
            group: self.in_force().find_map(|declared| declared.group.clone()),
            overwrite: overwrite.unwrap_or(true),
            unit: self.in_force().find_map(|declared| declared.unit.clone()),
            origin,
            overrides,
        })
    }
}
