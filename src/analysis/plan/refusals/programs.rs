//! Which programs must be asked about a change, and what their answers mean for it.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Tree, is_world_readable},
    model::Origin,
};

use super::contents::{Waiver, apply_waiver};
use crate::{
    checks::programs::{self, Answer, PROGRAMS, Program, Staging},
    plan::{Cause, Draft, Mode, PathChange},
};

/// One program whose configuration the manifests change.
pub struct ProgramCheck {
    pub program: &'static Program,
    /// The node's own binary.
    pub binary: HostPath,
    pub after: Staging,
    pub before: Option<Staging>,
    changed: Vec<ChangedFile>,
    private: BTreeSet<HostPath>,
}

struct ChangedFile {
    /// As the program opens it.
    path: HostPath,
    /// `None` for a file that mcfgd gives up.
    origin: Option<Origin>,
    waiver: Option<Waiver>,
}

impl ProgramCheck {
    pub fn judge(&self, after: &Answer, before: Option<&Answer>) -> Option<Diagnostic> {
        let paths = Vec::from_iter(self.changed.iter().map(|file| file.path.clone()));
        let case = programs::Case {
            program: self.program.name,
            staging: &self.after,
            changed: &paths,
            private: &self.private,
        };
        let finding = programs::judge(&case, after, before)?;
        let named = finding.places.first().map(|place| &*place.file);
        let file = self
            .changed
            .iter()
            .find(|file| Some(file.path.as_str()) == named)
            .or(self.changed.first())?;
        Some(match &file.origin {
            Some(origin) => origin.blame(apply_waiver(finding, file.waiver)),
            // Nothing may keep a node from getting its own files back.
            None => finding.into_warning(),
        })
    }
}

impl Draft<'_> {
    /// The checks to run on a running node. There are none unless the manifests change a file.
    pub fn program_checks(&self, found: &mut Diagnostics) -> Vec<ProgramCheck> {
        let changes = Vec::from_iter(
            self.changes
                .iter()
                .filter(|change| change.cause == Cause::Desired),
        );
        if !self.context.live || self.context.mode != Mode::Normal || changes.is_empty() {
            return Vec::new();
        }
        PROGRAMS
            .iter()
            .filter_map(|program| self.program_check(program, &changes, found))
            .collect()
    }

    fn program_check(
        &self,
        program: &'static Program,
        changes: &[&PathChange],
        found: &mut Diagnostics,
    ) -> Option<ProgramCheck> {
        let binary = program.binary(self.layout.tree())?;
        let after = Staging::of(program, self.layout.tree())?;
        let before = Staging::of(program, self.before());
        let mut changed = self.changed_files(&after, self.layout.tree(), changes);
        if let Some(before) = &before {
            changed.extend(self.changed_files(before, self.before(), changes));
        }
        // The first one takes the blame where the checker names no file.
        changed.sort_by_key(|file| file.origin.is_none() || file.waiver.is_some());
        changed.first()?;
        if self.is_from_manifests(&binary) {
            let message = format!(
                "{binary} is not asked to check its files, because it comes from the manifests"
            );
            found.push(Diagnostic::warning(message).help("ship programs in the OS image"));
            return None;
        }
        let private = after
            .files()
            .map(|(path, _)| path)
            .filter(|path| self.is_private(path))
            .cloned()
            .collect();
        Some(ProgramCheck {
            program,
            binary,
            after,
            before,
            changed,
            private,
        })
    }

    fn changed_files(
        &self,
        staging: &Staging,
        tree: &dyn Tree,
        changes: &[&PathChange],
    ) -> Vec<ChangedFile> {
        let changed_file = |path: &HostPath| {
            let spellings = spellings(tree, path);
            let physical = &changes
                .iter()
                .find(|change| spellings.contains(&change.step.path))?
                .step
                .path;
            Some(ChangedFile {
                path: path.clone(),
                origin: self
                    .layout
                    .wanted
                    .get(physical)
                    .map(|wanted| wanted.origin.clone()),
                waiver: self.waiver(physical),
            })
        };
        staging
            .files()
            .filter_map(|(path, _)| changed_file(path))
            .collect()
    }

    /// Whether the binary, or a link on the way to it, is one that mcfgd writes or has written.
    fn is_from_manifests(&self, binary: &HostPath) -> bool {
        let is_managed = |path: &HostPath| {
            self.layout.wanted.contains_key(path) || self.context.ledger.owned.contains_key(path)
        };
        [self.before(), self.layout.tree()]
            .iter()
            .any(|tree| spellings(*tree, binary).iter().any(is_managed))
    }

    fn is_private(&self, path: &HostPath) -> bool {
        !self.mode_of(path).is_some_and(is_world_readable)
    }
}

/// The physical paths of the file that `path` leads to, and of each link on the way.
fn spellings(tree: &dyn Tree, path: &HostPath) -> Vec<HostPath> {
    let mut paths = Vec::new();
    let target = tree.follow(path, &mut |link| paths.push(link.clone()));
    paths.extend(target);
    paths
}
