//! The first half of planning: from a rendering to the changes on disk.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Tree},
    model::{Origin, Rendering},
    stored::{Claim, Form, Owned},
};

use super::{
    Cause, Context, Drift, Mode, PathChange,
    files::{
        file_patches,
        layout::{Layout, Site},
        ssh_keys,
        static_pod_patches::{self, PatchedPod},
        supervisor_copies,
        survey::{Survey, survey},
    },
    refusals::{
        paths::{PathRules, in_placing_order},
        private::without_private_lines,
    },
};
use crate::kubelet::{Kubelet, View, Views};

pub struct Draft<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) desired: &'a Rendering,
    pub(super) survey: Survey<'a>,
    pub(super) layout: Layout<'a>,
    pub(super) kubelet: Kubelet,
    pub(super) owned: BTreeMap<HostPath, Arc<Owned>>,
    pub(super) changes: Vec<PathChange>,
    pub(super) drift: Vec<Drift>,
    pub(super) pods: Vec<PatchedPod>,
    pub(super) standing: Diagnostics,
}

/// What cannot be placed because of a fault. The paths that mcfgd owns for it stay as they are.
#[derive(Default)]
pub struct LeftAlone<'a> {
    /// As declared.
    paths: BTreeSet<&'a HostPath>,
    ssh_users: BTreeSet<&'a String>,
}

impl LeftAlone<'_> {
    pub fn has(&self, claim: &Claim) -> bool {
        self.paths.contains(&claim.declared)
            || claim
                .ssh_user
                .as_ref()
                .is_some_and(|user| self.ssh_users.contains(user))
    }
}

/// If `found` gains an error, the draft may be completed to find more faults, but must not be carried out.
pub fn draft<'a>(
    context: &'a Context<'a>,
    desired: &'a Rendering,
    found: &mut Diagnostics,
) -> Draft<'a> {
    let survey = survey(context, desired);
    let kubelet_before = context.kubelet;
    let rules = PathRules::new(&survey.stock, kubelet_before);
    let site = Site {
        context,
        survey: &survey,
        rules: &rules,
    };

    let mut layout = Layout::on(survey.stock.clone());
    let mut standing = Diagnostics::default();
    let mut left_alone = LeftAlone::default();
    let at_fault_already = LazyCell::new(|| unplaceable(&site, &context.ledger.rendering));
    for (declared, entry) in in_placing_order(desired) {
        if let Err(fault) = layout.place(&site, declared, entry, found) {
            left_alone.paths.insert(declared);
            // The host caused the fault only if the applied rendering has it too, without this change.
            let applied = context.ledger.rendering.entry(declared) == Some(entry)
                && at_fault_already.contains(declared);
            let fault = entry.origin.blame(fault);
            if applied {
                standing.push(fault);
            } else {
                found.push(fault);
            }
        }
    }
    for (user, keys) in &desired.ssh_keys {
        if let Err(fault) = ssh_keys::place(&site, &mut layout, user, keys, found) {
            left_alone.ssh_users.insert(user);
            let fault = keys.origin.blame(fault);
            if context.ledger.rendering.ssh_keys.get(user) == Some(keys) {
                standing.push(fault);
            } else {
                found.push(fault);
            }
        }
    }
    file_patches::place(&site, &mut layout, desired, &mut standing, found);
    let above = BTreeSet::from_iter(kubelet_before.inputs().iter().flat_map(HostPath::ancestors));
    let may_affect_kubelet =
        |path: &HostPath| above.contains(path.as_str()) || kubelet_before.depends_on(path);
    let touches_kubelet = layout
        .wanted
        .keys()
        .chain(survey.seen.keys().copied())
        .any(may_affect_kubelet);
    let mut kubelet = if touches_kubelet {
        kubelet_before.with_files(layout.tree())
    } else {
        kubelet_before.clone()
    };
    if supervisor_copies::place(&site, &mut layout, &kubelet, found) {
        kubelet = kubelet.with_files(layout.tree());
    }
    let pods =
        static_pod_patches::place(&site, &mut layout, &kubelet, desired, &mut standing, found);

    let mut draft = Draft {
        context,
        desired,
        survey,
        layout,
        kubelet,
        owned: BTreeMap::new(),
        changes: Vec::new(),
        drift: Vec::new(),
        pods,
        standing,
    };

    draft.compare(&left_alone, &rules, found);
    draft
}

