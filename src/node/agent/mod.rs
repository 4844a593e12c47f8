//! A node's side of cluster mode: learn which rendering it should have, and say how it stands.

mod details;
mod occupancy;
mod remedies;
mod sign_off;

pub use details::details_json;
pub use sign_off::sign_off;

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::StreamExt;
use jiff::Timestamp;
use mcfgd_api::{
    ApiError, Connection, DISRUPTION_LIMITS, Delta, Metadata, NODES, NodeApi, NodeObject, PROVEN,
    Query, VALUES, is_older,
};
use mcfgd_cluster::{
    Backoff, Details, Retry,
    annotations::{self, Annotated, DESIRED, PREMISE, SOAK_ENDED},
    delivery,
};
use mcfgd_core::{
    base::{Diagnostics, text},
    model::{DisruptionLimits, NodeReport, NodeState, NodeValues, Premise, Rendering},
};
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, sleep_until, timeout},
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
/// A rendering can be over a megabyte, and the link slow.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// The least time between two writes of one report, should something else keep undoing it.
const REPUBLISH_AFTER: Duration = Duration::from_secs(1);
/// The least time between two counts of the node's pods.
const SURVEY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assignment {
    Rendering {
        rendering: Box<Rendering>,
        values: NodeValues,
        limits: DisruptionLimits,
        ended_soak: Option<String>,
        is_proven: bool,
        premise: Option<Premise>,
        retry: Option<Retry>,
    },
    /// The controller has given this node nothing yet. That is not "nothing desired": hold.
    Unassigned,
    /// What is desired cannot be known now: hold.
    Unreachable(String),
    Invalid {
        name: String,
        faults: Diagnostics,
    },
}

/// The work is done by a task, so that it goes on during a long reconcile.
pub struct Agent {
    assignment: watch::Receiver<Option<Assignment>>,
    report: watch::Sender<Option<NodeReport>>,
    published: watch::Receiver<Option<NodeReport>>,
    task: JoinHandle<Infallible>,
}

impl Agent {
    /// Call it inside the runtime. `known` is not fetched again: a node that has left its pool can no longer read it.
    pub fn new(connection: Arc<Connection>, known: Option<Rendering>) -> Self {
        let (assign, assignment) = watch::channel(None);
        let (report, reports) = watch::channel(None);
        let (publish, published) = watch::channel(None);
        let task = Task {
            connection,
            assignment: assign,
            reports,
            published: publish,
            fetched: known.map(Box::new),
            written: None,
            surveyed: None,
        };
        Self {
            assignment,
            report,
            published,
            task: tokio::spawn(task.run()),
        }
    }

    /// Returns as soon as anything is known, and after that when the assignment changes. Cancel-safe.
    pub async fn next(&mut self) -> Assignment {
        while self.assignment.changed().await.is_ok() {
            if let Some(assignment) = self.assignment.borrow_and_update().clone() {
                return assignment;
            }
        }
        std::future::pending().await
    }

    pub fn latest(&self) -> Option<Assignment> {
        self.assignment.borrow().clone()
    }

    pub fn reporter(&self) -> Reporter {
        Reporter(self.report.clone())
    }

    /// Adds to the latest report that the daemon has stopped, and waits a little for that to be on the Node.
    pub async fn sign_off(&self) {
        self.report.send_modify(|report| {
            if let Some(agent) = report.as_mut().and_then(|report| report.agent.as_mut()) {
                agent.has_stopped = true;
            }
        });
        let (latest, mut published) = (self.report.borrow().clone(), self.published.clone());
        if latest.is_some()
            && timeout(
                FLUSH_TIMEOUT,
                published.wait_for(|report| *report == latest),
            )
            .await
            .is_err()
        {
            tracing::warn!("the node's state has not reached the API server yet");
        }
    }
}

pub struct Reporter(watch::Sender<Option<NodeReport>>);

impl Reporter {
    /// Has the latest report published on the Node, now or when the API server is back.
    pub fn report(&self, report: NodeReport) {
        replace(&self.0, Some(report.published()));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Wakes the receivers only for a value that differs.
fn replace<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    channel.send_if_modified(|held| std::mem::replace(held, value) != *held);
}

struct Task {
    connection: Arc<Connection>,
    assignment: watch::Sender<Option<Assignment>>,
    reports: watch::Receiver<Option<NodeReport>>,
    /// The report that the Node is known to hold.
    published: watch::Sender<Option<NodeReport>>,
    /// Renderings never change, so the last one is fetched once, and its object may then be deleted.
    fetched: Option<Box<Rendering>>,
    written: Option<(NodeReport, Instant)>,
    /// When the node's pods were last counted.
    surveyed: Option<Instant>,
}

impl Task {
    async fn run(mut self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            let Err(error) = self.session().await;
            tracing::debug!("{error}");
            self.reports.mark_unchanged();
            tokio::select! {
                () = sleep(backoff.after(started.elapsed())) => {}
                Ok(()) = self.reports.changed() => {}
            }
        }
    }

