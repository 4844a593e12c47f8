//! What was done to the node, bounded in number.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{log::LogLine, sign::Sign};
use crate::base::{Digest, HostPath};

/// Entries other than changes have their own allowance, so that they cannot push changes out.
const OTHER_ENTRIES: usize = 30;
/// A path that needed this many repairs within the window has another owner, and is left to it for a while.
const CONTESTED_REPAIRS: usize = 6;
const CONTESTED_WINDOW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RevisionRef {
    pub number: u64,
    pub sha256: Digest,
    /// False for a revision of format 1, which has its contents inside.
    #[serde(default)]
    pub packed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub revision: Option<RevisionRef>,
    pub time: Timestamp,
    pub kind: RecordKind,
    pub config: String,
    pub objects: Vec<String>,
    /// Those objects that the changed paths belong to.
    #[serde(default)]
    pub changed_objects: Vec<String>,
    /// The first [`Record::MOST_PATHS`] of `path_count`.
    pub paths: Vec<HostPath>,
    pub path_count: usize,
    pub actions: Vec<String>,
    /// A policy asked for a Drain or a Reboot.
    #[serde(default)]
    pub disruptive: bool,
    pub result: Ending,
    pub reason: Option<String>,
    /// The service that failed.
    #[serde(default)]
    pub unit: Option<String>,
    /// The signs that the gate left out, each with the reason. They hold up nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_checked: Vec<String>,
    /// The sign that failed, if that may have been by chance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspect: Option<Sign>,
    /// The failed service's last lines, which may hold secrets.
    pub log: Vec<LogLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecordKind {
    Change,
    Rollback,
    Reset,
    /// Takes back files that a unit failed on at a later start.
    Undo,
    Repair,
    Boot,
    /// A pod's protection was overruled in a drain.
    Override,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Applied,
    Unverified,
    RolledBack,
    /// Rolled back, and still not healthy.
    Failed,
    #[serde(other)]
    Other,
}

impl fmt::Display for RecordKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Applied => "applied",
            Self::Unverified => "applied but not verified",
            Self::RolledBack => "rolled back",
            Self::Failed => "failed",
            Self::Other => "ended",
        })
    }
}

impl Record {
    pub const MOST_PATHS: usize = 100;

    pub fn new(kind: RecordKind, config: &str, time: Timestamp) -> Self {
        Self {
            revision: None,
            time,
            kind,
            config: config.to_owned(),
            objects: Vec::new(),
            changed_objects: Vec::new(),
            paths: Vec::new(),
            path_count: 0,
            actions: Vec::new(),
            disruptive: false,
            result: Ending::Applied,
            reason: None,
            unit: None,
            not_checked: Vec::new(),
            suspect: None,
            log: Vec::new(),
        }
    }

    pub fn number(&self) -> Option<u64> {
        self.revision.as_ref().map(|revision| revision.number)
    }

    pub fn was_applied(&self) -> bool {
        matches!(self.result, Ending::Applied | Ending::Unverified)
    }

    pub fn is_change(&self) -> bool {
        use RecordKind::{Change, Reset, Rollback, Undo};
        matches!(self.kind, Change | Rollback | Reset | Undo)
    }

    fn repeats(&self, last: &Self) -> bool {
        let both_failed = !self.was_applied() && !last.was_applied();
        both_failed
            && self.config == last.config
            && self.unit == last.unit
            && self.result == last.result
    }
}

/// Adds `record`, and drops the oldest entries of its sort that are over the limit.
pub fn append(history: &mut Vec<Record>, record: Record, most_changes: usize) {
    let is_change = record.is_change();
    // Retries of one change must not push out the revisions that a person could roll back to.
    history.pop_if(|last| record.repeats(last));
    history.push(record);

    let most = if is_change {
        most_changes.max(1)
    } else {
        OTHER_ENTRIES
    };
    let is_alike = |other: &Record| other.is_change() == is_change;
    let excess = history
        .iter()
        .filter(|other| is_alike(other))
        .count()
        .saturating_sub(most);
    for _ in 0..excess {
        if let Some(oldest) = history.iter().position(is_alike) {
            history.remove(oldest);
        }
    }
    // A change's repairs go with it, as their revisions name its files too.
    if is_change && excess > 0 {
        history.drain(..history.iter().position(Record::is_change).unwrap_or(0));
    }
}

/// When each path was repaired of late.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repairs(BTreeMap<HostPath, Vec<Timestamp>>);

impl Repairs {
    /// A repair that was rolled back makes its paths contested at once.
    pub fn count(&mut self, paths: &[HostPath], result: Ending, now: Timestamp) {
        self.0.retain(|_, times| {
            times.retain(|time| is_recent(*time, now));
            !times.is_empty()
        });
        let weight = match result {
            Ending::Applied | Ending::Unverified => 1,
            _ => CONTESTED_REPAIRS,
        };
        for path in paths {
            self.0
                .entry(path.clone())
                .or_default()
                .extend(vec![now; weight]);
        }
    }

    /// The paths that the daemon does not repair for now, since something else keeps writing them.
    pub fn contested(&self, now: Timestamp) -> BTreeSet<HostPath> {
        let recent =
            |times: &[Timestamp]| times.iter().filter(|time| is_recent(**time, now)).count();
        let contested = self
            .0
            .iter()
            .filter(|(_, times)| recent(times) >= CONTESTED_REPAIRS);
        contested.map(|(path, _)| path.clone()).collect()
    }
}

fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    now.duration_since(time).abs() < CONTESTED_WINDOW
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn repairs_never_push_changes_out() {
        let mut history = Vec::new();
        for n in 0..5 {
            append(
                &mut history,
                Record::new(RecordKind::Change, &n.to_string(), NOW),
                3,
            );
        }
        for _ in 0..100 {
            append(&mut history, Record::new(RecordKind::Repair, "4", NOW), 3);
        }
        let changes: Vec<_> = history
            .iter()
            .filter(|record| record.is_change())
            .map(|r| &r.config)
            .collect();
        assert_eq!(changes, ["2", "3", "4"]);
        assert_eq!(history.len(), 3 + OTHER_ENTRIES);
    }

    #[test]
    fn retries_are_one_entry_however_their_cause_is_worded() {
        let mut history = Vec::new();
        for pod in ["trial-1", "trial-2"] {
            let mut record = Record::new(RecordKind::Change, "bad", NOW);
            record.result = Ending::RolledBack;
            record.reason = Some(format!("{pod} did not start"));
            append(&mut history, record, 3);
        }
        assert_eq!(history.len(), 1);
    }

    #[test]
    fn a_path_is_contested_only_while_its_repairs_are_recent() {
        let mut repairs = Repairs::default();
        let paths = [HostPath::clean("/etc/a")];
        for _ in 0..CONTESTED_REPAIRS {
            assert!(repairs.contested(NOW).is_empty());
            repairs.count(&paths, Ending::Applied, NOW);
        }
        assert_eq!(repairs.contested(NOW), paths.into());
        assert!(repairs.contested(NOW + CONTESTED_WINDOW).is_empty());
    }
}