/// The declared paths of `rendering` that have no place on the node as it is.
fn unplaceable(site: &Site, rendering: &Rendering) -> BTreeSet<HostPath> {
    let mut layout = Layout::on(site.survey.stock.clone());
    in_placing_order(rendering)
        .filter(|(declared, entry)| {
            layout
                .place(site, declared, entry, &mut Diagnostics::default())
                .is_err()
        })
        .map(|(declared, _)| declared.clone())
        .collect()
}

impl Draft<'_> {
    /// The kubelet as it will be.
    pub fn kubelet(&self) -> &Kubelet {
        &self.kubelet
    }

    /// Whether mcfgd has, or is about to give up, any file that the kubelet starts from.
    pub fn manages_kubelet(&self) -> bool {
        self.changes.iter().any(|change| change.concerns_kubelet)
            || self.owned.keys().any(|path| self.concerns_kubelet(path))
    }

    pub(super) fn concerns_kubelet(&self, path: &HostPath) -> bool {
        self.context.kubelet.depends_on(path) || self.kubelet.depends_on(path)
    }

    /// The node without mcfgd's files, as it is, and as it will be. `stock_kubelet` goes with the first.
    pub(super) fn views<'v>(&'v self, stock_kubelet: &'v Kubelet) -> Views<'v> {
        let view = |tree, kubelet| View { tree, kubelet };
        Views {
            stock: view(&self.survey.stock as &dyn Tree, stock_kubelet),
            before: view(self.before(), self.context.kubelet),
            after: view(self.layout.tree(), &self.kubelet),
        }
    }

    /// The first change that the manifests ask for, among the paths that `matters` picks.
    pub(super) fn asked_change(&self, matters: impl Fn(&HostPath) -> bool) -> Option<&PathChange> {
        let mut asked = self
            .changes
            .iter()
            .filter(|change| change.cause == Cause::Desired);
        asked.find(|change| matters(&change.step.path))
    }

    /// `fault` as that of the object that asks for `change`. It is only a warning on the way back.
    pub(super) fn blame_change(&self, change: &PathChange, fault: Diagnostic) -> Diagnostic {
        let fault = match self.layout.wanted.get(&change.step.path) {
            Some(wanted) => wanted.origin.blame(fault),
            None => fault.object(&change.claim.object),
        };
        if self.context.goes_back || self.context.mode != Mode::Normal {
            fault.into_warning()
        } else {
            fault
        }
    }

    /// Whether the file comes from a Secret, or did until now.
    pub(super) fn is_secret(&self, claim: &Claim) -> bool {
        let applied = &self.context.ledger.rendering;
        self.desired.is_secret(&claim.declared) || applied.is_secret(&claim.declared)
    }

    /// A change to any other of its files may then uncover or override a value from that Secret.
    pub(super) fn kubelet_reads_a_secret(&self) -> bool {
        let mut owned = self.owned.iter().chain(&self.context.ledger.owned);
        owned.any(|(path, owned)| self.is_secret(&owned.claim) && self.concerns_kubelet(path))
    }

    pub(super) fn before(&self) -> &dyn Tree {
        self.context.disk
    }

    /// The owned files and links that will be as mcfgd wants them.
    pub(super) fn managed(&self) -> BTreeMap<HostPath, Origin> {
        let leaves = self
            .layout
            .wanted
            .iter()
            .filter(|(_, wanted)| wanted.item.form != Form::Folder);
        let mut managed: BTreeMap<_, _> = leaves
            .map(|(path, wanted)| (path.clone(), wanted.origin.clone()))
            .collect();
        for drift in &self.drift {
            managed.remove(&drift.path);
        }
        managed
    }

    /// `findings` without the lines of any file on the node, managed or not, that is not world-readable.
    pub(super) fn hide_private_lines(&self, findings: Diagnostics) -> Diagnostics {
        without_private_lines(findings, |place| {
            let path = HostPath::new(&place.file).ok()?;
            let mut origins = self.layout.wanted.values().map(|wanted| &wanted.origin);
            let is_in_manifest = origins.any(|origin| origin.place.as_ref() == Some(place));
            if is_in_manifest && !self.layout.wanted.contains_key(&path) {
                return None;
            }
            self.mode_of(&path)
        })
    }

    /// The mode that the file at `path` will have. One that cannot be read counts as private.
    pub(super) fn mode_of(&self, path: &HostPath) -> Option<u32> {
        let physical = self.layout.tree().resolve(path).ok()?;
        if let Some(wanted) = self.layout.wanted.get(&physical) {
            return Some(wanted.item.mode);
        }
        match self.context.disk.item(&physical) {
            Ok(item) => Some(item?.mode),
            Err(_) => Some(0),
        }
    }
}