    /// One watch's life.
    async fn session(&mut self) -> Result<Infallible, ApiError> {
        let api = self.api().await?;
        let query = Query {
            what: format!("the Node {}", api.name()),
            collection: NODES.to_owned(),
            fields: Some(format!("metadata.name={}", api.name())),
            page: 1,
        };
        let mut node = None;
        let changes = api
            .client
            .follow(query, |listed: NodeObject| node = Some(listed.metadata))
            .await;
        let mut changes = changes.inspect_err(|error| self.unreachable(error))?;
        loop {
            // Anew, as the credentials may have been rotated since the watch began.
            let api = self.api().await?;
            // The report goes first, so that it gets out even while the rendering cannot be had.
            let published = self.publish(&api, &mut node).await;
            let assignment = self
                .assignment(&api, node.as_ref())
                .await
                .inspect_err(|error| self.unreachable(error))?;
            replace(&self.assignment, Some(assignment));
            published.inspect_err(|error| tracing::warn!("{error}"))?;
            self.survey(&api, node.as_ref()).await;
            tokio::select! {
                // A broken watch is routine. Only a failure to list again makes the server unreachable.
                Some(change) = changes.next() => match change? {
                    Delta::Put(NodeObject { metadata, .. }) => {
                        if !node.as_ref().is_some_and(|held| is_older(&metadata.resource_version, &held.resource_version)) {
                            node = Some(metadata);
                        }
                    }
                    Delta::Gone(_) => node = None,
                },
                Ok(()) = self.reports.changed() => {}
            }
        }
    }

    /// Only when the task is awake anyway, which a kubelet's updates of its Node see to every five minutes.
    async fn survey(&mut self, api: &NodeApi, node: Option<&Metadata>) {
        let is_at_rest = self
            .published
            .borrow()
            .as_ref()
            .is_some_and(|report| report.state != NodeState::Working);
        let is_due = self.surveyed.is_none_or(|at| at.elapsed() >= SURVEY_AFTER);
        if let Some(node) = node.filter(|_| is_at_rest && is_due) {
            self.surveyed = Some(Instant::now());
            if let Err(error) = occupancy::publish(api, node).await {
                tracing::warn!("{error}");
            }
        }
    }

    async fn api(&self) -> Result<NodeApi, ApiError> {
        self.connection
            .api()
            .await
            .inspect_err(|error| self.unreachable(error))
    }

    fn unreachable(&self, error: &ApiError) {
        replace(
            &self.assignment,
            Some(Assignment::Unreachable(error.to_string())),
        );
    }

    async fn assignment(
        &mut self,
        api: &NodeApi,
        node: Option<&Metadata>,
    ) -> Result<Assignment, ApiError> {
        let Some(name) = node.and_then(|node| annotations::name(node, DESIRED)) else {
            return Ok(Assignment::Unassigned);
        };
        let rendering = match &self.fetched {
            Some(rendering) if rendering.name == name => rendering.clone(),
            _ => match delivery::fetch(&api.client.clone().with_timeout(FETCH_TIMEOUT), &name)
                .await?
            {
                Ok(rendering) => self.fetched.insert(Box::new(rendering)).clone(),
                Err(refusal) => {
                    let faults = refusal.into();
                    return Ok(Assignment::Invalid { name, faults });
                }
            },
        };
        let limits =
            DisruptionLimits::read(node.and_then(|node| node.annotation(DISRUPTION_LIMITS)));
        let ended_soak = node.and_then(|node| annotations::name(node, SOAK_ENDED));
        Ok(Assignment::Rendering {
            rendering,
            values: NodeValues::read(node.and_then(|node| node.annotation(VALUES))),
            limits,
            ended_soak,
            is_proven: node.and_then(|node| node.annotation(PROVEN)) == Some(&name),
            premise: node.and_then(|node| annotations::word(node, PREMISE)),
            retry: node.and_then(Retry::read),
        })
    }

    async fn publish(
        &mut self,
        api: &NodeApi,
        node: &mut Option<Metadata>,
    ) -> Result<(), ApiError> {
        let (Some(given), Some(node)) = (self.reports.borrow_and_update().clone(), node) else {
            return Ok(());
        };
        let report = remedies::for_kubectl(given.clone(), api.name()).published();
        let before = NodeReport::read(node);
        if before.as_ref() != Some(&report) {
            if let Some((_, at)) = self
                .written
                .as_ref()
                .filter(|(written, _)| *written == report)
            {
                sleep_until(*at + REPUBLISH_AFTER).await;
            }
            let tried = format!("report on the Node {}", api.name());
            *node = api
                .client
                .patch::<NodeObject>(
                    &tried,
                    NODES,
                    api.name(),
                    &report.patch(before.as_ref(), Timestamp::now()),
                )
                .await?
                .metadata;
            self.written = Some((report.clone(), Instant::now()));
            if let Err(error) = announce(api, before.as_ref(), &report).await {
                tracing::warn!("{error}");
            }
        }
        replace(&self.published, Some(given));
        Ok(())
    }
}

/// Records an event for a new state, and for each repair of drift. Those are found by comparing the reports, so the
/// repairs that were made at boot or during an outage are among them.
async fn announce(
    api: &NodeApi,
    before: Option<&NodeReport>,
    report: &NodeReport,
) -> Result<(), ApiError> {
    let details = |report: &NodeReport| Details::read(&report.details);
    if let (Some(earlier), Some(latest)) = (before.and_then(details), details(report)) {
        for repair in latest.repairs_since(&earlier) {
            let message = format!("restored {}", text::list(&repair.paths));
            api.event(true, "ConfigDriftRepaired", &message).await?;
        }
    }
    if before
        .is_some_and(|before| before.state == report.state && before.attempted == report.attempted)
    {
        return Ok(());
    }
    let rendering = report
        .attempted
        .as_ref()
        .or(report.current.as_ref())
        .map_or("no rendering", String::as_str);
    let message = match report.reason.as_str() {
        "" => rendering.to_owned(),
        reason => format!("{rendering}: {reason}"),
    };
    api.event(
        report.state == NodeState::Degraded,
        &format!("Config{}", report.state),
        &message,
    )
    .await
}
