//! The sysctl.d or modules-load.d files that a plan concerns, and whether its actions apply them.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, HostPath, Place, is_world_readable, text::brief},
    model::Action,
};

use crate::{
    kernel::{AppliedFiles, Line},
    plan::{Actions, Cause, Draft, refusals::contents::apply_waiver},
};

/// How a plan's actions bear on the files of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Application {
    /// The unit that reads them is restarted.
    Restart,
    Reboot,
    /// Their policy acts on another unit, which may or may not read them.
    OtherUnit,
    None,
}

pub struct KernelFiles<'a> {
    draft: &'a Draft<'a>,
    /// By physical path, the files that change or whose policy runs late.
    concerned: BTreeSet<&'a HostPath>,
    pub application: Application,
}

impl<'a> KernelFiles<'a> {
    /// `late` are the paths that were written earlier, and whose policy runs now.
    pub fn new(
        draft: &'a Draft<'a>,
        kind: &AppliedFiles,
        actions: &Actions,
        late: &'a [HostPath],
    ) -> Self {
        let changes = draft.changes.iter();
        let changes = Vec::from_iter(
            changes
                .filter(|change| kind.has(&change.claim.declared) || kind.has(&change.step.path)),
        );
        let policies = changes.iter().filter_map(|change| change.policy.as_ref());
        let names_a_unit = policies
            .flat_map(|policy| &policy.actions)
            .any(|action| action.unit().is_some());
        let application = if actions.has(&Action::Reboot) {
            Application::Reboot
        } else if actions.units().iter().any(|unit| kind.is_applied_by(unit)) {
            Application::Restart
        } else if names_a_unit {
            Application::OtherUnit
        } else {
            Application::None
        };
        let changed = changes.iter().map(|change| &change.step.path);
        let concerned = changed
            .chain(late.iter().filter(|path| kind.has(path)))
            .collect();
        Self {
            draft,
            concerned,
            application,
        }
    }

    /// Whether the plan leaves these files, and what they set, alone.
    pub(crate) fn is_idle(&self) -> bool {
        self.concerned.is_empty() && self.application != Application::Restart
    }

    /// The physical path of a line's file, as it will be.
    pub(crate) fn physical(&self, line: &Line) -> HostPath {
        self.draft
            .layout
            .tree()
            .resolve(&line.file)
            .unwrap_or_else(|_| line.file.clone())
    }

    /// Whether `line` is in a file that mcfgd will manage.
    pub(crate) fn is_managed(&self, line: &Line) -> bool {
        self.draft.layout.wanted.contains_key(&self.physical(line))
    }

    /// Whether `line` is in a managed file that the plan concerns.
    pub(crate) fn is_concerned(&self, line: &Line) -> bool {
        self.is_managed(line) && self.concerned.contains(&self.physical(line))
    }

    /// Whether the manifests bring `line` to the node now, so that a fault in it is theirs.
    pub(crate) fn is_new(&self, line: &Line) -> bool {
        let physical = self.physical(line);
        let is_asked_for = self
            .draft
            .changes
            .iter()
            .any(|change| change.step.path == physical && change.cause == Cause::Desired);
        let original = self
            .draft
            .layout
            .wanted
            .get(&physical)
            .and_then(|wanted| wanted.original.as_ref());
        let original = original.and_then(|item| item.bytes()).unwrap_or_default();
        let is_the_nodes_own = String::from_utf8_lossy(original)
            .lines()
            .any(|own| own.trim_ascii() == line.text);
        is_asked_for && self.is_managed(line) && !is_the_nodes_own
    }

    /// Whether a fault in `line` counts against the change.
    pub(crate) fn is_binding(&self, line: &Line) -> bool {
        self.is_new(line) && self.draft.waiver(&self.physical(line)).is_none()
    }

    /// A word of `line` for a message. A private file's words are left out.
    pub(crate) fn quote(&self, line: &Line, word: &str) -> String {
        if self.is_public(line) {
            format!("`{}`", brief(word))
        } else {
            "`…`".to_owned()
        }
    }

    fn is_public(&self, line: &Line) -> bool {
        let wanted = self.draft.layout.wanted.get(&self.physical(line));
        wanted.is_some_and(|wanted| is_world_readable(wanted.item.mode))
    }

    /// Points `finding` at `line` and at its object, and applies the file's waiver.
    pub fn place(&self, line: &Line, finding: Diagnostic) -> Diagnostic {
        let physical = self.physical(line);
        let mut place = Place {
            line: line.number,
            column: 1,
            ..Place::whole(line.file.as_str())
        };
        let Some(wanted) = self.draft.layout.wanted.get(&physical) else {
            return finding.at(&place);
        };
        if self.is_public(line) {
            place.text = wanted
                .item
                .bytes()
                .map(|bytes| String::from_utf8_lossy(bytes).into());
            place.width = u32::try_from(line.text.chars().count()).unwrap_or(1);
        }
        wanted.origin.blame(apply_waiver(
            finding.at(&place),
            self.draft.waiver(&physical),
        ))
    }

    /// Warns if the files' policy acts on another unit than the one that reads them.
    pub(crate) fn check_policy(&self, kind: &AppliedFiles) -> Option<Diagnostic> {
        let path = self.concerned.first()?;
        (self.application == Application::OtherUnit).then(|| {
            Diagnostic::warning(format!(
                "the policy for {path} does not restart {}, which applies that file",
                kind.unit
            ))
            .help(format!("add a Restart of {}", kind.unit))
        })
    }
}
