//! The node's Prometheus metrics.

use std::sync::Arc;

use mcfgd_core::model::{NodeReport, NodeState};
use mcfgd_engine::Status;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

const BUCKETS: [f64; 10] = [0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 15.0, 30.0, 90.0, 300.0];

type Labelled = Family<Vec<(&'static str, String)>, Gauge>;
type Reading = fn(&Status) -> u64;

const GAUGES: [(&str, &str, Reading); 7] = [
    ("revision", "The current revision's number", |status| {
        status.revision.unwrap_or(0)
    }),
    ("paused", "1 while paused", |status| status.paused.into()),
    ("held", "1 while a rollback holds the node", |status| {
        status.held_at.is_some().into()
    }),
    ("managed_files", "Paths that mcfgd owns", |status| {
        status.files.len() as u64
    }),
    (
        "drifted_files",
        "Managed paths that differ and are not repaired",
        |status| status.drift.len() as u64,
    ),
    (
        "pending_actions",
        "Actions that the desired state still needs",
        |status| status.pending_actions.len() as u64,
    ),
    ("blocking_pods", "Pods that a drain waits for", |status| {
        status.blocking_pods.len() as u64
    }),
];

#[derive(Clone)]
pub struct Metrics {
    pub registry: Arc<Registry>,
    state: Labelled,
    config: Labelled,
    gauges: [Gauge; GAUGES.len()],
    verified: Gauge,
    rollbacks: Counter,
    pub repairs: Counter,
    pub durations: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("mcfgd");
        let (state, config, gauges) = (
            Labelled::default(),
            Labelled::default(),
            GAUGES.map(|_| Gauge::default()),
        );
        let (rollbacks, repairs, durations) = (
            Counter::default(),
            Counter::default(),
            Histogram::new(BUCKETS),
        );
        let verified = Gauge::default();
        registry.register(
            "verified",
            "1 if all that was to be verified has been",
            verified.clone(),
        );
        registry.register("state", "1 for the node's state", state.clone());
        registry.register(
            "config_info",
            "The current and the desired rendering",
            config.clone(),
        );
        GAUGES
            .iter()
            .zip(&gauges)
            .for_each(|((name, help, _), gauge)| registry.register(*name, *help, gauge.clone()));
        registry.register(
            "rollbacks",
            "Automatic rollbacks on this node",
            rollbacks.clone(),
        );
        registry.register(
            "drift_repairs",
            "Repairs since the daemon started",
            repairs.clone(),
        );
        registry.register(
            "reconcile_duration_seconds",
            "Reconciles, their health gate included",
            durations.clone(),
        );
        Self {
            registry: Arc::new(registry),
            state,
            config,
            gauges,
            verified,
            rollbacks,
            repairs,
            durations,
        }
    }

    pub fn show(&self, report: &NodeReport) {
        self.verified.set(report.verified.into());
        for each in [NodeState::Done, NodeState::Working, NodeState::Degraded] {
            self.state
                .get_or_create(&vec![("state", each.to_string())])
                .set((each == report.state).into());
        }
    }

    pub fn update(&self, status: &Status) {
        for ((_, _, read), gauge) in GAUGES.iter().zip(&self.gauges) {
            gauge.set(read(status).try_into().unwrap_or(i64::MAX));
        }
        self.rollbacks
            .inc_by(status.rollbacks.saturating_sub(self.rollbacks.get()));
        let names = [
            ("current", &status.current_config),
            ("desired", &status.desired_config),
        ];
        self.config.clear();
        self.config
            .get_or_create(
                &names
                    .map(|(label, name)| (label, name.clone().unwrap_or_default()))
                    .into(),
            )
            .set(1);
    }
}
