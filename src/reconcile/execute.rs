//! The state machine: write, act, verify; and on a setback the same again towards the old files.

use super::{
    Event, Fault, Outcome, Report, gate,
    work::{Work, now},
};
use crate::{
    base::Diagnostic,
    host::{
        self, DiskError, Target, logs,
        systemd::{BusError, Job, JobEnd},
    },
    kubelet,
    model::Action,
    plan::{Item, Moment, Step},
    store::{Health, Journal, Phase, RecordKind, Revision, Setback, Unverified},
};

pub enum Stop {
    /// A service or pod failed.
    Unhealthy(Setback),
    Fault(Fault),
    Rebooting,
}

impl<E: Into<Fault>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self {
            cause: fault.diagnostic.to_string(),
            unit: None,
            not_the_change: true,
        }
    }
}

impl Work<'_> {
    /// Carries on with a change that a crash, a restart or a reboot interrupted.
    pub async fn recover(&mut self) -> Result<Option<Report>, Fault> {
        let Some((journal, revision)) = self.unfinished()? else {
            return Ok(None);
        };
        self.node.tell(Event::Doing(&format!(
            "carrying on with revision {}",
            self.state.last_revision
        )));
        self.execute(journal, revision, true).await.map(Some)
    }

    pub fn unfinished(&self) -> Result<Option<(Journal, Revision)>, Fault> {
        let Some(journal) = self.state.journal.clone() else {
            return Ok(None);
        };
        self.store.flush()?;
        let revision = journal
            .record
            .revision
            .as_ref()
            .map(|reference| self.store.revision(reference))
            .transpose()?;
        Ok(Some((journal, revision.unwrap_or_default())))
    }

    pub async fn execute(
        &mut self,
        mut journal: Journal,
        revision: Revision,
        mut resumed: bool,
    ) -> Result<Report, Fault> {
        loop {
            let setback = match self.advance(&mut journal, &revision.steps, resumed).await {
                Ok(()) => break,
                Err(Stop::Rebooting) => return Ok(Report::new(Outcome::Rebooting)),
                // Things fail in a shutdown through no fault of the change, which is judged on the next boot.
                Err(_) if self.is_stopping().await => return Ok(Report::new(Outcome::Rebooting)),
                Err(Stop::Unhealthy(setback)) if journal.back.is_some() => {
                    journal.stuck.get_or_insert(setback);
                    break;
                }
                Err(Stop::Unhealthy(setback)) => setback,
                Err(Stop::Fault(fault)) if journal.back.is_some() => return Err(fault.midway()),
                Err(Stop::Fault(fault)) => fault.into(),
            };
            self.turn_back(&mut journal, setback)?;
            resumed = false;
        }
        self.finish(journal, revision).map_err(Fault::midway)
    }

    async fn is_stopping(&self) -> bool {
        // With no answer, the setback stands.
        self.node.root.is_live() && self.node.systemd.is_stopping().await.unwrap_or(false)
    }

    async fn advance(
        &mut self,
        journal: &mut Journal,
        steps: &[Step],
        mut resumed: bool,
    ) -> Result<(), Stop> {
        if journal.phase == Phase::Write && !journal.resets.is_empty() && self.node.root.is_live() {
            self.job(journal, Job::Stop, kubelet::UNIT).await?;
        }
        self.make_whole(journal, steps, resumed)?;
        while let Phase::Act(index) = journal.phase {
            let Some(action) = journal.actions.get(index).cloned() else {
                break;
            };
            if action == Action::Reboot {
                journal.phase = Phase::Reboot;
                break;
            }
            if !((resumed || journal.rebooted) && self.has_happened(&action, &journal.mark).await?)
            {
                if !journal.rebooted {
                    journal.mark = now(self.node)?;
                }
                self.checkpoint(journal)?;
                self.act(journal, &action).await?;
            }
            (journal.phase, resumed) = (Phase::Act(index + 1), false);
        }
        if journal.phase == Phase::Reboot {
            self.checkpoint(journal)?;
            self.node.tell(Event::Doing("rebooting"));
            self.node.systemd.reboot().await?;
            return Err(Stop::Rebooting);
        }
        journal.phase = Phase::Verify;
        if journal.stuck.is_none()
            && !(journal.baseline.units.is_empty() && journal.baseline.pods.is_empty())
        {
            self.checkpoint(journal)?;
            let back = journal.back.is_some();
            let terms = gate::Terms {
                since: journal.mark.micros,
                after_boot: journal.rebooted,
                back,
                needs_api: !back,
            };
            journal
                .unverified
                .extend(gate::verify(self.node, &journal.baseline, terms).await?);
        }
        Ok(())
    }

    /// Makes the files all new, or all old, and moves the journal past the writing. Returns whether it wrote.
    pub fn make_whole(
        &self,
        journal: &mut Journal,
        steps: &[Step],
        resumed: bool,
    ) -> Result<bool, Fault> {
        let (root, back) = (&self.node.root, journal.back.is_some());
        let is_foreign = |step: &Step, item: Option<Item>| {
            [&step.before, &step.after]
                .iter()
                .all(|ours| !Item::alike(ours.as_ref(), item.as_ref()))
        };
        let was_rewritten = |step: &Step| {
            journal.regenerated.contains(&step.path)
                && root
                    .item(&step.path)
                    .is_ok_and(|item| is_foreign(step, item))
        };
        let steps = steps.iter().filter(|step| !was_rewritten(step));
        let mut targets: Vec<Target> = steps
            .map(|s| (&s.path, if back { &s.before } else { &s.after }.as_ref()))
            .collect();
        if journal.phase == Phase::Write {
            targets.extend(journal.resets.iter().map(|path| (path, None)));
        }
        let wrote: Result<_, DiskError> = if resumed || back {
            host::reconverge(root, &targets)
        } else {
            host::converge(root, &targets).map(|()| true)
        };
        let (wrote, now) = (wrote?, now(self.node)?);
        if now.boot != journal.mark.boot {
            journal.rebooted = true;
            journal.mark = Moment {
                micros: if wrote { now.micros } else { 0 },
                ..now
            };
            journal.phase = match journal.phase {
                // However often files are lost with a boot, one Reboot is one reboot.
                Phase::Reboot | Phase::Verify
                    if !wrote || journal.actions.contains(&Action::Reboot) =>
                {
                    Phase::Verify
                }
                _ => Phase::Act(0),
            };
        } else if journal.phase == Phase::Write {
            (journal.phase, journal.mark) = (Phase::Act(0), now);
        }
        Ok(wrote)
    }

    /// Whether the unit has been started since `mark`. This also keeps a restart of mcfgd itself from looping.
    async fn has_happened(&self, action: &Action, mark: &Moment) -> Result<bool, BusError> {
        let Some(unit) = action.unit() else {
            return Ok(false);
        };
        Ok(self.node.systemd.unit(unit).await?.facts.started > mark.micros)
    }

    async fn act(&self, journal: &mut Journal, action: &Action) -> Result<(), Stop> {
        match action {
            Action::Restart(unit) => self.job(journal, Job::Restart, unit).await,
            Action::Reload(unit) => self.job(journal, Job::Reload, unit).await,
            Action::DaemonReload => {
                self.node.tell(Event::Doing("reloading systemd"));
                Ok(self.node.systemd.daemon_reload().await?)
            }
            Action::None | Action::Drain | Action::Reboot => Ok(()),
        }
    }

    async fn job(&self, journal: &mut Journal, job: Job, unit: &str) -> Result<(), Stop> {
        let (doing, noun) = match job {
            Job::Restart => ("restarting", "restart"),
            Job::Reload => ("reloading", "reload"),
            Job::Stop => ("stopping", "stop"),
        };
        // A reload that killed its service leaves nothing to reload on the way back.
        let is_down = |unit: host::systemd::Unit| unit.activity != host::systemd::Activity::Running;
        let revives = job == Job::Reload
            && journal.back.is_some()
            && is_down(self.node.systemd.unit(unit).await?);
        let (job, doing) = if revives {
            (Job::Restart, "restarting")
        } else {
            (job, doing)
        };
        self.node.tell(Event::Doing(&format!("{doing} {unit}")));
        let patience = self.node.settings.start_timeout;
        let cause = match self.node.systemd.run(job, unit, patience).await {
            Ok(JobEnd::Done) => return Ok(()),
            Ok(JobEnd::Failed(result)) => {
                format!("the {noun} of {unit} ended with the result `{result}`")
            }
            Ok(JobEnd::TimedOut) => {
                format!(
                    "the {noun} of {unit} did not finish within {} s (startTimeout)",
                    patience.as_secs()
                )
            }
            Err(error) if error.is_refusal() => error.to_string(),
            Err(error) => return Err(error.into()),
        };
        if journal.baseline.units.get(unit) != Some(&Health::Failing) {
            let setback = Setback {
                cause,
                unit: Some(unit.to_owned()),
                not_the_change: false,
            };
            if journal.back.is_none() {
                return Err(Stop::Unhealthy(setback));
            }
            // The other units must get back to the old files all the same.
            journal.stuck.get_or_insert(setback);
            return Ok(());
        }
        journal.baseline.units.remove(unit);
        journal.unverified.push(Unverified {
            note: format!("{cause}, as it was failing before"),
            unit: Some(unit.to_owned()),
        });
        Ok(())
    }

    /// On the way back a full disk must not stop the rollback, except before a reboot, which it could repeat.
    pub fn checkpoint(&mut self, journal: &Journal) -> Result<(), Fault> {
        self.state.journal = Some(journal.clone());
        match self.save_changes() {
            Err(fault) if journal.back.is_some() && journal.phase != Phase::Reboot => {
                self.node
                    .tell(Event::Trouble(&fault.diagnostic.to_string()));
                Ok(())
            }
            other => other,
        }
    }

    pub fn turn_back(&mut self, journal: &mut Journal, setback: Setback) -> Result<(), Diagnostic> {
        self.node
            .tell(Event::Trouble(&format!("{}; rolling back", setback.cause)));
        if let Some(unit) = &setback.unit {
            journal.record.log = logs::last_lines(unit, journal.record.time);
        }
        // What was never restarted has not seen the change, unless it was stopped for it.
        let begun = match journal.phase {
            _ if journal.rebooted || !journal.resets.is_empty() => journal.actions.len(),
            Phase::Write => 0,
            Phase::Act(index) => index + 1,
            Phase::Reboot => 0,
            Phase::Verify => journal.actions.len(),
        };
        if begun == 0 && journal.phase != Phase::Verify {
            journal.baseline = Default::default();
        }
        journal.actions.truncate(begun);
        if !journal.rebooted
            && !journal.resets.is_empty()
            && journal.actions.contains(&Action::Reboot)
        {
            journal.actions = vec![
                Action::DaemonReload,
                Action::Restart(kubelet::UNIT.to_owned()),
            ];
        }
        // If the kubelet fails without these files too, they were not the cause.
        if journal.record.kind == RecordKind::Undo {
            journal
                .baseline
                .units
                .values_mut()
                .for_each(|health| *health = Health::Failing);
        }
        (journal.phase, journal.mark, journal.rebooted) = (Phase::Write, now(self.node)?, false);
        journal.unverified.clear();
        journal.back = Some(setback);
        self.checkpoint(journal).map_err(|fault| fault.diagnostic)
    }
}
