//! Reads a `state.json` of format 1. The next write stores it in the current format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mcfgd_core::{
    base::HostPath,
    model::Action,
    stored::{
        self, Activity, Afterwards, AskedBy, Baseline, Blame, Deferred, Direction, Drain, Hold,
        Moment, OnCommit, Reach, Record, RecordKind, Repairs, RevisionRef, Rollback, RolledBack,
        Shape, Subject, Unhealthy,
    },
};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    current: Option<RevisionRef>,
    last_revision: u64,
    history: Vec<Record>,
    rollbacks: u64,
    journal: Option<Journal>,
    drain: Option<Box<Drain>>,
    cordoned: bool,
    paused: bool,
    hold: Option<Hold>,
    failure: Option<Failure>,
    stuck: Option<Unhealthy>,
    unverified: Vec<Unverified>,
    ungated: Option<Deferred>,
    #[serde(default)]
    repairs: Repairs,
    #[serde(default)]
    drifted: BTreeMap<HostPath, Shape>,
    master: bool,
    from_cluster: bool,
    boot: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Journal {
    record: Record,
    actions: Vec<Action>,
    resets: Vec<HostPath>,
    regenerated: Vec<HostPath>,
    baseline: Baseline,
    phase: Phase,
    back: Option<Setback>,
    stuck: Option<Setback>,
    mark: Moment,
    rebooted: bool,
    unverified: Vec<Unverified>,
    from_source: bool,
    hold: Option<Hold>,
    ungated: Option<Deferred>,
    failure: Option<Failure>,
    from_cluster: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Phase {
    Write,
    /// The index of the action that may have begun.
    Act(usize),
    Reboot,
    Verify,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Setback {
    cause: String,
    unit: Option<String>,
    not_the_change: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    config: String,
    cause: String,
    retry_after: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Unverified {
    note: String,
    unit: Option<String>,
}

impl From<State> for stored::State {
    fn from(old: State) -> Self {
        // This release carries the change on, and may leave marks for it.
        let reboot_marks = match &old.journal {
            Some(journal) if journal.actions.contains(&Action::Reboot) => {
                stored::RebootMarks::Known
            }
            _ => stored::RebootMarks::Absent,
        };
        let afterwards = match old.drain {
            Some(drain) => Afterwards::Drain(drain),
            None if old.cordoned => Afterwards::Uncordon,
            None => Afterwards::Idle,
        };
        Self {
            activity: match old.journal {
                Some(journal) => Activity::Applying(Box::new(convert_journal(journal, afterwards))),
                None => afterwards.into(),
            },
            current: old.current,
            last_revision: old.last_revision,
            history: old.history.into_iter().map(convert_record).collect(),
            rollbacks: old.rollbacks,
            paused: old.paused,
            hold: old.hold,
            rolled_back: old.failure.map(Into::into),
            unhealthy: old.stuck,
            unverified: old.unverified.into_iter().map(Into::into).collect(),
            unverified_in: old.boot.clone(),
            deferred: old.ungated,
            repairs: old.repairs,
            drifted: old.drifted,
            master: old.master,
            from_cluster: old.from_cluster,
            boot: old.boot,
            reboot_marks,
            node_checked_in: None,
            last_gate: None,
            judged_soak: None,
        }
    }
}

fn convert_record(record: Record) -> Record {
    Record {
        disruptive: record.actions.contains(&Action::Drain.to_string()),
        ..record
    }
}

fn convert_journal(old: Journal, afterwards: Afterwards) -> stored::Journal {
    let (phase, todo) = match old.phase {
        Phase::Write => (stored::Phase::Write, old.actions.clone()),
        Phase::Act(index) => (
            stored::Phase::Act,
            old.actions.iter().skip(index).cloned().collect(),
        ),
        Phase::Reboot => (stored::Phase::Reboot, vec![Action::Reboot]),
        Phase::Verify => (stored::Phase::Verify, Vec::new()),
    };
    // On the way back, format 1 keeps only the actions that had begun.
    let reach = if old.actions.contains(&Action::Reboot) {
        Reach::Reboot
    } else if old.baseline.has_gate() {
        Reach::Services
    } else {
        Reach::Files
    };
    let direction = match old.back {
        None => Direction::Forward,
        Some(setback) => Direction::Back(Rollback {
            failure: setback.into(),
            reach,
            log_until: None,
            second_failure: old.stuck.map(Into::into),
        }),
    };
    stored::Journal {
        repaired: match old.record.kind {
            RecordKind::Repair => old.record.paths.clone(),
            _ => Vec::new(),
        },
        record: convert_record(old.record),
        actions: old.actions,
        resets: old.resets,
        regenerated: old.regenerated,
        baseline: old.baseline,
        asked_by: match (old.from_source, old.from_cluster) {
            (false, _) => AskedBy::Other,
            (true, false) => AskedBy::Folder,
            (true, true) => AskedBy::Cluster,
        },
        needs_permit: false,
        direction,
        phase,
        todo,
        mark: old.mark,
        rebooted: old.rebooted,
        inhibitor: None,
        kernel_settled: false,
        outage_since: None,
        unverified: old.unverified.into_iter().map(Into::into).collect(),
        on_commit: OnCommit {
            hold: old.hold,
            deferred: old.ungated,
            rolled_back: old.failure.map(Into::into),
            from_cluster: old.from_cluster,
        },
        afterwards,
    }
}

impl From<Setback> for stored::Failure {
    fn from(old: Setback) -> Self {
        let blame = if old.not_the_change {
            Blame::Host
        } else {
            Blame::Change
        };
        Self {
            cause: old.cause,
            unit: old.unit,
            blame,
        }
    }
}

impl From<Failure> for RolledBack {
    fn from(old: Failure) -> Self {
        let retries = old.retry_after.is_some();
        Self {
            config: old.config,
            cause: old.cause,
            blame: if retries { Blame::Host } else { Blame::Change },
            attempts: 1,
            // A moment of no boot has always passed.
            retry_at: retries.then(Moment::default),
        }
    }
}

impl From<Unverified> for stored::Unverified {
    fn from(old: Unverified) -> Self {
        Self::new(old.unit.map_or(Subject::Change, Subject::Unit), old.note)
    }
}
