//! systemd and logind over the system bus.

mod bus;
mod job;
mod proxies;
mod unit;

use std::{collections::BTreeSet, time::Duration};

use futures_util::StreamExt;
use zbus::{MatchRule, MessageStream, OwnedVariant, Variant};

pub use self::{
    bus::BusError,
    job::{Job, JobEnd},
    unit::{RunState, Unit},
};
use self::{
    bus::{Bus, Manager, PROPERTIES, SERVICE},
    proxies::{Inhibitor, LoginProxy},
};

/// A daemon-reload on a loaded node is the slowest call.
const RELOAD_DEADLINE: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Systemd {
    bus: Bus,
}

impl Systemd {
    pub async fn unit(&self, name: &str) -> Result<Unit, BusError> {
        unit::get(&self.bus, name).await
    }

    /// The names of the services and sockets that are active.
    pub async fn active_units(&self) -> Result<BTreeSet<String>, BusError> {
        let list = async |manager: &Manager| {
            manager
                .list_units_by_patterns(&["active", "reloading"], &["*.service", "*.socket"])
                .await
        };
        let units = self.bus.call("list the active units", list).await?;
        Ok(units.into_iter().map(|unit| unit.name).collect())
    }

    /// Whether a call starts the bus again when that is away.
    pub fn allow_revival(&self, is_allowed: bool) {
        self.bus.allow_revival(is_allowed);
    }

    /// Runs `command` as a service of its own, which outlives this process.
    pub async fn spawn(&self, name: &str, command: &[String]) -> Result<(), BusError> {
        let start = async |manager: &Manager| {
            let program = command.first().cloned().unwrap_or_default();
            let ignores_failure = false;
            let properties = [
                (
                    "ExecStart",
                    Variant::from(vec![(program, command.to_vec(), ignores_failure)]),
                ),
                ("CollectMode", Variant::from("inactive-or-failed")),
            ];
            manager
                .start_transient_unit(name, "fail", &properties, &[])
                .await
                .map(drop)
        };
        self.bus.call(&format!("start {name}"), start).await
    }

    /// The service that a process belongs to, if any does.
    pub async fn service_of(&self, pid: u32) -> Result<Option<String>, BusError> {
        let ask = async |manager: &Manager| {
            let path = manager.get_unit_by_pid(pid).await?;
            let connection = manager.inner().connection();
            let unit = zbus::Proxy::new(connection, SERVICE, path, "org.freedesktop.systemd1.Unit")
                .await?;
            String::try_from(property(&unit, "Id").await?)
        };
        match self
            .bus
            .call(&format!("ask systemd about the process {pid}"), ask)
            .await
        {
            Ok(name) => Ok(name.ends_with(".service").then_some(name)),
            Err(error) if error.is_outage() => Err(error),
            Err(_) => Ok(None),
        }
    }

    pub async fn daemon_reload(&self) -> Result<(), BusError> {
        let reload = async |manager: &Manager| manager.reload().await;
        self.bus
            .call_within(RELOAD_DEADLINE, "reload systemd", reload)
            .await
    }

    /// Makes the links that the unit's `[Install]` section asks for, in /etc.
    pub async fn enable(&self, name: &str) -> Result<(), BusError> {
        let (runtime, force) = (false, true);
        let enable = async |manager: &Manager| {
            let changes = manager.enable_unit_files(&[name], runtime, force).await;
            changes.map(drop)
        };
        self.bus.call(&format!("enable {name}"), enable).await
    }

    pub async fn disable(&self, name: &str) -> Result<(), BusError> {
        let runtime = false;
        let disable = async |manager: &Manager| {
            let changes = manager.disable_unit_files(&[name], runtime).await;
            changes.map(drop)
        };
        self.bus.call(&format!("disable {name}"), disable).await
    }

    /// Queues a job, and waits for its end. `patience` is for starting, unless the unit asks for more.
    pub async fn run(&self, job: Job, name: &str, patience: Duration) -> Result<JobEnd, BusError> {
        job::run(&self.bus, job, name, patience).await
    }

