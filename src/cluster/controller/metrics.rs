//! The controller's Prometheus metrics. Only the leader reports on pools.

use std::sync::{Arc, atomic::AtomicBool};

use jiff::Timestamp;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::{Metric, Registry},
};

use crate::crd::PoolStatus;

type Labelled = Family<Vec<(&'static str, String)>, Gauge>;

#[derive(Clone)]
pub struct Metrics {
    pub registry: Arc<Registry>,
    /// The controller has reached the API server, and found its own CRDs there.
    pub is_ready: Arc<AtomicBool>,
    pub(super) write_errors: Counter,
    leader: Gauge,
    expiry: Gauge,
    nodes: Labelled,
    conditions: Labelled,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("mcfgd");
        Self {
            leader: add(
                &mut registry,
                "controller_leader",
                "1 while this controller has the Lease",
            ),
            expiry: add(
                &mut registry,
                "controller_certificate_expiry_timestamp_seconds",
                "When the kubeconfig's certificate expires, or 0 if there is none",
            ),
            is_ready: Arc::default(),
            write_errors: add(
                &mut registry,
                "controller_write_errors",
                "Writes that failed, other than by a conflict",
            ),
            nodes: add(
                &mut registry,
                "pool_nodes",
                "A pool's nodes: all, and those in each state",
            ),
            conditions: add(
                &mut registry,
                "pool_condition",
                "1 if the pool's condition is true",
            ),
            registry: Arc::new(registry),
        }
    }
}

impl Metrics {
    pub(super) fn start_leading(&self) {
        self.leader.set(1);
    }

    pub(super) fn stop_leading(&self) {
        self.leader.set(0);
        self.forget_pools();
    }

    pub(super) fn show_expiry(&self, expiry: Option<Timestamp>) {
        self.expiry.set(expiry.map_or(0, Timestamp::as_second));
    }

    pub(super) fn forget_pools(&self) {
        self.nodes.clear();
        self.conditions.clear();
    }

    pub(super) fn show_pool(&self, pool: &str, status: &PoolStatus) {
        for (state, count) in [
            ("all", status.machine_count),
            ("updated", status.updated_machine_count),
            ("ready", status.ready_machine_count),
            ("unavailable", status.unavailable_machine_count),
            ("degraded", status.degraded_machine_count),
        ] {
            let labels = vec![("pool", pool.to_owned()), ("state", state.to_owned())];
            self.nodes.get_or_create(&labels).set(count);
        }
        for condition in &status.conditions {
            let labels = vec![
                ("pool", pool.to_owned()),
                ("condition", condition.r#type.clone()),
                ("reason", condition.reason.clone()),
            ];
            self.conditions
                .get_or_create(&labels)
                .set(condition.is_true().into());
        }
    }
}
