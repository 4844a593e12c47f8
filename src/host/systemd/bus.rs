//! The connection to the system bus. Every call has a deadline, and rides out a short outage.

use std::{
    cell::{Cell, RefCell},
    io,
    time::Duration,
};

use mcfgd_core::base::Diagnostic;
use tokio::time::{Instant, sleep, timeout};
use zbus::{Connection, connection::Builder};

use super::proxies::ManagerProxy;
use crate::program::{Command, succeed};

pub const SERVICE: &str = "org.freedesktop.systemd1";
pub const PROPERTIES: &str = "org.freedesktop.DBus.Properties";
pub const RETRY: Duration = Duration::from_millis(100);
/// How long the bus or systemd may be away, as each is while it restarts.
const OUTAGE: Duration = Duration::from_secs(15);
/// The deadline that D-Bus clients usually have.
const CALL_DEADLINE: Duration = Duration::from_secs(25);

/// While the bus fails to start, its socket accepts connections and nobody answers.
const CONNECT_DEADLINE: Duration = Duration::from_secs(2);

pub type Manager = ManagerProxy<'static>;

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

    /// Nobody answered, so the same call may work later.
    pub fn is_outage(&self) -> bool {
        is_outage(&self.cause)
    }
}

impl From<BusError> for Diagnostic {
    fn from(error: BusError) -> Self {
        Diagnostic::error(error.to_string())
            .help("check that systemd and dbus.service run, and that mcfgd is root")
    }
}

/// Connects when first used, and again when the bus has gone.
#[derive(Default)]
pub struct Bus {
    manager: RefCell<Option<Manager>>,
    may_revive: Cell<bool>,
}

impl Bus {
    pub fn allow_revival(&self, is_allowed: bool) {
        self.may_revive.set(is_allowed);
    }

    /// Makes a call, again if need be, so it must be safe to repeat. `doing` completes "cannot …".
    pub async fn call<T>(
        &self,
        doing: &str,
        call: impl AsyncFn(&Manager) -> zbus::Result<T>,
    ) -> Result<T, BusError> {
        self.call_within(CALL_DEADLINE, doing, call).await
    }

    pub async fn call_within<T>(
        &self,
        deadline: Duration,
        doing: &str,
        call: impl AsyncFn(&Manager) -> zbus::Result<T>,
    ) -> Result<T, BusError> {
        let give_up = Instant::now() + OUTAGE;
        loop {
            let attempt = timeout(deadline, async { call(&self.manager().await?).await });
            let cause = match attempt.await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(cause)) => cause,
                Err(_) => {
                    let silence = format!("D-Bus did not answer within {} s", deadline.as_secs());
                    io::Error::new(io::ErrorKind::TimedOut, silence).into()
                }
            };
            if is_outage(&cause) {
                self.manager.replace(None);
            }
            if !is_outage(&cause) || Instant::now() >= give_up {
                return Err(BusError {
                    doing: doing.to_owned(),
                    cause,
                });
            }
            sleep(RETRY).await;
        }
    }

    async fn manager(&self) -> zbus::Result<Manager> {
        if let Some(manager) = self.manager.borrow().clone() {
            return Ok(manager);
        }
        let connection = self.connect().await?;
        let manager = ManagerProxy::new(&connection).await?;
        // Without this, signals come only while some other client has subscribed.
        manager.subscribe().await?;
        self.manager.replace(Some(manager.clone()));
        Ok(manager)
    }

    async fn connect(&self) -> zbus::Result<Connection> {
        let connect = || Builder::system().build();
        if !self.may_revive.get() {
            return connect().await;
        }
        if let Ok(Ok(connection)) = timeout(CONNECT_DEADLINE, connect()).await {
            return Ok(connection);
        }
        revive().await?;
        connect().await
    }
}

/// Starts the bus from the files as they now are. systemctl needs no bus, as it uses systemd's private socket. zbus
/// cannot use that, since it rejects the sender's name in systemd's answers there.
async fn revive() -> zbus::Result<()> {
    let steps: [&[&str]; 3] = [
        &["daemon-reload"],
        &["reset-failed", "dbus*"],
        &["start", "dbus.socket", "dbus.service"],
    ];
    for arguments in steps {
        let done = succeed(Command::new("systemctl").args(arguments), CALL_DEADLINE).await;
        done.map_err(|why| {
            zbus::Error::Failure(format!(
                "the system bus, dbus.service, does not start: {why}"
            ))
        })?;
    }
    Ok(())
}

/// For systemd's own errors; zbus has types for those of the bus.
pub fn error_name(error: &zbus::Error) -> Option<&str> {
    match error {
        zbus::Error::MethodError(name, ..) => Some(name.as_str()),
        _ => None,
    }
}

pub fn is_outage(error: &zbus::Error) -> bool {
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
