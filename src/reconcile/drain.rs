//! Empties the node before a disruptive change, one pass at a time, and gives it back afterwards.

use jiff::Timestamp;

use super::{Event, Fault, Report, work::Work};
use crate::{
    api::{ApiError, DrainStep},
    base::Diagnostic,
    plan::Plan,
    store::{Drain, Intent, Record, RecordKind},
};

impl Work<'_> {
    /// A report while pods remain; `None` once the node is empty.
    pub async fn drain(
        &mut self,
        plan: &Plan,
        intent: &Intent,
        notes: &mut Vec<String>,
    ) -> Result<Option<Report>, Fault> {
        let api = self.node.api().await.transpose();
        let Some(api) = api else {
            notes.push("this node is in no cluster, so there was nothing to drain".to_owned());
            return Ok(None);
        };
        let started = self
            .state
            .drain
            .as_ref()
            .map_or_else(Timestamp::now, |drain| drain.started);
        let memory = self
            .state
            .drain
            .as_ref()
            .map(|drain| drain.memory.clone())
            .unwrap_or_default();
        let mut drain = Drain {
            started,
            memory,
            intent: intent.clone(),
            reboots: plan.reboots(),
            blockers: Vec::new(),
            trouble: None,
        };
        if self.state.drain.is_none() {
            self.node.tell(Event::Doing("draining the node"));
            // On disk before the cordon, so that no crash forgets it.
            (self.state.drain, self.state.cordoned) = (Some(drain.clone()), true);
            self.save()?;
        }
        let pass = async {
            let api = api?;
            if api.node().await?.is_none() {
                notes.push(format!(
                    "the cluster has no Node named {}, so there was nothing to drain",
                    api.name()
                ));
                return Ok(DrainStep::default());
            }
            api.drain_step(&plan.ledger.rendering.policies.drain, &mut drain.memory)
                .await
        };
        match pass.await {
            Ok(DrainStep {
                remaining,
                overrides,
                left,
            }) => {
                notes.extend(left);
                drain.blockers = remaining;
                for sentence in overrides {
                    let record = Record {
                        reason: Some(sentence),
                        ..Record::new(RecordKind::Override, &plan.ledger.rendering.name)
                    };
                    self.node.tell(Event::Recorded(&record));
                    self.state.record(record, self.node.settings.history_limit);
                }
            }
            Err::<_, ApiError>(error) => {
                drain.memory.interrupt(Timestamp::now());
                drain.trouble = Some(error.to_string());
            }
        }
        let waits_for: Vec<_> = drain
            .trouble
            .iter()
            .cloned()
            .chain(drain.blockers.iter().map(ToString::to_string))
            .collect();
        self.state.drain = Some(drain);
        self.save_changes()?;
        let last_revision = self.state.last_revision;
        Ok((!waits_for.is_empty()).then(|| Report {
            last_revision,
            ..Report::draining(waits_for)
        }))
    }

    /// How a drain ended that another process saw through.
    pub fn end_of_drain(&self, after: u64) -> Report {
        let is_its_change = |record: &&Record| record.number() > Some(after) && record.drained();
        match self.state.history.iter().find(is_its_change) {
            Some(record) => Report::of(record.clone()),
            None => Report::refused(
                Diagnostic::error("the drain was called off, as the desired state changed")
                    .help("see `mcfgd status`")
                    .into(),
            ),
        }
    }

    /// A node that is not healthy stays cordoned.
    pub async fn uncordon(&mut self, report: &mut Report) {
        let state = &mut self.state;
        if !state.cordoned
            || state.drain.is_some()
            || state.journal.is_some()
            || state.stuck.is_some()
        {
            return;
        }
        let uncordon = async {
            match self.node.api().await? {
                Some(api) => api.uncordon().await,
                None => Ok(()),
            }
        };
        match uncordon.await {
            Ok(()) => state.cordoned = false,
            Err(error) => report.notes.push(format!(
                "the node is still cordoned: {error}; the next reconcile tries again"
            )),
        }
    }
}
