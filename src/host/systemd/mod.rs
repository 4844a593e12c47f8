//! systemd and logind over the system bus.

mod bus;
mod job;
mod proxies;
mod unit;

use std::time::Duration;

use futures_util::StreamExt;
use zbus::{MatchRule, MessageStream, OwnedVariant};

pub use self::{
    bus::BusError,
    job::{Job, JobEnd},
    unit::{RunState, Unit},
};
use self::{
    bus::{Bus, Manager, PROPERTIES, SERVICE},
    proxies::LoginProxy,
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

    pub async fn daemon_reload(&self) -> Result<(), BusError> {
        let reload = async |manager: &Manager| manager.reload().await;
        self.bus
            .call_within(RELOAD_DEADLINE, "reload systemd", reload)
            .await
    }

    /// Queues a job, and waits up to `patience` for its end.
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
            if login.preparing_for_shutdown().await? {
                return Ok(());
            }
            let interactive = false;
            login.reboot(interactive).await
        };
        self.bus.call("reboot through logind", reboot).await
    }

    /// Whether the machine is on its way down, when services stop for no fault of theirs.
    pub async fn is_shutting_down(&self) -> Result<bool, BusError> {
        let ask = async |manager: &Manager| {
            let proxy = manager.inner();
            let arguments = (proxy.interface().as_str(), "SystemState");
            let reply = proxy.connection().call_method(
                Some(SERVICE),
                proxy.path(),
                Some(PROPERTIES),
                "Get",
                &arguments,
            );
            if String::try_from(reply.await?.body().deserialize::<OwnedVariant>()?)? == "stopping" {
                return Ok(true);
            }
            // logind delays a shutdown while the kubelet ends its pods. Where logind does not run, nothing does.
            let login = LoginProxy::new(proxy.connection()).await?;
            Ok(login.preparing_for_shutdown().await.unwrap_or(false))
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
