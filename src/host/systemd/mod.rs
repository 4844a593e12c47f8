//! systemd and logind over the system bus.

mod proxies;
mod unit;

use std::{cell::RefCell, collections::HashMap, time::Duration};

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};
use zbus::{Connection, MatchRule, MessageStream, OwnedVariant};

use self::proxies::{LoginProxy, ManagerProxy};
pub use self::unit::{Activity, Unit};
use crate::base::Diagnostic;

const SERVICE: &str = "org.freedesktop.systemd1";
const PROPERTIES: &str = "org.freedesktop.DBus.Properties";
/// How long the bus or systemd may be away, as each is while it restarts.
const OUTAGE: Duration = Duration::from_secs(15);
/// A daemon-reload on a loaded node is the slowest call.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);
const RETRY: Duration = Duration::from_millis(100);
/// How often a job is looked up, in case its signal was lost.
const JOB_CHECK: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("cannot {doing}: {cause}")]
pub struct BusError {
    doing: String,
    cause: zbus::Error,
}

impl BusError {
    /// systemd answered, and will not do it.
    pub fn is_refusal(&self) -> bool {
        error_name(&self.cause).is_some_and(|name| name.starts_with(SERVICE))
    }
}

impl From<BusError> for Diagnostic {
    fn from(error: BusError) -> Self {
        Diagnostic::error(error.to_string())
            .help("check that systemd and dbus.service run, and that mcfgd is root")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Restart,
    Reload,
    Stop,
}

#[derive(Debug, PartialEq, Eq)]
pub enum JobEnd {
    Done,
    /// With systemd's word for the result.
    Failed(String),
    TimedOut,
}

/// Connects when first used, and again when the bus has gone.
#[derive(Default)]
pub struct Systemd {
    manager: RefCell<Option<ManagerProxy<'static>>>,
}

impl Systemd {
    async fn manager(&self) -> zbus::Result<ManagerProxy<'static>> {
        if let Some(manager) = self.manager.borrow().clone() {
            return Ok(manager);
        }
        let connection = zbus::connection::Builder::system()
            .method_timeout(CALL_TIMEOUT)
            .build()
            .await?;
        let manager = ManagerProxy::new(&connection).await?;
        // Without this, signals come only while some other client has subscribed.
        manager.subscribe().await?;
        self.manager.replace(Some(manager.clone()));
        Ok(manager)
    }

    /// Makes a call that is safe to repeat, riding out a restart of the bus or of systemd.
    async fn call<T>(
        &self,
        doing: impl Fn() -> String,
        call: impl AsyncFn(&ManagerProxy<'static>) -> zbus::Result<T>,
    ) -> Result<T, BusError> {
        let deadline = Instant::now() + OUTAGE;
        loop {
            let result = match self.manager().await {
                Ok(manager) => call(&manager).await,
                Err(cause) => Err(cause),
            };
            match result {
                Err(cause) if is_outage(&cause) && Instant::now() < deadline => {
                    self.manager.replace(None);
                    sleep(RETRY).await;
                }
                other => {
                    return other.map_err(|cause| BusError {
                        doing: doing(),
                        cause,
                    });
                }
            }
        }
    }

    pub async fn unit(&self, name: &str) -> Result<Unit, BusError> {
        let look = async |manager: &ManagerProxy<'static>| {
            // Unlike GetUnit, this also finds a unit that is stopped.
            let path = manager.load_unit(name).await?;
            let bus = manager.inner().connection();
            let reply = bus
                .call_method(Some(SERVICE), &path, Some(PROPERTIES), "GetAll", &"")
                .await?;
            reply.body().deserialize::<HashMap<String, OwnedVariant>>()
        };
        self.call(|| format!("ask systemd about {name}"), look)
            .await
            .map(Unit::from_properties)
    }

    pub async fn daemon_reload(&self) -> Result<(), BusError> {
        self.call(
            || "reload systemd".to_owned(),
            async |manager| manager.reload().await,
        )
        .await
    }

