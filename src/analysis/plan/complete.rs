//! The second half of planning: the checks across files, the actions, and the finished plan.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::{Action, Healthz},
    stored::{Item, Ledger, ModuleLoad, Moment, Step, Switch, SysctlChange},
};

use super::{
    Actions, Cause, Draft, Drift, Mode, PathChange, PlannedAction, UnitFacts,
    disruption::from_paths::Disruption,
    files::{ostree::Ostree, static_pods::StaticPod},
    kernel::{files::KernelFiles, modules, sysctls},
    refusals::{kubelet::manager_keys, shutdown},
};
use crate::{
    kernel::{MODULES_LOAD, SYSCTL},
    kubelet::{Facts, Forecast, SettingChange},
};

pub struct Plan {
    /// What mcfgd holds once the plan is carried out.
    pub ledger: Ledger,
    pub changes: Vec<PathChange>,
    /// The folders that come or go with the changes.
    pub folders: Vec<Step>,
    pub actions: Vec<PlannedAction>,
    /// The units whose restarts a Reboot replaces.
    pub replaced: BTreeSet<String>,
    /// The units for which a Restart is a start, or only a stop.
    pub switched: BTreeMap<String, Switch>,
    /// Paths written earlier whose policy runs now.
    pub late: Vec<HostPath>,
    pub settings: Vec<SettingChange>,
    /// What becomes of allocatable, if the change bears on that or on eviction.
    pub forecast: Option<Forecast>,
    /// The kubelet's checkpoints that are removed while it is stopped.
    pub resets: Vec<HostPath>,
    pub pods: Vec<PodChange>,
    pub sysctls: Vec<SysctlChange>,
    pub modules: Vec<ModuleLoad>,
    /// The unit that runs the kubelet.
    pub kubelet_unit: String,
    pub healthz: Healthz,
    pub drift: Vec<Drift>,
    /// Faults in what is applied already. They make the node Degraded, but block no other change.
    pub standing: Diagnostics,
    /// Why carrying it out now could cost pods. The manifests are not at fault, so it may go ahead later.
    pub waits: Vec<Diagnostic>,
}

/// A static pod that the kubelet will start anew, or stop.
#[derive(Clone, Debug)]
pub struct PodChange {
    pub namespace: String,
    pub name: String,
    pub cause: Cause,
    pub priority_added: Option<i64>,
    pub is_removed: bool,
    /// mcfgd has placed this very manifest before, so its pod may never have stopped.
    pub is_placed_again: bool,
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.changes
            .iter()
            .map(|change| &change.step)
            .chain(&self.folders)
    }

    /// Whether it changes the node, and not only mcfgd's own state.
    pub fn does_something(&self) -> bool {
        self.steps().next().is_some() || !self.actions.is_empty()
    }

    /// Whether the manifests change a file that the kubelet starts from.
    pub fn changes_kubelet(&self) -> bool {
        let mut changes = self.changes.iter();
        changes.any(|change| change.concerns_kubelet && change.cause == Cause::Desired)
    }

    pub fn reboots(&self) -> bool {
        self.actions
            .iter()
            .any(|planned| planned.action == Action::Reboot)
    }

    pub fn is_disruptive(&self) -> bool {
        self.actions
            .iter()
            .any(|planned| planned.action.is_disruptive())
    }
}

