//! One look at a unit.

use std::collections::HashMap;

use zbus::{OwnedObjectPath, OwnedVariant};

use crate::plan::UnitFacts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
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
    pub activity: Activity,
    pub oneshot: bool,
    /// Differs at each start.
    pub invocation: String,
    /// When it last became active, in microseconds since boot.
    pub active_since: u64,
    /// How often systemd has started it again by itself.
    pub restarts: u32,
    /// systemd's word for how the last run ended.
    pub result: String,
    pub exit_status: i32,
    pub condition_failed: bool,
    pub has_job: bool,
}

impl Unit {
    /// A property that is absent, as a service's are for other unit types, reads as empty.
    pub(super) fn from_properties(mut all: HashMap<String, OwnedVariant>) -> Self {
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
        let activity = match (
            get!("ActiveState", String).as_str(),
            get!("SubState", String).as_str(),
        ) {
            (_, "auto-restart" | "auto-restart-queued" | "failed-before-auto-restart") => {
                Activity::Dead
            }
            ("active" | "reloading" | "refreshing", _) => Activity::Running,
            ("failed", _) if !has_job => Activity::Failed,
            ("inactive", _) if !has_job => Activity::Stopped,
            _ => Activity::Changing,
        };
        Self {
            facts: UnitFacts {
                load_state: get!("LoadState", String),
                can_reload: get!("CanReload", bool),
                started: get!("InactiveExitTimestampMonotonic", u64),
                needs_reload: get!("NeedDaemonReload", bool),
                drop_ins: get!("DropInPaths", Vec<String>),
            },
            activity,
            oneshot: get!("Type", String) == "oneshot",
            invocation: crate::base::text::hex(&get!("InvocationID", Vec<u8>)),
            active_since: get!("ActiveEnterTimestampMonotonic", u64),
            restarts: get!("NRestarts", u32),
            result: get!("Result", String),
            exit_status: get!("ExecMainStatus", i32),
            condition_failed: get!("ConditionTimestampMonotonic", u64) != 0
                && !get!("ConditionResult", bool),
            has_job,
        }
    }

    /// How it ended, to follow its name in a message.
    pub fn ending(&self) -> String {
        match self.result.as_str() {
            _ if self.condition_failed => {
                "did not start, as one of its conditions does not hold".to_owned()
            }
            "exit-code" => format!("exited with status {}", self.exit_status),
            "signal" | "core-dump" => format!("was killed by signal {}", self.exit_status),
            "start-limit-hit" => "kept failing until it reached its start limit".to_owned(),
            "success" | "" => "stopped".to_owned(),
            other => format!("failed ({other})"),
        }
    }
}
