//! The change under way. Whoever takes the lock next carries on from here.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    awaited::Awaited,
    baseline::Baseline,
    drain::{Drain, Hold},
    history::{Record, RecordKind},
    sign::{Doubt, Sign},
    time::Moment,
};
use crate::{base::HostPath, model::Action};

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
    #[serde(default)]
    pub began: Moment,
    /// When the files of the present direction were last written.
    #[serde(default)]
    pub written: Moment,
    /// The machine has booted since the change took its present direction.
    pub rebooted: bool,
    /// The live sysctls have been read back, or restored, since the last action.
    #[serde(default)]
    pub kernel_settled: bool,
    /// Since when D-Bus or the API server has been away, in microseconds since boot.
    #[serde(skip)]
    pub outage_since: Option<u64>,
    /// The units that were active have been started again, on the way back.
    #[serde(skip)]
    pub revived: bool,
    /// A crash or an outage came in between, so nothing is known of how soon anything happened.
    #[serde(skip)]
    pub was_interrupted: bool,
    /// The signs that the gate saw hold.
    #[serde(skip)]
    pub held: BTreeSet<Sign>,
    pub doubts: Vec<Doubt>,
    /// What failed on the way back, where there is nothing left to undo.
    pub broken: Vec<Failure>,
    /// The sign for which the last attempt at this change was rolled back, perhaps by chance.
    pub suspect: Option<Sign>,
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
            began: now.clone(),
            written: now.clone(),
            mark: now,
            rebooted: false,
            kernel_settled: false,
            outage_since: None,
            revived: false,
            was_interrupted: false,
            held: BTreeSet::new(),
            doubts: Vec::new(),
            broken: Vec::new(),
            suspect: None,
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

    /// Whether a Restart of `unit` only stops it, in the present direction.
    pub fn turns_off(&self, unit: &str) -> bool {
        let switch = self.baseline.switched.get(unit);
        switch.is_some_and(|switch| !switch.is_on(self.is_rollback()))
    }

    /// On the way back: whether `unit`, last started at `started`, runs with the files that have been taken away.
    pub fn has_left_stale(&self, unit: &str, started: &Moment) -> bool {
        let is_after =
            |moment: &Moment| moment.boot != started.boot || started.micros > moment.micros;
        let is_acted_on = self.reboots()
            || self
                .actions
                .iter()
                .any(|action| action.unit() == Some(unit));
        let mut awaited = self.on_commit.awaited.iter();
        let reads_them = (is_acted_on && self.baseline.units.contains_key(unit))
            || awaited.any(|it| it.readers.contains_key(unit));
        self.is_rollback() && reads_them && is_after(&self.began) && !is_after(&self.written)
    }

    /// Whether it leads to files that have worked before, so that no failure turns it round.
    pub fn goes_back(&self) -> bool {
        self.is_rollback() || self.record.kind == RecordKind::Undo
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
    /// `None` if it was no sign that failed.
    pub sign: Option<Sign>,
}

impl Failure {
    pub fn of(sign: Sign, cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            unit: sign.unit().map(str::to_owned),
            blame: Blame::Change,
            sign: Some(sign),
        }
    }

    pub fn without_sign(blame: Blame, cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            unit: None,
            blame,
            sign: None,
        }
    }

    pub fn explained_by(self, unit: Option<&str>) -> Self {
        Self {
            unit: unit.map(str::to_owned),
            ..self
        }
    }

    /// For what also happens by chance.
    pub fn if_it_recurs(self) -> Self {
        Self {
            blame: Blame::Chance,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Blame {
    Change,
    /// It may have happened by chance. A second attempt will tell.
    Chance,
    /// Undoing the change did not help.
    Elsewhere,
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
    pub awaited: Option<Awaited>,
    /// For an undo, the rendering that it takes back and why.
    pub undone: Option<(String, Failure)>,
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
    /// The sign that failed.
    pub sign: Option<Sign>,
    /// How often in a row it was rolled back.
    pub attempts: u32,
    /// When the daemon tries it again. `None` leaves that to a person.
    pub retry_at: Option<Moment>,
}