    /// Queues a job and waits up to `patience` for its result.
    pub async fn run(&self, job: Job, name: &str, patience: Duration) -> Result<JobEnd, BusError> {
        let queue = async |manager: &ManagerProxy<'static>| {
            // Opened first, as the job may end before the call returns.
            let removals = manager.receive_job_removed().await?;
            let path = match job {
                Job::Restart => {
                    // A unit at its start limit would refuse, even with good files.
                    match manager.reset_failed_unit(name).await {
                        Err(error)
                            if error_name(&error)
                                != Some("org.freedesktop.systemd1.NoSuchUnit") =>
                        {
                            Err(error)
                        }
                        _ => manager.restart_unit(name, "replace").await,
                    }
                }
                Job::Reload => manager.reload_unit(name, "replace").await,
                Job::Stop => manager.stop_unit(name, "replace").await,
            };
            Ok((removals, path?))
        };
        let doing = || format!("{} {name}", format!("{job:?}").to_lowercase());
        let (removals, path) = self.call(doing, queue).await?;
        let mut results = removals.filter_map(|signal| {
            std::future::ready(
                signal
                    .args()
                    .ok()
                    .filter(|args| args.job == path)
                    .map(|args| args.result),
            )
        });
        let deadline = Instant::now() + patience;
        let mut gone = None;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let wait = if gone.is_some() {
                RETRY
            } else {
                left.min(JOB_CHECK)
            };
            match timeout(wait, results.next()).await {
                Ok(Some(result)) if result == "done" => return Ok(JobEnd::Done),
                Ok(Some(result)) => return Ok(JobEnd::Failed(result)),
                Ok(None) => sleep(RETRY).await,
                Err(_elapsed) => {}
            }
            // The job is gone and no signal followed: the bus restarted. Only the unit's state is left to judge by.
            match gone {
                Some(Unit {
                    activity: Activity::Dead | Activity::Failed,
                    result,
                    ..
                }) if job != Job::Stop => {
                    return Ok(JobEnd::Failed(result));
                }
                Some(_) => return Ok(JobEnd::Done),
                None => gone = Some(self.unit(name).await?).filter(|unit| !unit.has_job),
            }
            if gone.is_none() && Instant::now() >= deadline {
                return Ok(JobEnd::TimedOut);
            }
        }
    }

    /// Through logind, so that the kubelet's graceful shutdown runs.
    pub async fn reboot(&self) -> Result<(), BusError> {
        let reboot = async |manager: &ManagerProxy<'static>| {
            let login = LoginProxy::new(manager.inner().connection()).await?;
            if login.preparing_for_shutdown().await? {
                Ok(())
            } else {
                login.reboot(false).await
            }
        };
        self.call(|| "reboot through logind".to_owned(), reboot)
            .await
    }

    /// Whether the machine is on its way down, when services stop for no fault of theirs.
    pub async fn is_stopping(&self) -> Result<bool, BusError> {
        let ask = async |manager: &ManagerProxy<'static>| {
            let (bus, arguments) = (
                manager.inner().connection(),
                (manager.inner().interface().as_str(), "SystemState"),
            );
            let reply = bus.call_method(
                Some(SERVICE),
                manager.inner().path(),
                Some(PROPERTIES),
                "Get",
                &arguments,
            );
            Ok(String::try_from(reply.await?.body().deserialize::<OwnedVariant>()?)? == "stopping")
        };
        // logind holds a shutdown back while the kubelet ends its pods. Where it does not run, nothing is held back.
        let is_prepared = async || {
            LoginProxy::new(self.manager().await?.inner().connection())
                .await?
                .preparing_for_shutdown()
                .await
        };
        Ok(self
            .call(|| "ask systemd for its state".to_owned(), ask)
            .await?
            || is_prepared().await.unwrap_or(false))
    }

    /// Ends once `name` has been started as another invocation than `invocation`.
    pub async fn next_start(&self, name: &str, invocation: &str) -> Result<(), BusError> {
        let listen = async |manager: &ManagerProxy<'static>| {
            let path = manager.load_unit(name).await?;
            let rule = MatchRule::builder()
                .msg_type(zbus::message::Type::Signal)
                .interface(PROPERTIES)
                .path(path);
            let bus: &Connection = manager.inner().connection();
            MessageStream::for_match_rule(rule.build()?, bus, None).await
        };
        loop {
            let mut changes = self.call(|| format!("watch {name}"), &listen).await?;
            loop {
                let unit = self.unit(name).await?;
                if unit.invocation != invocation && unit.activity != Activity::Stopped {
                    return Ok(());
                }
                if !matches!(changes.next().await, Some(Ok(_))) {
                    break;
                }
            }
        }
    }
}

/// For systemd's own errors; zbus has types for those of the bus.
fn error_name(error: &zbus::Error) -> Option<&str> {
    match error {
        zbus::Error::MethodError(name, ..) => Some(name.as_str()),
        _ => None,
    }
}

fn is_outage(error: &zbus::Error) -> bool {
    use zbus::fdo::Error::{Disconnected, NameHasNoOwner, NoReply, ServiceUnknown};
    match error {
        zbus::Error::FDO(error) => {
            matches!(
                **error,
                NoReply(_) | Disconnected(_) | ServiceUnknown(_) | NameHasNoOwner(_)
            )
        }
        zbus::Error::InputOutput(_) | zbus::Error::Connection(..) | zbus::Error::Handshake(_) => {
            true
        }
        _ => false,
    }
}
