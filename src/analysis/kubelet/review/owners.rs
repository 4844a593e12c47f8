//! Which object supplies a file, so that a diagnostic can name the object to correct.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, HostPath, Place, Tree},
    model::Origin,
};

use crate::kubelet::{
    config::merge::{Layers, Source},
    schema::key::Key,
};

/// The files and links that mcfgd owns, by physical path.
pub type Managed = BTreeMap<HostPath, Origin>;

#[derive(Clone, Copy)]
pub struct Owners<'a> {
    pub tree: &'a dyn Tree,
    pub managed: &'a Managed,
}

impl<'a> Owners<'a> {
    /// The object that supplies the file at `path`, or the link there.
    pub fn of_file(&self, path: &HostPath) -> Option<&'a Origin> {
        [self.tree.locate(path), self.tree.resolve(path)]
            .into_iter()
            .flatten()
            .find_map(|path| self.managed.get(&path))
    }

    pub(crate) fn of_source(&self, source: Source) -> Option<&'a Origin> {
        match source {
            Source::Default => None,
            Source::Base(file) | Source::Snippet(file) => self.of_file(&file.path),
            Source::Flag(flag) => self.of_file(&flag.flag.file),
        }
    }

    /// Adds the object behind the file at `path`, if there is one.
    pub fn blame(&self, path: &HostPath, diagnostic: Diagnostic) -> Diagnostic {
        match self.of_file(path) {
            Some(origin) => origin.blame(diagnostic),
            None => diagnostic,
        }
    }

    /// Points `diagnostic` at the first of `keys` that a managed file sets, or else at the first that any does.
    pub(crate) fn locate(
        &self,
        layers: &Layers,
        keys: &[Key],
        diagnostic: Diagnostic,
    ) -> Diagnostic {
        let sources = || keys.iter().map(|key| (key, layers.source(key)));
        let managed = sources().find(|(_, source)| self.of_source(*source).is_some());
        match managed.or_else(|| sources().find(|(_, source)| !matches!(source, Source::Default))) {
            Some((key, Source::Base(file) | Source::Snippet(file))) => {
                self.blame(&file.path, diagnostic.at(&file.place(key)))
            }
            Some((_, Source::Flag(flag))) => self.blame(
                &flag.flag.file,
                diagnostic.at(&Place::whole(flag.flag.file.as_str())),
            ),
            _ => diagnostic,
        }
    }

    pub(crate) fn is_managed(&self, path: &HostPath) -> bool {
        self.of_file(path).is_some()
    }
}
