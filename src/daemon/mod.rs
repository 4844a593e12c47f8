//! What triggers a reconcile.

mod metrics;
pub mod service;
mod triggers;
mod voice;
mod watched;

use std::{
    cell::RefCell, future::pending, io, net::SocketAddr, path::Path, rc::Rc, time::Duration,
};

use sd_notify::NotifyState;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinHandle,
    time::Instant,
};

use self::{voice::Voice, watched::Watched};
use crate::{
    base::Diagnostic,
    cluster::{Agent, Assignment},
    host::{Holder, facts},
    kubelet,
    plan::{Plan, Verb},
    reconcile::{self, Credentials, Fault, Goal, Node, Outcome, Request},
    settings::Source,
};

/// For what inotify cannot see: a new mount, a network file system, a watch that could not be set.
const RESYNC: Duration = Duration::from_secs(600);
/// While something is in doubt that time may settle.
const RECHECK: Duration = Duration::from_secs(15);
const DRAIN_PASS: Duration = Duration::from_secs(2);

struct Daemon {
    node: Node,
    voice: Rc<Voice>,
    watched: RefCell<Watched>,
    agent: Option<(Credentials, Agent)>,
    /// What the cluster said, until it is stored.
    news: Option<Assignment>,
    listener: Option<(SocketAddr, JoinHandle<()>)>,
    /// The kubelet's invocation whose successor is to be judged.
    awaited_start: Option<String>,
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
    let voice = Rc::new(Voice::new());
    let speaker = voice.clone();
    let mut daemon = Daemon {
        node: Node::open(root, role, Box::new(move |event| speaker.event(event)))?,
        voice,
        watched: Watched::new().map_err(cannot_start)?.into(),
        agent: None,
        news: None,
        listener: None,
        awaited_start: None,
    };
    // Before any work: that may wait for units which wait for this one.
    service::announce();
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        error = daemon.serve(hangup) => return Err(Diagnostic::error(format!("cannot watch files: {error}"))),
    }
    service::notify(NotifyState::Stopping);
    if let Some((_, agent)) = &daemon.agent {
        agent.flush().await;
    }
    Ok(())
}

impl Daemon {
    async fn serve(&mut self, mut hangup: Signal) -> io::Error {
        let mut is_watching = false;
        loop {
            // Otherwise the daemon would undo what that command did under newer settings.
            if std::mem::take(&mut self.watched.get_mut().triggers.command_ended) {
                self.node.reload_settings();
                is_watching = false;
            }
            self.follow_settings();
            let pause = self.cycle(is_watching).await.unwrap_or_else(|fault| {
                self.voice.fault(&fault);
                RECHECK
            });
            is_watching = match self.wait(Instant::now() + pause, &mut hangup).await {
                Ok(is_watching) => is_watching,
                Err(error) => return error,
            };
        }
    }

    /// Starts and stops what the settings turn on and off.
    fn follow_settings(&mut self) {
        let address = self.node.settings.metrics_address;
        self.listener
            .take_if(|(old, _)| Some(*old) != address)
            .inspect(|(_, task)| task.abort());
        if let (None, Some(address)) = (&self.listener, address) {
            self.listener = Some((
                address,
                tokio::spawn(self.voice.metrics.clone().serve(address)),
            ));
        }
        let in_cluster = self.node.settings.source == Source::Cluster && self.node.root.is_live();
        let credentials = in_cluster.then(|| self.node.credentials());
        if self.agent.as_ref().map(|(old, _)| old) != credentials.as_ref() {
            self.agent = credentials.map(|credentials| {
                let Credentials {
                    kubeconfig,
                    name_override,
                } = credentials.clone();
                (
                    credentials,
                    Agent::new(kubeconfig, name_override, facts::hostname()),
                )
            });
            self.voice
                .cluster
                .replace(self.agent.as_ref().map(|(_, agent)| agent.reporter()));
        }
    }

    /// Reconciles once. Returns how long to leave it, if nothing happens.
    async fn cycle(&mut self, is_watching: bool) -> Result<Duration, Fault> {
        self.store_news().await?;
        let watched = self.watched.get_mut();
        if !is_watching {
            watched.renew(&self.node)?;
        }
        let started = Instant::now();
        let (may_read, generation) = (watched.triggers.begin(started), watched.triggers.generation);
        let proceed = |plan: &Plan| {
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
        let report = reconcile::reconcile(
            &self.node,
            &Request {
                goal,
                by: Holder::Daemon,
                repair: false,
                proceed: &proceed,
            },
        )
        .await?;
        self.voice
            .metrics
            .durations
            .observe(started.elapsed().as_secs_f64());
        let outcome = report.outcome;
        drop(report);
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
        let status = reconcile::status(&self.node).await?;
        self.voice.status(&status);
        self.awaited_start = status.awaited_start;
        Ok(match outcome {
            Outcome::Draining => DRAIN_PASS,
            _ if status.is_waiting => RECHECK,
            _ => RESYNC,
        })
    }

    async fn store_news(&mut self) -> Result<(), Fault> {
        let Some(news) = self.news.clone() else {
            return Ok(());
        };
        reconcile::assign(&self.node, |stored| {
            stored.unreachable = None;
            match news {
                Assignment::Rendering(rendering) => {
                    (stored.rendering, stored.invalid) = (Some(*rendering), None)
                }
                Assignment::Unassigned => (stored.rendering, stored.invalid) = (None, None),
                Assignment::Invalid { name, faults } => {
                    stored.invalid = Some((name, faults.summary()))
                }
                Assignment::Unreachable(cause) => stored.unreachable = Some(cause),
            }
        })
        .await?;
        self.news = None;
        Ok(())
    }

    /// Returns whether the watches are up to date.
    async fn wait(&mut self, at_the_latest: Instant, hangup: &mut Signal) -> io::Result<bool> {
        let Self {
            node,
            watched,
            agent,
            awaited_start,
            ..
        } = self;
        let kubelet_start = async {
            let Some(invocation) = awaited_start else {
                return pending().await;
            };
            if let Err(error) = node.systemd.next_start(kubelet::UNIT, invocation).await {
                tracing::warn!("{error}");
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
            () = kubelet_start => self.awaited_start = None,
            assignment = assignment => self.news = Some(assignment),
            _ = hangup.recv() => {
                self.node.reload_settings();
                tracing::info!("the settings were read again");
            }
        }
        Ok(false)
    }
}
