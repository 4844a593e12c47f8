//! Runs the content checks on a rendering's files, and decides which of their errors refuse it.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Severity},
    model::{Body, Entry, Filling, Rendering},
    stored::Item,
};

use crate::{
    checks::{Candidate, Checker, Extent},
    plan::{Draft, Mode},
};

/// Why a file's faults are only warnings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiver {
    /// A new check must never block input that has not changed.
    InUse,
    Unchecked,
}

impl Waiver {
    /// The waiver, if any, for the file that `rendering` declares at `path`. `earlier` are the renderings in use.
    pub fn of(rendering: &Rendering, path: &HostPath, earlier: &[&Rendering]) -> Option<Self> {
        let has_same_file = |other: &&Rendering| {
            let has_same_body = match (rendering.entries.get(path), other.entries.get(path)) {
                (Some(one), Some(other)) => is_same_entry(one, other),
                (None, None) => !rendering.patches_of(path).is_empty(),
                _ => false,
            };
            has_same_body && other.edits_of(path) == rendering.edits_of(path)
        };
        if rendering.is_unchecked(path) {
            Some(Self::Unchecked)
        } else {
            earlier.iter().any(has_same_file).then_some(Self::InUse)
        }
    }

    fn reason(self) -> &'static str {
        match self {
            Self::InUse => "this is only a warning until the file changes",
            Self::Unchecked => {
                "this is only a warning, because the path is in `spec.uncheckedPaths`"
            }
        }
    }
}

/// The controller keeps the renderings in use without the values of their Secrets.
fn is_same_entry(one: &Entry, in_use: &Entry) -> bool {
    if in_use.secret().is_none() || !in_use.is_unfilled() {
        return is_same_file(&one.body, &in_use.body);
    }
    let mut one = one.clone();
    one.withhold_secret();
    (&one.filling, &one.body) == (&in_use.filling, &in_use.body)
}

/// How the text is divided between `contents` and `append` makes no difference.
fn is_same_file(one: &Body, other: &Body) -> bool {
    match (one, other) {
        (
            Body::File {
                contents: Some(start),
                append,
            },
            Body::File {
                contents: Some(other_start),
                append: other_append,
            },
        ) => start
            .iter()
            .chain(append.iter())
            .eq(other_start.iter().chain(other_append.iter())),
        _ => one == other,
    }
}

/// Makes a warning of an error if there is a waiver. Otherwise adds how to get one.
pub fn apply_waiver(mut finding: Diagnostic, waiver: Option<Waiver>) -> Diagnostic {
    if !finding.is_error() {
        return finding;
    }
    let note = match waiver {
        Some(waiver) => {
            finding.severity = Severity::Warning;
            waiver.reason()
        }
        None => "if this check is wrong, list the path in its object's `spec.uncheckedPaths`",
    };
    finding.note(note)
}

/// Makes warnings of the errors that `spec.uncheckedPaths` lifts among the findings on the kubelet's snippets.
pub fn waive_snippet_errors(rendering: &Rendering, findings: Diagnostics) -> Diagnostics {
    let mut waived = Diagnostics::default();
    waived.extend(findings.into_iter().map(|finding| {
        let file = finding
            .places
            .first()
            .and_then(|place| HostPath::new(&place.file).ok());
        if finding.can_be_waived && file.is_some_and(|file| rendering.is_unchecked(&file)) {
            apply_waiver(finding, Some(Waiver::Unchecked))
        } else {
            finding
        }
    }));
    waived
}

/// How much of a file `body` gives. `None` if it gives no text, as when it only sets a mode.
pub fn extent(body: &Body, when_appending: Extent) -> Option<Extent> {
    match body {
        Body::File {
            contents: Some(_), ..
        } => Some(Extent::Whole),
        Body::File { append, .. } if !append.is_empty() => Some(when_appending),
        _ => None,
    }
}

impl Draft<'_> {
    pub(crate) fn check_contents(&self, found: &mut Diagnostics) {
        // A boot and a rollback only write files that were accepted before.
        if self.context.mode != Mode::Normal || self.layout.wanted.is_empty() {
            return;
        }
        let mut checker = Checker::new(self.layout.tree(), &self.kubelet, jiff::Timestamp::now());
        if self.context.live {
            checker = checker.on_running_node();
        }
        for (physical, wanted) in &self.layout.wanted {
            let declared = &wanted.claim.declared;
            let entry = self.desired.entries.get(declared);
            let is_patched = !self.desired.patches_of(declared).is_empty();
            let extent = entry.and_then(|entry| extent(&entry.body, Extent::Appended));
            let Some(extent) = extent.or(is_patched.then_some(Extent::Patched)) else {
                continue;
            };
            let Some(bytes) = wanted.item.bytes() else {
                continue;
            };
            let original = wanted.original.as_ref().and_then(Item::bytes);
            let candidate = Candidate {
                declared,
                physical,
                bytes,
                mode: wanted.item.mode,
                extent,
                original,
            };
            for finding in checker.check(&candidate) {
                found.push(
                    wanted
                        .origin
                        .blame(apply_waiver(finding, self.waiver(physical))),
                );
            }
        }
    }

    /// The waiver, if any, for the wanted file at a physical path.
    pub(crate) fn waiver(&self, physical: &HostPath) -> Option<Waiver> {
        let wanted = self.layout.wanted.get(physical)?;
        let is_on_node_already = wanted
            .original
            .as_ref()
            .is_some_and(|original| original.form == wanted.item.form);
        // A canary has proven a template only with its own values.
        let entry = self.desired.entries.get(&wanted.claim.declared);
        let has_own_values = entry.is_some_and(|entry| entry.filling == Some(Filling::Filled));
        let was_accepted = self.context.was_accepted && (self.context.goes_back || !has_own_values);
        Waiver::of(
            self.desired,
            &wanted.claim.declared,
            &[&self.context.ledger.rendering],
        )
        .or(self
            .desired
            .is_unchecked(physical)
            .then_some(Waiver::Unchecked))
        .or((is_on_node_already || was_accepted).then_some(Waiver::InUse))
    }
}
