//! One look at a unit.

use std::{collections::HashMap, time::Duration};

use mcfgd_analysis::plan::UnitFacts;
use zbus::{OwnedObjectPath, OwnedVariant};

use super::bus::{Bus, BusError, Manager, PROPERTIES, SERVICE};

/// What systemd allows a unit that names no start timeout.
const USUAL_START: Duration = Duration::from_secs(90);
/// A unit may ask for more, or for no limit at all. A rollback cannot wait for that.
const LONGEST_START: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    Running,
    /// Starting, stopping, or waiting on a job.
    Changing,
    /// It has died, and systemd will start it again.
    Dead,
    /// It has died for good.
    Failed,
    Stopped,
}

#[derive(Clone, Debug)]
pub struct Unit {
    pub facts: UnitFacts,
    pub state: RunState,
    pub oneshot: bool,
    /// It counts as running only once it has told systemd that it is ready.
    pub notifies: bool,
    /// Differs at each start.
    pub invocation: String,
    /// When it last became active, in microseconds since boot.
    pub active_since: u64,
    /// When its state last changed, on the same clock.
    pub state_changed: u64,
    /// How often systemd has started it again by itself.
    pub restarts: u32,
    /// systemd's word for how the last run ended.
    pub result: String,
    pub exit_status: i32,
    pub condition_failed: bool,
    pub has_job: bool,
    /// It is on its way down, or waits for the units that must stop before it.
    pub is_stopping: bool,
    pub is_enabled: bool,
    /// It was made for one task, as by `systemd-run`.
    pub is_transient: bool,
    /// Something starts it when it is needed, so it may stop when it is not.
    pub is_on_demand: bool,
    /// systemd stops it once it has run this long, and does not start it again.
    pub time_limit: Option<Duration>,
    start_timeout: Duration,
}

pub async fn get(bus: &Bus, name: &str) -> Result<Unit, BusError> {
    bus.call(&format!("ask systemd about {name}"), async |manager| {
        look(manager, name).await
    })
    .await
}

pub async fn look(manager: &Manager, name: &str) -> zbus::Result<Unit> {
    // Unlike GetUnit, this also finds a unit that is stopped.
    let path = manager.load_unit(name).await?;
    let connection = manager.inner().connection();
    let reply = connection
        .call_method(Some(SERVICE), &path, Some(PROPERTIES), "GetAll", &"")
        .await?;
    Ok(Unit::from_properties(reply.body().deserialize()?))
}

impl Unit {
    /// A property that is absent, as a service's are for other unit types, reads as empty.
    fn from_properties(mut all: HashMap<String, OwnedVariant>) -> Self {
        fn take<T: TryFrom<OwnedVariant>>(
            all: &mut HashMap<String, OwnedVariant>,
            name: &str,
        ) -> Option<T> {
            T::try_from(all.remove(name)?).ok()
        }
        macro_rules! get {
            ($name:literal, $type:ty) => {
                take::<$type>(&mut all, $name).unwrap_or_default()
            };
        }
        let has_job =
            take::<(u32, OwnedObjectPath)>(&mut all, "Job").is_some_and(|(id, _)| id != 0);
        let kind = get!("Type", String);
        let activity = get!("ActiveState", String);
        let state = match (activity.as_str(), get!("SubState", String).as_str()) {
            (_, "auto-restart" | "auto-restart-queued" | "failed-before-auto-restart") => {
                RunState::Dead
            }
            ("active" | "reloading" | "refreshing", _) => RunState::Running,
            ("failed", _) if !has_job => RunState::Failed,
            ("inactive", _) if !has_job => RunState::Stopped,
            _ => RunState::Changing,
        };
        let restart = get!("Restart", String);
        let outlives_timeout = matches!(restart.as_str(), "always" | "on-failure" | "on-abnormal");
        let time_limit = take::<u64>(&mut all, "RuntimeMaxUSec")
            .filter(|micros| *micros != u64::MAX && !outlives_timeout)
            .map(Duration::from_micros);
        Self {
            time_limit,
            facts: UnitFacts {
                load_state: get!("LoadState", String),
                can_reload: get!("CanReload", bool),
                started: get!("InactiveExitTimestampMonotonic", u64),
                is_running: state == RunState::Running,
                needs_reload: get!("NeedDaemonReload", bool),
                drop_ins: get!("DropInPaths", Vec<String>),
            },
            state,
            oneshot: kind == "oneshot",
            notifies: kind.starts_with("notify"),
            invocation: mcfgd_core::base::text::hex(&get!("InvocationID", Vec<u8>)),
            active_since: get!("ActiveEnterTimestampMonotonic", u64),
            state_changed: get!("StateChangeTimestampMonotonic", u64),
            restarts: get!("NRestarts", u32),
            result: get!("Result", String),
            exit_status: get!("ExecMainStatus", i32),
            condition_failed: get!("ConditionTimestampMonotonic", u64) != 0
                && !get!("ConditionResult", bool),
            has_job,
            is_stopping: activity == "deactivating" || (activity == "active" && has_job),
            is_enabled: get!("UnitFileState", String).starts_with("enabled"),
            is_transient: get!("Transient", bool),
            is_on_demand: kind == "dbus"
                || get!("StopWhenUnneeded", bool)
                || !get!("TriggeredBy", Vec<String>).is_empty()
                || get!("Id", String).contains('@'),
            start_timeout: Duration::from_micros(get!("TimeoutStartUSec", u64)),
        }
    }

    /// How long it may take to start: `usual`, unless it asks for more itself.
    pub fn patience(&self, usual: Duration) -> Duration {
        // A oneshot has no limit unless it names one.
        let is_own = self.start_timeout > USUAL_START
            && !(self.oneshot && self.start_timeout == Duration::from_micros(u64::MAX));
        if is_own {
            self.start_timeout.min(LONGEST_START).max(usual)
        } else {
            usual
        }
    }

    pub fn has_died(&self) -> bool {
        matches!(self.state, RunState::Dead | RunState::Failed)
    }

    /// Whether it was removed or masked.
    pub fn is_gone(&self) -> bool {
        matches!(self.facts.load_state.as_str(), "not-found" | "masked")
    }

    /// Whether it is a oneshot whose last start ran nothing.
    pub fn was_skipped(&self) -> bool {
        self.oneshot && (self.condition_failed || self.result == "exec-condition")
    }

    /// How it ended, to follow its name in a message.
    pub fn ending(&self) -> String {
        match self.result.as_str() {
            _ if self.condition_failed => {
                "did not start, as one of its conditions does not hold".to_owned()
            }
            // The status is the main process's.
            "exit-code" if self.exit_status == 0 => {
                "failed in a command beside its main one, such as an ExecStartPre".to_owned()
            }
            "exit-code" => format!("exited with status {}", self.exit_status),
            "signal" | "core-dump" => format!("was killed by signal {}", self.exit_status),
            "start-limit-hit" => "kept failing until it reached its start limit".to_owned(),
            "success" | "" => "stopped".to_owned(),
            other => format!("failed ({other})"),
        }
    }
}
