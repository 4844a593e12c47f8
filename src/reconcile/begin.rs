//! Turns a plan into a journal, and puts both on disk before anything else is touched.

use std::collections::BTreeSet;

use super::{
    Event, Fault, Report,
    desire::Desire,
    work::{Work, now},
};
use crate::{
    kubelet,
    model::Action,
    plan::{Cause, Item, Plan, Step},
    store::{Baseline, Health, Journal, Phase, Record, RecordKind, Revision, Ungated, Unverified},
};

impl Work<'_> {
    /// Whether a path has changed since it was planned, so that the undo record would be wrong.
    pub fn is_stale(&self, steps: &[Step]) -> bool {
        let holds = |step: &Step| {
            self.node
                .root
                .item(&step.path)
                .is_ok_and(|item| Item::alike(item.as_ref(), step.before.as_ref()))
        };
        !steps.iter().all(holds)
    }

    pub async fn journal(
        &self,
        kind: RecordKind,
        plan: &Plan,
        desire: &Desire,
        mut baseline: Baseline,
    ) -> Result<Journal, Fault> {
        let paths: BTreeSet<_> = plan
            .changes
            .iter()
            .map(|change| &change.step.path)
            .chain(&plan.late)
            .collect();
        let record = Record {
            objects: plan.ledger.rendering.objects.clone(),
            path_count: paths.len(),
            paths: paths
                .into_iter()
                .take(Record::MOST_PATHS)
                .cloned()
                .collect(),
            actions: plan
                .actions
                .iter()
                .map(|planned| planned.action.to_string())
                .collect(),
            ..Record::new(kind, &plan.ledger.rendering.name)
        };
        let ungated = self.ungated(plan, &baseline).await?;
        let (mut actions, mut unverified) = (Vec::new(), Vec::new());
        for action in plan.actions.iter().map(|planned| &planned.action) {
            let health = action.unit().and_then(|unit| baseline.units.get(unit));
            let skipped = match (action, health) {
                _ if !self.node.root.is_live() => "no action is run under --root".to_owned(),
                (Action::Drain, _) => continue,
                (_, Some(Health::Stopped)) => {
                    format!(
                        "{} was stopped, and stays stopped",
                        action.unit().unwrap_or_default()
                    )
                }
                (Action::Reload(unit), Some(Health::Failing)) => {
                    format!("{unit} is failing, so it cannot be reloaded")
                }
                _ => {
                    actions.push(action.clone());
                    continue;
                }
            };
            let skipped = Unverified {
                note: skipped,
                unit: action
                    .unit()
                    .filter(|_| health.is_some())
                    .map(str::to_owned),
            };
            unverified.extend((!unverified.contains(&skipped)).then_some(skipped));
        }
        if !plan.pods.is_empty() && baseline.pods.is_empty() && self.node.root.is_live() {
            let note =
                "the static pod was not watched, as there is no API server to ask".to_owned();
            unverified.push(Unverified { note, unit: None });
        }
        // The gate watches what was acted on, and then also a kubelet that was healthy.
        let reboots = actions.contains(&Action::Reboot);
        let acted: BTreeSet<_> = actions.iter().filter_map(Action::unit).collect();
        baseline.units.retain(|unit, health| match health {
            Health::Stopped => false,
            Health::Failing => acted.contains(unit.as_str()) || plan.replaced.contains(unit),
            Health::Healthy => reboots || !acted.is_empty(),
        });
        Ok(Journal {
            record,
            actions,
            resets: plan.resets.clone(),
            regenerated: plan
                .changes
                .iter()
                .filter(|change| change.claim.patched)
                .map(|change| change.step.path.clone())
                .collect(),
            baseline,
            phase: Phase::Write,
            back: None,
            stuck: None,
            mark: now(self.node)?,
            rebooted: false,
            unverified,
            from_source: kind == RecordKind::Change && desire.intent.edits.is_empty(),
            hold: desire.intent.hold.clone(),
            ungated,
            failure: None,
            from_cluster: desire.from_cluster,
        })
    }

    /// The kubelet files that will still await its next start after this plan.
    async fn ungated(&self, plan: &Plan, baseline: &Baseline) -> Result<Option<Ungated>, Fault> {
        let restarts =
            |action: &Action| *action == Action::Reboot || action.unit() == Some(kubelet::UNIT);
        let changes: Vec<_> = plan
            .changes
            .iter()
            .filter(|c| c.concerns_kubelet && c.cause == Cause::Desired)
            .collect();
        let awaits = match baseline.units.get(kubelet::UNIT) {
            Some(Health::Healthy) => !plan.actions.iter().any(|planned| restarts(&planned.action)),
            Some(Health::Stopped) => true,
            Some(Health::Failing) | None => false,
        };
        let mut ungated = self.state.ungated.clone();
        if awaits && !changes.is_empty() {
            let invocation = self.node.systemd.unit(kubelet::UNIT).await?.invocation;
            let units = [(kubelet::UNIT.to_owned(), Health::Healthy)].into();
            let baseline = Baseline {
                units,
                pods: Vec::new(),
                ..baseline.clone()
            };
            let ungated = ungated.get_or_insert(Ungated {
                undo: Default::default(),
                invocation,
                boot: now(self.node)?.boot,
                baseline,
            });
            ungated.baseline.healthz[1] = ungated.baseline.healthz[0].and(plan.healthz[1]);
            for path in changes.iter().map(|change| &change.claim.declared) {
                ungated
                    .undo
                    .entry(path.clone())
                    .or_insert_with(|| self.ledger.rendering.entries.get(path).cloned());
            }
        }
        if let Some(ungated) = &mut ungated {
            ungated
                .undo
                .retain(|path, entry| plan.ledger.rendering.entries.get(path) != entry.as_ref());
        }
        Ok(ungated.filter(|ungated| !ungated.undo.is_empty()))
    }

    pub async fn begin(
        &mut self,
        journal: Journal,
        plan: &Plan,
        steps: Vec<Step>,
    ) -> Result<Report, Fault> {
        let (journal, revision) = self.record_intention(journal, plan, steps)?;
        self.execute(journal, revision, false).await
    }

    pub fn record_intention(
        &mut self,
        mut journal: Journal,
        plan: &Plan,
        steps: Vec<Step>,
    ) -> Result<(Journal, Revision), Fault> {
        let (revision, before) = (
            Revision {
                ledger: plan.ledger.clone(),
                steps,
            },
            self.state.clone(),
        );
        let recorded = self
            .store
            .add_revision(&self.state, &revision)
            .map_err(Fault::from)
            .and_then(|reference| {
                self.state.last_revision = reference.number;
                journal.record.revision = Some(reference);
                self.state.journal = Some(journal.clone());
                self.state.drain.take_if(|_| plan.is_disruptive());
                self.save()
            });
        if let Err(fault) = recorded {
            // The journal may be in place though its flush failed, and "nothing changed" must stay true.
            self.state = before;
            let withdrawn = self
                .store
                .state()
                .is_ok_and(|stored| stored.journal.is_none())
                || self.save().is_ok();
            if !withdrawn {
                return Err(fault.midway());
            }
            if let Err(error) = self.store.prune(&self.state, true) {
                self.node.tell(Event::Trouble(&error.to_string()));
            }
            return Err(fault);
        }
        Ok((journal, revision))
    }
}
