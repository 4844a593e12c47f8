//! Everything that the daemon tells others: the log, the status line, the metrics, and the Node's annotations.

use std::{cell::RefCell, collections::BTreeSet};

use mcfgd_analysis::settings::Settings;
use mcfgd_core::{
    base::text::{self, printable},
    model::{Agent, NodeReport, NodeState},
    stored::{Record, RecordKind},
};
use mcfgd_engine::{Event, Fault, Report, Status};

use super::{metrics::Metrics, service};
use crate::agent::{Reporter, details_json};

pub struct Publisher {
    pub metrics: Metrics,
    pub cluster: RefCell<Option<Reporter>>,
    last: RefCell<Option<NodeReport>>,
    warnings: Fresh,
    notes: Fresh,
}

/// Remembers the last set of lines, so that each is logged once for as long as it holds.
#[derive(Default)]
struct Fresh(RefCell<BTreeSet<String>>);

impl Fresh {
    fn new_among(&self, lines: BTreeSet<String>) -> Vec<String> {
        let new = lines.difference(&self.0.borrow()).cloned().collect();
        self.0.replace(lines);
        new
    }
}

impl Publisher {
    pub fn new() -> Self {
        Self {
            metrics: Metrics::new(),
            cluster: RefCell::default(),
            last: RefCell::default(),
            warnings: Fresh::default(),
            notes: Fresh::default(),
        }
    }

    pub fn event(&self, event: Event) {
        match event {
            Event::Planned { plan, .. } if plan.does_something() => {
                self.applying(&plan.ledger.rendering.name)
            }
            Event::Planned { .. } => {}
            Event::Doing(what) => {
                tracing::info!("{}", printable(what));
                service::show(&format!("Working: {what}"));
            }
            Event::Trouble(what) => tracing::warn!("{}", printable(what)),
            Event::Note(note) => self.note(note),
            Event::Recorded(record) => self.record(record),
        }
    }

    fn applying(&self, config: &str) {
        let Some(last) = self.last.borrow().clone() else {
            return;
        };
        // A repair is over too soon to tell of, and a drain or a retry has told already.
        let is_repair = last.current.as_deref() == Some(config);
        let has_told = match last.state {
            NodeState::Working => true,
            NodeState::Degraded => !last.failed && last.attempted.as_deref() == Some(config),
            NodeState::Done => false,
        };
        if !is_repair && !has_told {
            self.publish(last.applying(config));
        }
    }

    /// At once, since a reboot may come before the reconcile's report.
    fn note(&self, note: &str) {
        if self.notes.0.borrow_mut().insert(note.to_owned()) {
            tracing::warn!("{}", printable(note));
        }
    }

    pub fn report(&self, report: &Report) {
        tracing::debug!("the reconcile ended as {:?}", report.outcome);
        for note in self.notes.new_among(report.notes.iter().cloned().collect()) {
            tracing::info!("{}", printable(&note));
        }
    }

    fn record(&self, record: &Record) {
        let Record {
            config,
            kind,
            result,
            ..
        } = record;
        let revision = record.number();
        let paths = text::list(&record.paths);
        let actions = record.actions.join(", ");
        let detail = record.reason.as_ref().unwrap_or(&paths);
        let message = format!("{kind} of {config} {result}: {}", printable(detail));
        if record.was_applied() && *kind != RecordKind::Undo {
            tracing::info!(revision, config, %kind, %result, paths, actions, "{message}");
        } else {
            tracing::error!(revision, config, %kind, %result, paths, actions, "{message}");
        }
        for sign in &record.not_checked {
            tracing::info!(revision, "not checked: {}", printable(sign));
        }
        if *kind == RecordKind::Repair && record.path_count > 0 {
            self.metrics.repairs.inc();
        }
    }

    pub fn status(&self, status: &Status, settings: &Settings) {
        self.metrics.update(status);
        let warnings = status
            .diagnostics
            .warnings()
            .map(ToString::to_string)
            .collect();
        for warning in self.warnings.new_among(warnings) {
            tracing::warn!("{warning}");
        }
        let mut report = status.report();
        if self.cluster.borrow().is_some() {
            report.details = details_json(status, settings);
            report.agent = Some(Agent {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                boot: status.boot.clone(),
                has_stopped: false,
            });
        }
        self.publish(report);
    }

    /// For when not even a status can be had.
    pub fn fault(&self, fault: &Fault) {
        let last = self.last.borrow().clone().unwrap_or_default();
        self.publish(last.with_host_fault(fault.to_string()));
    }

    fn publish(&self, report: NodeReport) {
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
        self.metrics.show(&report);
        service::show(&line);
        let is_news = |last: &NodeReport| {
            (last.state, &last.current, &last.reason) != (*state, current, reason)
        };
        if self.last.borrow().as_ref().is_none_or(is_news) {
            match state {
                NodeState::Degraded => tracing::error!(%state, config = current, "{line}"),
                _ => tracing::info!(%state, config = current, "{line}"),
            }
        }
        if let Some(cluster) = &*self.cluster.borrow() {
            cluster.report(report.clone());
        }
        self.last.replace(Some(report));
    }
}
