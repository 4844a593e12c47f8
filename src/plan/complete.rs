//! The second half of planning: the checks across files, the actions, and the finished plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use super::{
    Cause, Change, Draft, Drift, Form, Item, Ledger, PlannedAction, Step, UnitFacts,
    disruption::Disruption,
    item::unreadable,
    static_pods::{self, StaticPod},
    validate::without_private_lines,
};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath, Place},
    kubelet::{self, Effect, Facts, Review, SettingChange, View, Views},
    model::Action,
};

pub struct Plan {
    /// What mcfgd holds once the plan is carried out.
    pub ledger: Ledger,
    pub changes: Vec<Change>,
    /// The folders that come or go with the changes.
    pub folders: Vec<Step>,
    pub actions: Vec<PlannedAction>,
    /// The units whose restarts a Reboot replaces.
    pub replaced: BTreeSet<String>,
    /// Paths written earlier whose policy runs now.
    pub late: Vec<HostPath>,
    pub settings: Vec<SettingChange>,
    /// The kubelet's state files that go while it is stopped.
    pub resets: Vec<HostPath>,
    pub pods: Vec<PodChange>,
    /// The kubelet's healthz address before the change and after it.
    pub healthz: [Option<SocketAddr>; 2],
    pub drift: Vec<Drift>,
    /// Faults in what is applied already. They make the node Degraded, but block no other change.
    pub standing: Diagnostics,
}

