//! The first half of planning: from a rendering to the changes on disk.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    Cause, Change, Claim, Context, Drift, Form, Item, Mode, Owned, Step, Verb,
    item::unreadable,
    layout::{FOLDER_MODE, Layout, Site, Wanted},
    paths::{PathRules, in_placing_order},
    policy::{for_removal, policy_for, to_record},
    static_pods::{self, PatchedPod},
    survey::{Survey, survey},
};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath, Kind, Tree},
    kubelet::{self, Kubelet},
    model::{Origin, Rendering},
};

pub struct Draft<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) desired: &'a Rendering,
    pub(super) survey: Survey<'a>,
    pub(super) layout: Layout<'a>,
    pub(super) kubelet: Kubelet,
    pub(super) owned: BTreeMap<HostPath, Owned>,
    pub(super) changes: Vec<Change>,
    pub(super) drift: Vec<Drift>,
    pub(super) pods: Vec<PatchedPod>,
    pub(super) standing: Diagnostics,
}

/// Faults go to `found`; a draft with faults is good only for finding more.
pub fn draft<'a>(
    context: &'a Context<'a>,
    desired: &'a Rendering,
    found: &mut Diagnostics,
) -> Draft<'a> {
    let survey = survey(context);
    let kubelet_before = context.kubelet;
    let rules = PathRules::new(&survey.stock, kubelet_before);
    let site = Site {
        context,
        survey: &survey,
        rules: &rules,
    };

    let mut layout = Layout::on(survey.stock.clone());
    let (mut standing, mut left_alone) = (Diagnostics::default(), BTreeSet::new());
    let at_fault_already = LazyCell::new(|| unplaceable(&site, &context.ledger.rendering));
    for (declared, entry) in in_placing_order(desired) {
        if let Err(fault) = layout.place(&site, declared, entry, found) {
            left_alone.insert(declared);
            // The fault is the host's doing only if it does not take this change to bring it about.
            let applied = context.ledger.rendering.entries.get(declared) == Some(entry)
                && at_fault_already.contains(declared);
            if applied { &mut standing } else { &mut *found }.push(entry.origin.blame(fault));
        }
    }
    let above = BTreeSet::from_iter(kubelet_before.inputs().iter().flat_map(HostPath::ancestors));
    let is_near =
        |path: &HostPath| above.contains(path.as_str()) || kubelet_before.depends_on(path);
    let touches_kubelet = layout
        .wanted
        .keys()
        .chain(survey.seen.keys().copied())
        .any(is_near);
    let kubelet = if touches_kubelet {
        kubelet::inspect(layout.tree())
    } else {
        kubelet_before.clone()
    };
    let pods = static_pods::patch(&site, &mut layout, &kubelet, desired, &mut standing, found);

    let (owned, changes, drift) = (BTreeMap::new(), Vec::new(), Vec::new());
    let mut draft = Draft {
        context,
        desired,
        survey,
        layout,
        kubelet,
        owned,
        changes,
        drift,
        pods,
        standing,
    };

    for (path, owned) in &context.ledger.owned {
        let is_released = !draft.layout.wanted.contains_key(path);
        let is_contested = is_released
            && context.repair.except.contains(path)
            && draft.is_asked_as_before(&owned.claim);
        if left_alone.contains(&owned.claim.declared) || is_contested {
            draft.keep(path, owned);
        } else if is_released && let Err(fault) = draft.release(path, owned, &rules) {
            found.push(fault.object(&owned.claim.object));
        }
    }
    let wanted = std::mem::take(&mut draft.layout.wanted);
    for (path, wanted) in &wanted {
        if let Err(fault) = draft.claim(path, wanted) {
            found.push(wanted.origin.blame(fault));
        }
    }
    draft.layout.wanted = wanted;
    draft
        .changes
        .sort_by(|one, other| one.step.path.cmp(&other.step.path));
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

    pub fn changes_max_pods(&self) -> bool {
        self.kubelet.setting("maxPods") != self.context.kubelet.setting("maxPods")
    }

    fn concerns_kubelet(&self, path: &HostPath) -> bool {
        self.context.kubelet.depends_on(path) || self.kubelet.depends_on(path)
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

    /// A path whose entry is at fault stays as it is.
    fn keep(&mut self, path: &HostPath, owned: &Owned) {
        self.owned.insert(path.clone(), owned.clone());
        if let Some(Ok(item)) = self.survey.seen.get(path).map(|seen| &seen.item) {
            self.layout
                .after
                .set(path.clone(), Item::planned(item.as_ref()));
        }
    }

    /// A path that is no longer wanted gets its original back.
    fn release(
        &mut self,
        path: &HostPath,
        owned: &Owned,
        rules: &PathRules,
    ) -> Result<(), Diagnostic> {
        let Some(seen) = self.survey.seen.get(path) else {
            return Ok(());
        };
        let (before, after) = match (&seen.item, &seen.original) {
            // A folder of mcfgd's own becomes as if it had been made on the way, or goes once it is empty.
            (Ok(Some(folder)), _) if self.survey.folders.contains(path) => {
                if !self.layout.wants_below(path) {
                    return Ok(());
                }
                let plain = Item::new(Form::Folder, FOLDER_MODE, self.context.owner.ids());
                (Some(folder.clone()), Some(plain))
            }
            (
                Err(_)
                | Ok(Some(Item {
                    form: Form::Folder, ..
                })),
                None,
            ) => {
                let left = Diagnostic::warning(format!(
                    "{path} is left in place: it is no longer what mcfgd wrote"
                ));
                self.standing.push(
                    left.help("remove it by hand if it is not wanted")
                        .object(&owned.claim.object),
                );
                return Ok(());
            }
            (
                Ok(None),
                Some(Item {
                    form: Form::Folder, ..
                }),
            ) => return Ok(()),
            (item, original) => (item.clone()?, original.clone()),
        };
        if Item::fulfils(before.as_ref(), after.as_ref()) {
            return Ok(());
        }
        let is_folder =
            |item: &Option<Item>| item.as_ref().is_some_and(|item| item.form == Form::Folder);
        if is_folder(&before) && !is_folder(&after) {
            return Err(Diagnostic::error(format!(
                "cannot restore {path}: the node now has a directory there"
            ))
            .help("move the directory away"));
        }
        self.context.disk.check_writable(path)?;
        if after.is_some() {
            self.layout.ensure_folder(&path.parent())?;
        }
        self.changes.push(Change {
            verb: if after.is_some() {
                Verb::Restore
            } else {
                Verb::Remove
            },
            step: Step {
                path: path.clone(),
                before,
                after,
            },
            // A path that is still asked for has moved, as a link above it has.
            cause: if self.is_asked_as_before(&owned.claim) {
                Cause::Renewed
            } else {
                Cause::Desired
            },
            claim: owned.claim.clone(),
            overrides: Vec::new(),
            policy: for_removal(
                policy_for(&self.desired.policies, path, &owned.claim),
                owned.policy.as_ref(),
            ),
            drop_in: rules.check(path, &Kind::File).unwrap_or_default(),
            concerns_kubelet: self.concerns_kubelet(path),
        });
        Ok(())
    }

    fn claim(&mut self, path: &HostPath, wanted: &Wanted) -> Result<(), Diagnostic> {
        let Context {
            disk,
            ledger,
            repair,
            mode,
            ..
        } = self.context;
        let (previous, seen) = (ledger.owned.get(path), self.survey.seen.get(path));
        let before = match seen {
            Some(seen) => seen.item.clone()?,
            None if wanted.original.is_some() => wanted.original.clone(),
            None => disk.item(path).map_err(unreadable(path))?,
        };
        let policy = policy_for(&self.desired.policies, path, &wanted.claim);
        let owned = Owned {
            claim: wanted.claim.clone(),
            placed: wanted.item.fingerprint(),
            original: wanted.original.clone(),
            policy: to_record(
                policy.as_ref(),
                previous.and_then(|previous| previous.policy.as_ref()),
            ),
        };
        let cause = match previous.filter(|previous| previous.placed == owned.placed) {
            None if !self.is_asked_as_before(&wanted.claim) => Cause::Desired,
            Some(_) if seen.is_some_and(|seen| !seen.renewed) => Cause::Drift,
            _ => Cause::Renewed,
        };
        self.owned.insert(path.clone(), owned);
        if Item::alike(before.as_ref(), Some(&wanted.item)) {
            return Ok(());
        }
        let after = Some(disk.labelled(path, wanted.item.clone(), before.as_ref())?);
        let change = Change {
            verb: match (&before, previous) {
                (None, _) => Verb::Create,
                (Some(_), None) => Verb::Replace,
                (Some(_), Some(_)) => Verb::Update,
            },
            step: Step {
                path: path.clone(),
                before,
                after,
            },
            cause,
            claim: wanted.claim.clone(),
            overrides: wanted.overrides.clone(),
            policy,
            drop_in: wanted.drop_in.clone(),
            concerns_kubelet: self.concerns_kubelet(path),
        };
        let allowed = match cause {
            Cause::Desired => true,
            Cause::Drift => repair.drift && !repair.except.contains(path),
            Cause::Renewed => matches!(mode, Mode::Boot { .. }) || !repair.except.contains(path),
        };
        match disk.check_writable(path) {
            Ok(()) if allowed => self.changes.push(change),
            Err(fault) if cause == Cause::Desired => return Err(fault),
            other => {
                self.standing
                    .extend(other.err().map(|fault| wanted.origin.blame(fault)));
                self.leave(&change);
            }
        }
        Ok(())
    }

    /// Whether the applied rendering asks for this too, so that any difference is the host's doing.
    fn is_asked_as_before(&self, claim: &Claim) -> bool {
        let (applied, declared) = (&self.context.ledger.rendering, &claim.declared);
        let entry = self.desired.entries.get(declared);
        (entry.is_some() || claim.patched)
            && applied.entries.get(declared) == entry
            && applied.static_pod_patches == self.desired.static_pod_patches
    }

    /// Gives up a repair.
    pub(super) fn leave(&mut self, change: &Change) {
        let path = &change.step.path;
        self.layout
            .after
            .set(path.clone(), Item::planned(change.step.before.as_ref()));
        if change.cause == Cause::Renewed {
            match self.context.ledger.owned.get(path) {
                Some(previous) => self.owned.insert(path.clone(), previous.clone()),
                None => self.owned.remove(path),
            };
        }
        self.drift.push(change.as_drift());
    }
}
