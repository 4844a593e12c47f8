//! What was done to the node, bounded in number.

use std::{collections::BTreeSet, fmt};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{RevisionRef, State};
use crate::{base::HostPath, model::Action};

/// Entries other than changes have their own allowance, so that they cannot push changes out.
const OTHER_ENTRIES: usize = 30;
/// A path that needed this many repairs within the window has another owner, and is left to it for a while.
const CONTESTED_REPAIRS: usize = 6;
const CONTESTED_WINDOW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub revision: Option<RevisionRef>,
    pub time: Timestamp,
    pub kind: RecordKind,
    pub config: String,
    pub objects: Vec<String>,
    /// The first [`Record::MOST_PATHS`] of `path_count`.
    pub paths: Vec<HostPath>,
    pub path_count: usize,
    pub actions: Vec<String>,
    pub result: Ending,
    pub reason: Option<String>,
    /// The failed service's last lines, which may hold secrets.
    pub log: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecordKind {
    Change,
    Rollback,
    Reset,
    /// Takes back files that the kubelet failed on at a later start.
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

    pub fn new(kind: RecordKind, config: &str) -> Self {
        Self {
            revision: None,
            time: Timestamp::now(),
            kind,
            config: config.to_owned(),
            objects: Vec::new(),
            paths: Vec::new(),
            path_count: 0,
            actions: Vec::new(),
            result: Ending::Applied,
            reason: None,
            log: Vec::new(),
        }
    }

    pub fn number(&self) -> Option<u64> {
        self.revision.as_ref().map(|revision| revision.number)
    }

    pub fn held(&self) -> bool {
        matches!(self.result, Ending::Applied | Ending::Unverified)
    }

    pub fn drained(&self) -> bool {
        self.actions.contains(&Action::Drain.to_string())
    }

    fn is_change(&self) -> bool {
        matches!(
            self.kind,
            RecordKind::Change | RecordKind::Rollback | RecordKind::Reset | RecordKind::Undo
        )
    }
}

impl State {
    pub fn record(&mut self, record: Record, limit: usize) {
        let is_change = record.is_change();
        // The daemon's retries of one change must not push out what there is to roll back to.
        self.history.pop_if(|last| {
            !last.held()
                && !record.held()
                && (&last.config, &last.reason) == (&record.config, &record.reason)
        });
        self.history.push(record);
        let alike = self
            .history
            .iter()
            .filter(|other| other.is_change() == is_change)
            .count();
        let mut excess = alike.saturating_sub(if is_change {
            limit.max(1)
        } else {
            OTHER_ENTRIES
        });
        let drops_a_change = is_change && excess > 0;
        self.history.retain(|other| {
            let goes = excess > 0 && other.is_change() == is_change;
            excess -= usize::from(goes);
            !goes
        });
        // A change's repairs go with it, as their revisions hold its files too.
        if drops_a_change {
            self.history
                .drain(..self.history.iter().position(Record::is_change).unwrap_or(0));
        }
    }

    /// One that did not hold counts as all that a path is allowed.
    pub fn count_repair<'a>(&mut self, paths: impl Iterator<Item = &'a HostPath>, held: bool) {
        let now = Timestamp::now();
        self.repairs.retain(|_, times| {
            times.retain(|time| is_recent(*time, now));
            !times.is_empty()
        });
        for path in paths {
            self.repairs.entry(path.clone()).or_default().extend(vec![
                now;
                if held {
                    1
                } else {
                    CONTESTED_REPAIRS
                }
            ]);
        }
    }

    /// The paths that the daemon does not repair for now.
    pub fn contested(&self, now: Timestamp) -> BTreeSet<HostPath> {
        let is_contested = |times: &[Timestamp]| {
            times.iter().filter(|time| is_recent(**time, now)).count() >= CONTESTED_REPAIRS
        };
        self.repairs
            .iter()
            .filter(|(_, times)| is_contested(times))
            .map(|(path, _)| path.clone())
            .collect()
    }
}

fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    now.duration_since(time).abs() < CONTESTED_WINDOW
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_never_push_changes_out() {
        let mut state = State::default();
        for n in 0..5 {
            state.record(Record::new(RecordKind::Change, &n.to_string()), 3);
        }
        (0..100).for_each(|_| state.record(Record::new(RecordKind::Repair, "4"), 3));
        let changes: Vec<_> = state
            .history
            .iter()
            .filter(|record| record.is_change())
            .map(|r| &r.config)
            .collect();
        assert_eq!(changes, ["2", "3", "4"]);
        assert_eq!(state.history.len(), 3 + OTHER_ENTRIES);
    }

    #[test]
    fn a_path_is_contested_only_while_its_repairs_are_recent() {
        let (mut state, path) = (State::default(), HostPath::clean("/etc/a"));
        for _ in 0..CONTESTED_REPAIRS {
            assert!(state.contested(Timestamp::now()).is_empty());
            state.count_repair([&path].into_iter(), true);
        }
        assert_eq!(state.contested(Timestamp::now()), [path].into());
        assert!(
            state
                .contested(Timestamp::now() + CONTESTED_WINDOW)
                .is_empty()
        );
    }
}
