//! Kubelet files that were written with no restart are judged at its next start, whoever causes it.

use jiff::{SignedDuration, Timestamp};

use super::{
    Event, Fault, Outcome, Report,
    execute::Stop,
    gate::{self, Terms},
    work::{Work, now},
};
use crate::{
    base::Diagnostics,
    host::{facts, logs, systemd::Activity},
    kubelet,
    plan::{Mode, Repair},
    render,
    store::{Failure, Health, Intent, RecordKind, Setback, Stuck, Ungated},
    unit,
};

impl Work<'_> {
    /// A report only if the files had to be taken back.
    pub async fn judge_deferred(&mut self) -> Result<Option<Report>, Fault> {
        let Some(ungated) = self
            .state
            .ungated
            .clone()
            .filter(|_| self.node.root.is_live())
        else {
            return Ok(None);
        };
        let unit = self.node.systemd.unit(kubelet::UNIT).await?;
        if unit.invocation == ungated.invocation || unit.activity == Activity::Stopped {
            return Ok(None);
        }
        let after_boot = ungated.boot != now(self.node)?.boot;
        let setback = match gate::verify(
            self.node,
            &ungated.baseline,
            Terms {
                since: 0,
                after_boot,
                back: false,
                needs_api: false,
            },
        )
        .await
        {
            Ok(_) => return self.pass(ungated).await.map(|()| None),
            Err(Stop::Fault(fault)) => return Err(fault),
            Err(Stop::Unhealthy(setback)) => setback,
            Err(Stop::Rebooting) => return Ok(None),
        };
        // Someone stopped it again, or the machine is going down: the next start will tell.
        let stopped = self.node.systemd.unit(kubelet::UNIT).await?.activity == Activity::Stopped;
        if stopped || self.node.systemd.is_stopping().await? {
            return Ok(None);
        }
        let ago = SignedDuration::from_micros(
            facts::uptime()
                .saturating_sub(unit.facts.started)
                .try_into()
                .unwrap_or(0),
        );
        let since = Timestamp::now() - ago - self.node.settings.start_timeout;
        self.take_back(ungated, setback, logs::last_lines(kubelet::UNIT, since))
            .await
            .map(Some)
    }

    async fn pass(&mut self, ungated: Ungated) -> Result<(), Fault> {
        let unit = self.node.systemd.unit(kubelet::UNIT).await?;
        let exists = |path| self.ledger.rendering.entries.contains_key(path);
        // A restart with no daemon-reload has not tried a drop-in.
        let untried = ungated.undo.keys().any(|path| {
            unit::looks_like_drop_in(path) && unit.facts.has_not_loaded(path, exists(path))
        });
        self.state.ungated = untried.then_some(Ungated {
            invocation: unit.invocation,
            boot: now(self.node)?.boot,
            ..ungated
        });
        self.save()
    }

    async fn take_back(
        &mut self,
        ungated: Ungated,
        setback: Setback,
        log: Vec<String>,
    ) -> Result<Report, Fault> {
        let cause = format!(
            "at its next start after a change with no restart, {}",
            setback.cause
        );
        self.node
            .tell(Event::Trouble(&format!("{cause}; taking the change back")));
        let mut rendering = self.ledger.rendering.clone();
        for (path, entry) in ungated.undo {
            match entry {
                Some(entry) => rendering.entries.insert(path, entry),
                None => rendering.entries.remove(&path),
            };
        }
        rendering.name = render::name(&rendering);
        let mut found = Diagnostics::default();
        let Some(plan) = self
            .plan(&rendering, Mode::Undo, Repair::default(), &mut found)
            .await
        else {
            let cause = format!("{cause}; it cannot be taken back: {}", found.summary());
            (self.state.ungated, self.state.stuck) = (
                None,
                Some(Stuck {
                    cause,
                    unit: setback.unit,
                    baseline: ungated.baseline,
                }),
            );
            return Ok(Report {
                diagnostics: found,
                ..Report::new(Outcome::Failed)
            });
        };
        let mut baseline = ungated.baseline;
        baseline
            .units
            .insert(kubelet::UNIT.to_owned(), Health::Healthy);
        (baseline.healthz, baseline.node_ready) = ([baseline.healthz[0]; 2], false);
        let desire = self.desire_of(None, Intent::default());
        self.state.ungated = None;
        let mut journal = self
            .journal(RecordKind::Undo, &plan, &desire, baseline)
            .await?;
        journal.failure = Some(Failure {
            config: self.ledger.rendering.name.clone(),
            cause: cause.clone(),
            retry_after: None,
        });
        (journal.record.reason, journal.record.log) = (Some(cause), log);
        self.state.rollbacks += 1;
        let report = self
            .begin(journal, &plan, plan.steps().cloned().collect())
            .await?;
        if report.outcome != Outcome::Applied {
            return Ok(Report {
                outcome: Outcome::Failed,
                ..report
            });
        }
        self.state
            .stuck
            .take_if(|stuck| stuck.unit.as_deref() == Some(kubelet::UNIT));
        Ok(Report {
            outcome: Outcome::RolledBack,
            ..report
        })
    }
}
