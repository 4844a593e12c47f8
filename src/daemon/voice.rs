//! Everything that the daemon says: the log, the status line, the metrics, and in a cluster the Node's annotations.

use std::{cell::RefCell, collections::BTreeSet};

use super::{metrics::Metrics, service};
use crate::{
    base::text::{self, printable},
    cluster::{NodeReport, Reporter},
    model::NodeState,
    reconcile::{Event, Fault, Status},
    store::{Record, RecordKind},
};

pub struct Voice {
    pub metrics: Metrics,
    pub cluster: RefCell<Option<Reporter>>,
    last: RefCell<Option<NodeReport>>,
    warned: RefCell<BTreeSet<String>>,
}

impl Voice {
    pub fn new() -> Self {
        Self {
            metrics: Metrics::new(),
            cluster: RefCell::default(),
            last: RefCell::default(),
            warned: RefCell::default(),
        }
    }

    pub fn event(&self, event: Event) {
        match event {
            Event::Planned { plan, .. } if plan.does_something() => {
                let (name, last) = (&plan.ledger.rendering.name, self.last.borrow().clone());
                // A repair is over too soon to tell of, and a drain has told already.
                let is_at_it = |last: &NodeReport| match last.state {
                    NodeState::Working => true,
                    NodeState::Degraded => !last.failed && last.attempted.as_ref() == Some(name),
                    NodeState::Done => false,
                };
                let is_news =
                    |last: &NodeReport| last.current.as_ref() != Some(name) && !is_at_it(last);
                if let Some(last) = last.filter(is_news) {
                    let (state, attempted, reason) = (
                        NodeState::Working,
                        Some(name.clone()),
                        format!("applying {name}"),
                    );
                    self.say(NodeReport {
                        state,
                        attempted,
                        failed: false,
                        reason,
                        ..last
                    });
                }
            }
            Event::Planned { .. } => {}
            Event::Doing(what) => {
                tracing::info!("{}", printable(what));
                service::show(&format!("Working: {what}"));
            }
            Event::Trouble(what) => tracing::warn!("{}", printable(what)),
            Event::Recorded(record) => self.record(record),
        }
    }

    fn record(&self, record: &Record) {
        let (revision, config, kind, result) =
            (record.number(), &record.config, record.kind, record.result);
        let (paths, actions) = (text::list(&record.paths), record.actions.join(", "));
        let detail = record.reason.as_ref().unwrap_or(&paths);
        let message = format!("{kind} of {config} {result}: {}", printable(detail));
        if record.held() && kind != RecordKind::Undo {
            tracing::info!(revision, config, %kind, %result, paths, actions, "{message}");
        } else {
            tracing::error!(revision, config, %kind, %result, paths, actions, "{message}");
        }
        self.metrics
            .repairs
            .inc_by((kind == RecordKind::Repair && record.path_count > 0).into());
    }

    pub fn status(&self, status: &Status) {
        self.metrics.update(status);
        let warnings: BTreeSet<_> = status
            .diagnostics
            .warnings()
            .map(ToString::to_string)
            .collect();
        warnings
            .difference(&self.warned.borrow())
            .for_each(|warning| tracing::warn!("{warning}"));
        self.warned.replace(warnings);
        self.say(NodeReport {
            current: status.current_config.clone(),
            attempted: status.desired_config.clone(),
            state: status.state,
            verified: !status.has_doubts,
            failed: status.failed,
            reason: status.reason.clone(),
        });
    }

    pub fn fault(&self, fault: &Fault) {
        let last = self.last.borrow().clone();
        let (current, attempted) = last
            .map(|last| (last.current, last.attempted))
            .unwrap_or_default();
        self.say(NodeReport {
            failed: current != attempted,
            current,
            attempted,
            state: NodeState::Degraded,
            verified: false,
            reason: fault.diagnostic.to_string(),
        });
    }

    fn say(&self, report: NodeReport) {
        let NodeReport {
            state,
            current,
            reason,
            ..
        } = &report;
        let detail = if reason.is_empty() {
            current.as_deref().unwrap_or("nothing to manage")
        } else {
            reason
        };
        let line = format!("{state}: {}", printable(detail));
        self.metrics.set_state(*state);
        service::show(&line);
        if self.last.borrow().as_ref() != Some(&report) {
            match state {
                NodeState::Degraded => tracing::error!(%state, config = current, "{line}"),
                _ => tracing::info!(%state, config = current, "{line}"),
            }
        }
        self.cluster
            .borrow()
            .iter()
            .for_each(|cluster| cluster.report(report.clone()));
        self.last.replace(Some(report));
    }
}
