//! What triggers a reconcile.

pub mod listener;
pub mod log;
mod metrics;
mod publisher;
pub mod service;
mod triggers;
mod watched;

use std::{
    cell::RefCell, future::pending, io, net::SocketAddr, path::Path, rc::Rc, sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use mcfgd_analysis::{
    plan::{Plan, Verb},
    settings::Source,
};
use mcfgd_api::Connection;
use mcfgd_cluster::Backoff;
use mcfgd_core::{base::Diagnostic, stored::InvalidRendering};
use mcfgd_engine::{Fault, Goal, Outcome, Request};
use mcfgd_host::Caller;
use sd_notify::NotifyState;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinHandle,
    time::Instant,
};

use self::{publisher::Publisher, watched::Watched};
use crate::{
    agent::{self, Agent, Assignment},
    live::{self, LocalNode},
};

/// For what inotify cannot see: a new mount, a network file system, a watch that could not be set.
const RESYNC: Duration = Duration::from_secs(600);
/// While the manifests are being written, in case the event of their end is lost.
const RECHECK: Duration = Duration::from_secs(15);
const DRAIN_PASS: Duration = Duration::from_secs(2);

struct Daemon {
    node: LocalNode,
    publisher: Rc<Publisher>,
    watched: RefCell<Watched>,
    agent: Option<(Arc<Connection>, Agent)>,
    /// What the cluster said, until it is stored.
    news: Option<Assignment>,
    /// A `cluster retry` has named this node, so the next reconcile repairs all drift.
    must_repair: bool,
    listener: Option<(SocketAddr, JoinHandle<()>)>,
    /// Each unit whose next start files wait for, with its present invocation.
    awaited_starts: Vec<(String, String)>,
}

/// Runs until SIGTERM or SIGINT. A change that is under way then stays in the journal for the next start.
pub async fn run(root: Option<&Path>, role: Option<String>) -> Result<(), Diagnostic> {
    let cannot_start = |cause: io::Error| {
        Diagnostic::error(format!("cannot start: {cause}"))
            .help("check the limits on open files and fs.inotify.max_user_instances")
    };
    let listen = |kind| signal(kind).map_err(cannot_start);
    let (mut terminate, mut interrupt, hangup) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
        listen(SignalKind::hangup())?,
    );
    let publisher = Rc::new(Publisher::new());
    let listener = publisher.clone();
    let mut daemon = Daemon {
        node: LocalNode::open(root, role, Box::new(move |event| listener.event(event)))?,
        publisher,
        watched: Watched::new().map_err(cannot_start)?.into(),
        agent: None,
        news: None,
        must_repair: false,
        listener: None,
        awaited_starts: Vec::new(),
    };
    log::start(daemon.node.settings.log_level);
    // Before any work: that may wait for units which wait for this one.
    service::announce();
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        error = daemon.serve(hangup) => return Err(Diagnostic::error(format!("cannot watch files: {error}"))),
    }
    service::notify(NotifyState::Stopping);
    if let Some((_, agent)) = &daemon.agent {
        agent.sign_off().await;
    }
    Ok(())
}

/// For the unit to run once the daemon has ended, however it did.
pub async fn sign_off(node: &LocalNode) -> Result<(), Diagnostic> {
    if node.settings.source != Source::Cluster || !node.root.is_live() {
        return Ok(());
    }
    agent::sign_off(&node.connection())
        .await
        .map_err(|error| Diagnostic::error(error.to_string()))
}

impl Daemon {
    async fn serve(&mut self, mut hangup: Signal) -> io::Error {
        let mut is_watching = false;
        let mut backoff = Backoff::default();
        loop {
            // Otherwise the daemon would undo what that command did under newer settings.
            if std::mem::take(&mut self.watched.get_mut().triggers.command_ended) {
                self.node.reload_settings();
                is_watching = false;
                self.store_secrets_again();
            }
            self.follow_settings().await;
            let pause = match self.cycle(is_watching).await {
                Ok(pause) => {
                    backoff = Backoff::default();
                    pause
                }
                Err(fault) => {
                    self.report_fault(&fault);
                    backoff.after(Duration::ZERO)
                }
            };
            is_watching = match self.wait(Instant::now() + pause, &mut hangup).await {
                Ok(is_watching) => is_watching,
                Err(error) => return error,
            };
        }
    }

    fn report_fault(&self, fault: &Fault) {
        self.publisher.fault(fault);
        if let Err(second) = live::note_fault(&self.node, fault) {
            tracing::warn!("{second}");
        }
    }

    /// Starts and stops what the settings turn on and off.
    async fn follow_settings(&mut self) {
        let settings = &self.node.settings;
        log::set_level(settings.log_level);
        let address = settings.metrics_address;
        if let Some((_, task)) = self.listener.take_if(|(old, _)| Some(*old) != address) {
            task.abort();
        }
        if let (None, Some(address)) = (&self.listener, address) {
            let pages = listener::Pages {
                registry: self.publisher.metrics.registry.clone(),
                is_ready: None,
            };
            self.listener = Some((address, tokio::spawn(listener::serve(pages, address))));
        }
        let is_in_cluster = settings.source == Source::Cluster && self.node.root.is_live();
        let connection = is_in_cluster.then(|| self.node.connection());
        let old = self.agent.as_ref().map(|(old, _)| old.identity());
        if old != connection.as_ref().map(|new| new.identity()) {
            if let (Some((_, agent)), None) = (&self.agent, &connection) {
                agent.sign_off().await;
            }
            self.agent = connection.map(|connection| {
                let known = live::assigned_rendering(&self.node);
                (connection.clone(), Agent::new(connection, known))
            });
            self.publisher
                .cluster
                .replace(self.agent.as_ref().map(|(_, agent)| agent.reporter()));
        }
    }

