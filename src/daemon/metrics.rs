//! Prometheus metrics, on a listener that the settings turn on.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    model::{NodeReport, NodeState},
    reconcile::Status,
};

const MOST_CLIENTS: usize = 8;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: u64 = 16 << 10;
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
    registry: Arc<Registry>,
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

    /// Serves until dropped. An address that is taken, or not up yet, is tried again.
    pub async fn serve(self, address: SocketAddr) {
        loop {
            let Err(error) = self.listen(address).await;
            tracing::warn!("cannot serve metrics on {address}: {error}");
            sleep(Duration::from_secs(30)).await;
        }
    }

    async fn listen(&self, address: SocketAddr) -> io::Result<std::convert::Infallible> {
        let (listener, mut clients) = (TcpListener::bind(address).await?, JoinSet::new());
        loop {
            let (stream, _) = listener.accept().await?;
            // A client that fails or dawdles harms only itself.
            while clients.try_join_next().is_some() {}
            if clients.len() < MOST_CLIENTS {
                clients.spawn(timeout(
                    CLIENT_TIMEOUT,
                    answer(stream, self.registry.clone()),
                ));
            }
        }
    }
}

async fn answer(mut stream: TcpStream, registry: Arc<Registry>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(LONGEST_REQUEST)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines
        .next_line()
        .await?
        .is_some_and(|header| !header.is_empty())
    {}
    let mut body = String::new();
    let status = match request.split([' ', '?']).collect::<Vec<_>>()[..] {
        ["GET", "/metrics", ..] => encode(&mut body, &registry)
            .map(|()| "200 OK")
            .map_err(io::Error::other)?,
        _ => "404 Not Found",
    };
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    stream
        .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
        .await
}
