//! The change under way. Whoever takes the lock next carries on from here.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    baseline::Baseline,
    drain::{Drain, Hold},
    history::Record,
    time::Moment,
};
use crate::{
    base::HostPath,
    model::{Action, Entry},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// Becomes the history's entry.
    pub record: Record,
    /// What the policies ask for after the files are written.
    pub actions: Vec<Action>,
    /// The kubelet's state files that are removed while it is stopped.
    pub resets: Vec<HostPath>,
    /// Static pods' manifests. If the platform rewrites one meanwhile, its version stays, as the next original.
    pub regenerated: Vec<HostPath>,
    /// The paths that this change repairs.
    pub repaired: Vec<HostPath>,
    pub baseline: Baseline,
    pub asked_by: AskedBy,
    /// The state folder holds a permit for this change, without which it is never committed.
    pub needs_permit: bool,

    pub direction: Direction,
    pub phase: Phase,
    /// The actions that are left in this direction. In the phase `Act`, the first may have begun.
    pub todo: Vec<Action>,
    /// A unit that started after this moment has seen the files, and the actions so far.
    pub mark: Moment,
    /// The machine has booted since the change took its present direction.
    pub rebooted: bool,
    /// The live sysctls have been read back, or restored, since the last action.
    #[serde(default)]
    pub kernel_settled: bool,
    /// Since when D-Bus or the API server has been away, in microseconds since boot.
    #[serde(skip)]
    pub outage_since: Option<u64>,
    pub unverified: Vec<Unverified>,
    /// What the reboot was last seen to wait for.
    pub inhibitor: Option<String>,

    pub on_commit: OnCommit,
    pub afterwards: Afterwards,
}

impl Journal {
    /// A change of which nothing is done yet.
    pub fn new(record: Record, actions: Vec<Action>, baseline: Baseline, now: Moment) -> Self {
        Self {
            record,
            todo: actions.clone(),
            actions,
            resets: Vec::new(),
            regenerated: Vec::new(),
            repaired: Vec::new(),
            baseline,
            asked_by: AskedBy::Other,
            needs_permit: false,
            direction: Direction::Forward,
            phase: Phase::Write,
            mark: now,
            rebooted: false,
            kernel_settled: false,
            outage_since: None,
            unverified: Vec::new(),
            inhibitor: None,
            on_commit: OnCommit::default(),
            afterwards: Afterwards::Idle,
        }
    }

    pub fn rollback(&self) -> Option<&Rollback> {
        match &self.direction {
            Direction::Forward => None,
            Direction::Back(rollback) => Some(rollback),
        }
    }

    pub fn reboots(&self) -> bool {
        self.actions.contains(&Action::Reboot)
    }

    pub fn is_rollback(&self) -> bool {
        self.rollback().is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AskedBy {
    /// The manifest folder as it stands. After a rollback it still asks for the same.
    Folder,
    /// The cluster, which may withdraw the change at any time.
    Cluster,
    /// A command or a repair. After a rollback nothing asks for it any more.
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    Forward,
    /// The phases run again, towards the old files. A change never turns forward again.
    Back(Rollback),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Write,
    Act,
    Reboot,
    Verify,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollback {
    pub failure: Failure,
    pub reach: Reach,
    /// When the failure was seen, until the failed unit's log has been fetched.
    pub log_until: Option<Timestamp>,
    /// The first thing that failed on the way back.
    pub second_failure: Option<Failure>,
}

/// How far a change had got when it was rolled back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    /// No service has seen the new files.
    Files,
    Services,
    Reboot,
}

/// Why a change is rolled back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub cause: String,
    /// The unit whose log explains it.
    pub unit: Option<String>,
    pub blame: Blame,
}

impl Failure {
    pub fn of_change(cause: impl Into<String>, unit: Option<&str>) -> Self {
        Self {
            cause: cause.into(),
            unit: unit.map(str::to_owned),
            blame: Blame::Change,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Blame {
    Change,
    /// The disk, D-Bus or the API server failed. The change may be good.
    Host,
    /// Nothing failed: the cluster no longer asks for the change.
    Withdrawal,
}

/// What the state takes on if the change is committed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OnCommit {
    pub hold: Option<Hold>,
    pub deferred: Option<Deferred>,
    pub rolled_back: Option<RolledBack>,
    pub from_cluster: bool,
}

/// What the node does once the journal is closed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Afterwards {
    Idle,
    /// A repair came in the middle of another change's drain.
    Drain(Box<Drain>),
    Uncordon,
}

/// A rendering that was rolled back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolledBack {
    pub config: String,
    pub cause: String,
    pub blame: Blame,
    /// How often in a row it was rolled back.
    pub attempts: u32,
    /// When the daemon tries it again. `None` leaves that to a person.
    pub retry_at: Option<Moment>,
}

/// Something that the health gate could not confirm, though it is no ground for a rollback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unverified {
    pub note: String,
    pub subject: Subject,
}

impl Unverified {
    pub fn new(subject: Subject, note: impl Into<String>) -> Self {
        Self {
            note: note.into(),
            subject,
        }
    }
}

/// What must be seen to work before the node counts as verified again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    /// A unit that was stopped or failing.
    Unit(String),
    /// A oneshot that systemd skipped, since one of its conditions does not hold.
    SkippedUnit(String),
    /// The Node, which could not be asked for.
    Node,
    TrialPod,
    HealthCheck(String),
    /// The health gate, which failed when it ran again at the end of a soak.
    Soak,
    /// Nothing that can be looked at again. The next change replaces it.
    Change,
}

impl Subject {
    pub fn unit(&self) -> Option<&str> {
        match self {
            Self::Unit(unit) | Self::SkippedUnit(unit) => Some(unit),
            _ => None,
        }
    }
}

/// Kubelet files that were written with no restart. Their health gate runs at the kubelet's next start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deferred {
    /// The entries that the kubelet last ran with, by declared path.
    pub undo: BTreeMap<HostPath, Option<Entry>>,
    /// The kubelet's invocation during which they were written.
    pub invocation: String,
    /// The boot in which they were written.
    pub boot: String,
    pub baseline: Baseline,
}