    /// Waits for the end of a restart that is under way.
    pub async fn follow_restart(&self, name: &str, patience: Duration) -> Result<JobEnd, BusError> {
        job::follow(&self.bus, name, patience).await
    }

    /// Through logind, so that the kubelet's graceful shutdown runs.
    pub async fn reboot(&self) -> Result<(), BusError> {
        let reboot = async |manager: &Manager| {
            let login = LoginProxy::new(manager.inner().connection()).await?;
            if is_preparing_for_shutdown(&login).await? {
                return Ok(());
            }
            let interactive = false;
            login.reboot(interactive).await
        };
        self.bus.call("reboot through logind", reboot).await
    }

    /// Says what a reboot must wait for, if a program blocks it. Before systemd 257, logind would let root through.
    pub async fn inhibitor(&self) -> Result<Option<String>, BusError> {
        let list = async |manager: &Manager| {
            let login = LoginProxy::new(manager.inner().connection()).await?;
            login.list_inhibitors().await
        };
        let inhibitors = self.bus.call("ask logind for inhibitors", list).await?;
        let blocker = inhibitors.into_iter().find(|inhibitor| {
            inhibitor.mode == "block" && inhibitor.what.split(':').any(|what| what == "shutdown")
        });
        Ok(blocker.map(|Inhibitor { who, why, .. }| {
            let (who, why) = (who.escape_debug(), why.escape_debug());
            format!("the reboot waits for the inhibitor lock of {who} ({why})")
        }))
    }

    /// Whether the machine is on its way down, when services stop for no fault of theirs.
    pub async fn is_shutting_down(&self) -> Result<bool, BusError> {
        let ask = async |manager: &Manager| {
            let proxy = manager.inner();
            if String::try_from(property(proxy, "SystemState").await?)? == "stopping" {
                return Ok(true);
            }
            // logind delays a shutdown while the kubelet ends its pods. Where logind does not run, nothing does.
            let login = LoginProxy::new(proxy.connection()).await?;
            Ok(is_preparing_for_shutdown(&login).await.unwrap_or(false))
        };
        self.bus.call("ask systemd for its state", ask).await
    }

    /// Ends once `name` has been started as another invocation than `invocation`.
    pub async fn next_start(&self, name: &str, invocation: &str) -> Result<(), BusError> {
        let listen = async |manager: &Manager| {
            let path = manager.load_unit(name).await?;
            let rule = MatchRule::builder()
                .msg_type(zbus::message::Type::Signal)
                .interface(PROPERTIES)
                .path(path);
            MessageStream::for_match_rule(rule.build()?, manager.inner().connection(), None).await
        };
        loop {
            let mut changes = self.bus.call(&format!("watch {name}"), &listen).await?;
            loop {
                let unit = self.unit(name).await?;
                if unit.invocation != invocation && unit.state != RunState::Stopped {
                    return Ok(());
                }
                if !matches!(changes.next().await, Some(Ok(_))) {
                    break;
                }
            }
        }
    }
}

async fn is_preparing_for_shutdown(login: &LoginProxy<'_>) -> zbus::Result<bool> {
    let value = property(login.inner(), "PreparingForShutdown").await?;
    bool::try_from(value)
}

/// Asks for this property alone. A proxy's own getter asks for all of them, and logind then looks for the boot loader's
/// entries in /boot. Debian's SELinux policy denies it that, which fails the whole call.
async fn property(proxy: &zbus::Proxy<'_>, name: &str) -> zbus::Result<OwnedVariant> {
    let arguments = (proxy.interface().as_str(), name);
    let reply = proxy.connection().call_method(
        Some(proxy.destination().as_str()),
        proxy.path(),
        Some(PROPERTIES),
        "Get",
        &arguments,
    );
    reply.await?.body().deserialize()
}