/// A static pod that the kubelet will start anew.
#[derive(Clone, Debug)]
pub struct PodChange {
    pub namespace: String,
    pub name: String,
    pub cause: Cause,
    pub priority_added: Option<i64>,
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.changes
            .iter()
            .map(|change| &change.step)
            .chain(&self.folders)
    }

    /// Whether it touches the node, rather than only the records.
    pub fn does_something(&self) -> bool {
        self.steps().next().is_some() || !self.actions.is_empty()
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
        found.extend(self.discreet(in_units));
        let config_dir = self.ensure_config_dir()?;
        let review = self.review_kubelet(facts, found);
        static_pods::check_shutdown(self.layout.tree(), &self.kubelet, found);

        let Disruption {
            mut actions,
            inactive,
            late,
        } = self.disruption(units, found);
        if !review.resets.is_empty() {
            found.extend(self.allow_reset(&manager_keys(&review), &mut actions).err());
        }
        let context = self.context;
        let reloads = actions.has(&Action::DaemonReload) || actions.has(&Action::Reboot);
        let dropped = self
            .context
            .kubelet
            .config_dir()
            .and_then(|folder| self.before().resolve(folder).ok());
        let dropped = dropped
            .filter(|folder| Some(folder) != config_dir.as_ref())
            .map(|f| (f, context.now.clone()));
        let lingering = context
            .ledger
            .lingering
            .clone()
            .or(dropped)
            .filter(|_| context.live && !reloads);
        let keep: Vec<_> = config_dir
            .iter()
            .chain(lingering.iter().map(|(folder, _)| folder))
            .collect();
        let (folder_steps, folders) = self.settle_folders(&keep)?;

        let (actions, replaced) = actions.finish();
        let os = self.survey.os.clone().filter(|_| !self.owned.is_empty());
        Ok(Plan {
            pods: self
                .changes
                .iter()
                .filter_map(|change| self.pod_change(change))
                .collect(),
            healthz: [self.context.kubelet.healthz(), self.kubelet.healthz()],
            ledger: Ledger {
                rendering: self.desired.clone(),
                owned: self.owned,
                folders,
                inactive,
                lingering,
                os,
            },
            changes: self.changes,
            folders: folder_steps,
            actions,
            replaced,
            late,
            settings: review.changes,
            resets: review.resets,
            drift: self.drift,
            standing: self.standing,
        })
    }

    /// The kubelet stops if the folder that `--config-dir` names is missing. Returns its physical path.
    fn ensure_config_dir(&mut self) -> Result<Option<HostPath>, Diagnostic> {
        let Some(named) = self.kubelet.config_dir() else {
            return Ok(None);
        };
        let folder = self
            .layout
            .tree()
            .resolve(named)
            .map_err(unreadable(named))?;
        if self.manages_kubelet() || self.context.ledger.folders.contains(&folder) {
            self.layout.ensure_folder(&folder)?;
        }
        Ok(Some(folder))
    }

    /// A fault refuses a change that the manifests make to the kubelet. Otherwise it is the host's doing: it
    /// is reported, and the kubelet's files are left as they are.
    fn review_kubelet(&mut self, facts: &Facts, found: &mut Diagnostics) -> Review {
        if !self.manages_kubelet() {
            return Review::default();
        }
        let (mut review, mut findings) = self.judge_kubelet(facts);
        if manager_keys(&review).is_empty() {
            review.resets.clear();
        }
        if self
            .changes
            .iter()
            .any(|change| change.concerns_kubelet && change.cause == Cause::Desired)
        {
            found.extend(findings);
            return review;
        }
        if !review.resets.is_empty() {
            let cause = "restoring the kubelet's files would change a manager policy, and drift never causes a drain";
            findings.push(
                Diagnostic::error(cause)
                    .help("put the policy that the node now runs in the manifests"),
            );
        }
        found.extend(findings.warnings().cloned());
        if !findings.has_errors() {
            return review;
        }
        self.standing.extend(findings.errors().cloned());
        let repairs: Vec<_> = self
            .changes
            .extract_if(.., |change| change.concerns_kubelet)
            .collect();
        repairs.iter().for_each(|repair| self.leave(repair));
        Review::default()
    }

    fn judge_kubelet(&self, facts: &Facts) -> (Review, Diagnostics) {
        // The draft looked at the kubelet before it knew which paths would stay as they are.
        let is_outdated = !self.drift.is_empty()
            || self
                .owned
                .keys()
                .any(|path| !self.layout.wanted.contains_key(path));
        let after = is_outdated.then(|| kubelet::inspect(self.layout.tree()));
        let stock =
            (!self.context.ledger.owned.is_empty()).then(|| kubelet::inspect(&self.survey.stock));
        let views = Views {
            stock: View {
                tree: &self.survey.stock,
                kubelet: stock.as_ref().unwrap_or(self.context.kubelet),
            },
            before: View {
                tree: self.before(),
                kubelet: self.context.kubelet,
            },
            after: View {
                tree: self.layout.tree(),
                kubelet: after.as_ref().unwrap_or(&self.kubelet),
            },
        };
        let mut findings = Diagnostics::default();
        let review = kubelet::review(
            &views,
            &self.managed(),
            self.context.rules,
            facts,
            &mut findings,
        );
        (review, self.discreet(findings))
    }

    /// `findings` without the lines of the node's files, mcfgd's or not, that are not world-readable.
    fn discreet(&self, findings: Diagnostics) -> Diagnostics {
        let is_manifest = |place: &Place| {
            self.layout
                .wanted
                .values()
                .any(|it| it.origin.place.as_ref() == Some(place))
        };
        without_private_lines(findings, |place| {
            let physical = self
                .layout
                .tree()
                .resolve(&HostPath::new(&place.file).ok()?)
                .ok()?;
            match self.layout.wanted.get(&physical) {
                Some(wanted) => Some(wanted.item.mode),
                None if is_manifest(place) => None,
                None => self
                    .context
                    .disk
                    .item(&physical)
                    .map_or(Some(0), |item| Some(item?.mode)),
            }
        })
    }

    fn pod_change(&self, change: &Change) -> Option<PodChange> {
        let patched = self
            .pods
            .iter()
            .find(|pod| pod.declared == change.claim.declared);
        if patched.is_none() && !change.claim.patched {
            return None;
        }
        let pod_in = |item: &Option<Item>| match &item.as_ref()?.form {
            Form::File(bytes) => StaticPod::parse(&change.step.path, bytes),
            _ => None,
        };
        let pod = pod_in(&change.step.after)?;
        if pod_in(&change.step.before).is_some_and(|before| before.is_same_pod(&pod)) {
            return None;
        }
        let priority_added = patched.and_then(|pod| pod.priority_added);
        Some(PodChange {
            namespace: pod.namespace,
            name: pod.name,
            cause: change.cause,
            priority_added,
        })
    }
}

/// The changed settings whose state the kubelet keeps on disk.
fn manager_keys(review: &Review) -> Vec<&str> {
    review
        .changes
        .iter()
        .filter(|change| change.effect == Effect::DrainAndReset)
        .map(|change| change.key.as_str())
        .collect()
}