impl Draft<'_> {
    /// The plan may be carried out only if `found` has no errors afterwards.
    pub fn complete(
        mut self,
        facts: &Facts,
        units: &BTreeMap<String, UnitFacts>,
        found: &mut Diagnostics,
    ) -> Result<Plan, Diagnostic> {
        let mut in_units = Diagnostics::default();
        self.check_units(&mut in_units);
        found.extend(self.hide_private_lines(in_units));
        self.check_contents(found);
        let config_dir = self.ensure_config_dir()?;
        let review = self.review_kubelet(facts, found);
        self.check_containerd(facts, found);
        self.check_kernel_defaults(found);
        self.check_lockout(facts, found);
        shutdown::check_static_pods(self.layout.tree(), &self.kubelet, found);

        let Disruption {
            mut actions,
            inactive,
            late,
            switches,
        } = self.disruption(units, found);
        if !review.resets.is_empty() {
            found.extend(self.allow_reset(&manager_keys(&review), &mut actions).err());
        }
        found.extend(self.allow_loss_of_room(&review.unless_drained, &mut actions));
        let mut waits = self.check_running_pods(facts, &review, &mut actions, found);
        if actions.has(&Action::Reboot) && !self.context.goes_back {
            waits.extend(Ostree::of(self.context).and_then(Ostree::staged_update));
        }
        let mut original_sysctls = self.context.ledger.original_sysctls.clone();
        let mut sysctls = Vec::new();
        let mut modules = Vec::new();
        if let Some(kernel) = self.context.kernel
            && !matches!(self.context.mode, Mode::Boot { .. })
        {
            let files = KernelFiles::new(&self, &SYSCTL, &actions, &late);
            sysctls = sysctls::plan(&self, &files, kernel, &mut original_sysctls, found);
            let files = KernelFiles::new(&self, &MODULES_LOAD, &actions, &late);
            modules = modules::plan(&self, &files, kernel, found);
        }
        let hides_settings = self.kubelet_reads_a_secret();
        let lingering = self.lingering_folder(config_dir.as_ref(), &actions);
        let keep: Vec<_> = config_dir
            .iter()
            .chain(lingering.iter().map(|(folder, _)| folder))
            .collect();
        let (folder_steps, folders) = self.settle_folders(&keep)?;

        let (actions, replaced) = actions.finish();
        let os = if self.owned.is_empty() && self.survey.left_behind.is_none() {
            None
        } else {
            self.survey.os.clone()
        };
        Ok(Plan {
            pods: self.pod_changes(),
            kubelet_unit: self.kubelet.unit().to_owned(),
            healthz: Healthz {
                before: self.context.kubelet.healthz(),
                after: self.kubelet.healthz(),
            },
            ledger: Ledger {
                rendering: self.desired.clone(),
                owned: self.owned,
                folders,
                inactive,
                lingering,
                os,
                original_sysctls,
                ran_before: switches.ran_before,
                left_behind: self.survey.left_behind,
            },
            changes: self.changes,
            folders: folder_steps,
            actions,
            replaced,
            switched: switches.units,
            late,
            settings: if hides_settings {
                Vec::new()
            } else {
                review.changes
            },
            forecast: review.forecast,
            resets: review.resets,
            sysctls,
            modules,
            drift: self.drift,
            standing: self.standing,
            waits,
        })
    }

    /// The snippet folder that the kubelet's unit names as systemd has loaded it, but no longer names on disk.
    fn lingering_folder(
        &self,
        config_dir: Option<&HostPath>,
        actions: &Actions,
    ) -> Option<(HostPath, Moment)> {
        let context = self.context;
        let reloads = actions.has(&Action::DaemonReload) || actions.has(&Action::Reboot);
        if reloads || !context.live {
            return None;
        }
        context.ledger.lingering.clone().or_else(|| {
            let earlier = self.before().resolve(context.kubelet.config_dir()?).ok()?;
            (Some(&earlier) != config_dir).then(|| (earlier, context.now.clone()))
        })
    }

    fn pod_changes(&self) -> Vec<PodChange> {
        let tree = self.layout.tree();
        let folder = self
            .kubelet
            .static_pod_path()
            .and_then(|folder| tree.resolve(&folder).ok());
        let is_manifest = |change: &&PathChange| {
            let path = &change.step.path;
            let is_in_folder = folder
                .as_ref()
                .is_some_and(|folder| path.parent() == *folder || path == folder);
            change.is_patched_pod || (is_in_folder && !path.name().starts_with('.'))
        };
        let manifests = self.changes.iter().filter(is_manifest);
        let mut pods = Vec::from_iter(manifests.flat_map(|change| self.pods_of(change)));
        // A pod that only moves to another file stays.
        pods.sort_by_key(|pod| (pod.namespace.clone(), pod.name.clone(), pod.is_removed));
        pods.dedup_by(|one, other| (&one.namespace, &one.name) == (&other.namespace, &other.name));
        pods
    }

    /// The pod that the manifest held, and the one that it will hold.
    fn pods_of(&self, change: &PathChange) -> Vec<PodChange> {
        let pod_in =
            |item: &Option<Item>| StaticPod::parse(&change.step.path, item.as_ref()?.bytes()?);
        let (before, after) = (pod_in(&change.step.before), pod_in(&change.step.after));
        if before
            .as_ref()
            .zip(after.as_ref())
            .is_some_and(|(before, after)| before.is_same_pod(after))
        {
            return Vec::new();
        }
        // A file that no longer reads as a pod was hardly meant to remove it.
        let is_removed = after.is_some() || change.step.after.is_none();
        let patched = self
            .pods
            .iter()
            .find(|pod| pod.declared == change.claim.declared);
        let placed = self.context.ledger.owned.get(&change.step.path);
        let is_placed_again = placed
            .zip(change.step.after.as_ref())
            .is_some_and(|(owned, item)| owned.placed.form == item.fingerprint().form);
        let describe = |(pod, is_removed): (Option<StaticPod>, bool)| {
            let StaticPod {
                namespace, name, ..
            } = pod?;
            Some(PodChange {
                namespace,
                name,
                cause: change.cause,
                priority_added: patched.and_then(|pod| pod.priority_added),
                is_removed,
                is_placed_again,
            })
        };
        [(before, is_removed), (after, false)]
            .into_iter()
            .filter_map(describe)
            .collect()
    }
}
