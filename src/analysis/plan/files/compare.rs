//! Compares each owned or wanted path with what the node has, which gives the changes and the drift.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Kind},
    stored::{Claim, Form, Item, Owned, Step},
};

use super::{
    disk::unreadable,
    layout::{FOLDER_MODE, Wanted},
    patches::is_patched_pod,
};
use crate::{
    kubelet,
    plan::{
        Cause, Context, Draft, PathChange, Verb,
        disruption::policy::{for_removal, policy_for, to_record},
        draft::LeftAlone,
        refusals::paths::PathRules,
    },
};

impl Draft<'_> {
    pub(crate) fn compare(
        &mut self,
        left_alone: &LeftAlone,
        rules: &PathRules,
        found: &mut Diagnostics,
    ) {
        for (path, owned) in &self.context.ledger.owned {
            let is_released = !self.layout.wanted.contains_key(path);
            let must_stay = is_released
                && self.context.repair.except.contains(path)
                && self.is_asked_as_before(&owned.claim);
            if left_alone.has(&owned.claim) || must_stay {
                self.keep(path, owned);
            } else if is_released && let Err(fault) = self.release(path, owned, rules) {
                found.push(fault.object(&owned.claim.object));
            }
        }
        for (path, owned) in self.survey.returned.clone() {
            if !self.layout.wanted.contains_key(path)
                && let Err(fault) = self.release(path, owned, rules)
            {
                self.standing.push(fault.object(&owned.claim.object));
            }
        }
        let wanted = std::mem::take(&mut self.layout.wanted);
        for (path, wanted) in &wanted {
            if let Err(fault) = self.claim(path, wanted) {
                found.push(wanted.origin.blame(fault));
            }
        }
        self.layout.wanted = wanted;
        self.changes
            .sort_by(|one, other| one.step.path.cmp(&other.step.path));
    }

    /// Leaves an owned path as it is, because its entry has a fault.
    fn keep(&mut self, path: &HostPath, owned: &Owned) {
        self.owned.insert(path.clone(), owned.clone().into());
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
            // A folder that mcfgd made is removed once it is empty. While it holds a managed path, it gets the
            // default mode and owner.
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
        self.changes.push(PathChange {
            verb: if after.is_some() {
                Verb::Restore
            } else {
                Verb::Remove
            },
            step: Step {
                path: path.clone(),
                before,
                after,
                is_secret: self.is_secret(&owned.claim),
            },
            // If the entry is unchanged, the path has moved because a link above it has changed.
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
            is_patched_pod: is_patched_pod(&self.context.ledger.rendering, &owned.claim),
        });
        Ok(())
    }

    /// Takes ownership of a wanted path, and adds a change if the node has something else there.
    fn claim(&mut self, path: &HostPath, wanted: &Wanted) -> Result<(), Diagnostic> {
        let Context {
            disk,
            ledger,
            repair,
            ..
        } = self.context;
        let previous = ledger.owned.get(path);
        let seen = self.survey.seen.get(path);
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
            follows_os: self
                .survey
                .ostree
                .is_some_and(|ostree| ostree.is_default(path, wanted.original.as_ref())),
            policy: to_record(
                policy.as_ref(),
                previous.and_then(|previous| previous.policy.as_ref()),
            ),
        };
        let cause = match previous.filter(|previous| previous.placed == owned.placed) {
            None if !self.is_asked_as_before(&wanted.claim) => Cause::Desired,
            None if self.depends_on_size(&wanted.claim) => Cause::Resized,
            Some(_) if seen.is_some_and(|seen| !seen.renewed) => Cause::Drift,
            _ => Cause::Renewed,
        };
        let same = previous.filter(|previous| ***previous == owned).cloned();
        self.owned
            .insert(path.clone(), same.unwrap_or_else(|| owned.into()));
        if Item::alike(before.as_ref(), Some(&wanted.item)) {
            return Ok(());
        }
        let after = Some(disk.labelled(path, wanted.item.clone(), before.as_ref())?);
        let change = PathChange {
            verb: match (&before, previous) {
                (None, _) => Verb::Create,
                (Some(_), None) => Verb::Replace,
                (Some(_), Some(_)) => Verb::Update,
            },
            step: Step {
                path: path.clone(),
                before,
                after,
                is_secret: self.is_secret(&wanted.claim),
            },
            cause,
            claim: wanted.claim.clone(),
            overrides: wanted.overrides.clone(),
            policy,
            drop_in: wanted.drop_in.clone(),
            concerns_kubelet: self.concerns_kubelet(path),
            is_patched_pod: is_patched_pod(self.desired, &wanted.claim),
        };
        let allowed = match cause {
            Cause::Desired => true,
            Cause::Drift => repair.drift && !repair.except.contains(path),
            Cause::Renewed | Cause::Resized => !repair.except.contains(path),
        };
        match disk.check_writable(path) {
            Ok(()) if allowed => self.changes.push(change),
            Err(fault) if cause == Cause::Desired => return Err(fault),
            other => {
                self.standing
                    .extend(other.err().map(|fault| wanted.origin.blame(fault)));
                self.skip_repair(&change);
            }
        }
        Ok(())
    }

    /// Whether the applied rendering asks for this too, so that the host caused any difference.
    fn is_asked_as_before(&self, claim: &Claim) -> bool {
        let applied = &self.context.ledger.rendering;
        if let Some(user) = &claim.ssh_user {
            return applied.ssh_keys.get(user) == self.desired.ssh_keys.get(user);
        }
        let declared = &claim.declared;
        let entry = self.desired.entries.get(declared);
        // A static pod's manifest also changes with the files for which the pod is restarted.
        let has_other_pod_files = applied.name != self.desired.name
            && [applied, self.desired].into_iter().any(|rendering| {
                is_patched_pod(rendering, claim) && rendering.policies.restart_static_pods()
            });
        (entry.is_some() || claim.patched)
            && !has_other_pod_files
            && applied.entries.get(declared) == entry
            && applied.edits_of(declared) == self.desired.edits_of(declared)
            && applied.static_pod_patches == self.desired.static_pod_patches
    }

    fn depends_on_size(&self, claim: &Claim) -> bool {
        let entry = self.desired.entries.get(&claim.declared);
        let content = entry.and_then(|entry| entry.body.declared_contents());
        content.is_some_and(|content| kubelet::depends_on_size(&claim.declared, &content))
    }

    /// Leaves a drifted path as it is, and reports it as drift.
    pub(crate) fn skip_repair(&mut self, change: &PathChange) {
        let path = &change.step.path;
        self.layout
            .after
            .set(path.clone(), Item::planned(change.step.before.as_ref()));
        if matches!(change.cause, Cause::Renewed | Cause::Resized) {
            match self.context.ledger.owned.get(path) {
                Some(previous) => self.owned.insert(path.clone(), previous.clone()),
                None => self.owned.remove(path),
            };
        }
        self.drift.push(change.as_drift());
    }
}