    /// Reconciles once. Returns how long to leave it, if nothing happens.
    async fn cycle(&mut self, is_watching: bool) -> Result<Duration, Fault> {
        self.store_news().await?;
        if self.must_repair {
            self.store_secrets_again();
            self.store_news().await?;
        }
        self.node.inherit_settings();
        let watched = self.watched.get_mut();
        if !is_watching {
            watched.renew(&self.node)?;
        }
        let started = Instant::now();
        let may_read = watched.triggers.begin(started);
        let generation = watched.triggers.generation;
        let is_input_settled = |plan: &Plan| {
            let removes = plan
                .changes
                .iter()
                .any(|change| matches!(change.verb, Verb::Remove | Verb::Restore));
            let mut watched = self.watched.borrow_mut();
            // An error in reading the events shows again in `wait`.
            let is_still = watched.collect(&self.node.root).is_ok()
                && watched.triggers.generation == generation;
            !may_read || (is_still && (!removes || watched.triggers.allow_removal(Instant::now())))
        };
        let goal = if may_read { Goal::Source } else { Goal::Repair };
        let request = Request {
            is_input_settled: &is_input_settled,
            repair: self.must_repair,
            ..Request::new(goal, Caller::Daemon)
        };
        let report = live::reconcile(&self.node, &request).await?;
        self.publisher
            .metrics
            .durations
            .observe(started.elapsed().as_secs_f64());
        self.publisher.report(&report);
        self.must_repair = false;
        let outcome = report.outcome;
        // Its plan holds the files' contents.
        drop(report);
        self.node.inherit_settings();
        self.follow_settings().await;
        if self.watched.get_mut().renew(&self.node)? {
            return Ok(Duration::ZERO);
        }
        // Half-written input is not worth reporting on; its end triggers the next cycle.
        if !may_read {
            service::show("Working: waiting for the manifests to be written");
        }
        if !may_read || outcome == Outcome::Superseded {
            return Ok(RECHECK);
        }
        let status = live::status(&self.node).await?;
        self.publisher.status(&status, &self.node.settings);
        self.awaited_starts = status.awaited_starts;
        Ok(match outcome {
            Outcome::Draining => DRAIN_PASS,
            _ => status.recheck_in.unwrap_or(RESYNC).min(RESYNC),
        })
    }

    /// A pause that has just ended had kept the values of Secrets out of the stored assignment.
    fn store_secrets_again(&mut self) {
        let latest = self.agent.as_ref().and_then(|(_, agent)| agent.latest());
        let has_secrets = |latest: &Assignment| matches!(latest, Assignment::Rendering { rendering, .. } if rendering.has_secrets());
        self.news = self.news.take().or(latest.filter(has_secrets));
    }

    async fn store_news(&mut self) -> Result<(), Fault> {
        let Some(news) = self.news.clone() else {
            return Ok(());
        };
        live::assign(&self.node, |stored| {
            stored.unreachable = None;
            match news {
                Assignment::Rendering {
                    rendering,
                    values,
                    limits,
                    ended_soak,
                    is_proven,
                    premise,
                    retry: _,
                } => {
                    stored.is_proven = is_proven;
                    stored.premise = premise;
                    stored.ended_soak = ended_soak;
                    stored.values = values;
                    stored.limits = limits;
                    stored.rendering = Some(*rendering);
                    stored.invalid = None;
                }
                Assignment::Unassigned => *stored = Default::default(),
                Assignment::Invalid { name, faults } => {
                    stored.invalid = Some(InvalidRendering {
                        name,
                        cause: faults.summary(),
                    });
                }
                Assignment::Unreachable(cause) => stored.unreachable = Some(cause),
            }
        })
        .await?;
        if let Some(Assignment::Rendering {
            retry: Some(retry), ..
        }) = &self.news
        {
            self.must_repair |= live::retry(&self.node, retry).await?;
        }
        self.news = None;
        Ok(())
    }

    /// Returns whether the watches are up to date.
    async fn wait(&mut self, at_the_latest: Instant, hangup: &mut Signal) -> io::Result<bool> {
        let Self {
            node,
            watched,
            agent,
            awaited_starts,
            ..
        } = self;
        let unit_start = async {
            let starts = awaited_starts
                .iter()
                .map(|(unit, invocation)| node.systemd.next_start(unit, invocation));
            match FuturesUnordered::from_iter(starts).next().await {
                Some(Ok(())) => {}
                Some(Err(error)) => tracing::warn!("{error}"),
                None => pending().await,
            }
        };
        let assignment = async {
            let Some((_, agent)) = agent else {
                return pending().await;
            };
            agent.next().await
        };
        tokio::select! {
            result = watched.get_mut().until_due(node, at_the_latest) => return result,
            () = unit_start => self.awaited_starts.clear(),
            assignment = assignment => self.news = Some(assignment),
            _ = hangup.recv() => {
                self.node.reload_settings();
                tracing::info!("the settings were read again");
            }
        }
        Ok(false)
    }
}
