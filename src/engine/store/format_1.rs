//! Turns a `state.json` of format 1 into one of format 2.

use mcfgd_core::{
    model::Action,
    stored::{AskedBy, Baseline, Blame, Moment, Reach, RebootMarks, Record, RecordKind},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    history: Vec<Record>,
    journal: Option<Journal>,
    drain: Option<Value>,
    cordoned: bool,
    failure: Option<Failure>,
    stuck: Option<Value>,
    unverified: Vec<Unverified>,
    ungated: Option<Value>,
    boot: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Journal {
    record: Record,
    actions: Vec<Action>,
    resets: Value,
    regenerated: Value,
    baseline: Baseline,
    phase: Phase,
    back: Option<Setback>,
    stuck: Option<Setback>,
    mark: Moment,
    rebooted: bool,
    unverified: Vec<Unverified>,
    from_source: bool,
    hold: Option<Value>,
    ungated: Option<Value>,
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
    retry_after: Option<String>,
}

#[derive(Deserialize)]
struct Unverified {
    note: String,
    unit: Option<String>,
}

pub fn convert(state: Value) -> serde_json::Result<Value> {
    let old: State = serde_json::from_value(state)?;
    // This release carries the change on, and may leave marks for it.
    let reboot_marks = match &old.journal {
        Some(journal) if journal.actions.contains(&Action::Reboot) => RebootMarks::Known,
        _ => RebootMarks::Absent,
    };
    let (activity, afterwards) = match old.drain {
        Some(drain) => (json!({"draining": drain}), json!({"drain": drain})),
        None if old.cordoned => (json!("uncordoning"), json!("uncordon")),
        None => (json!("idle"), json!("idle")),
    };
    let mut new = json!({
        "activity": old.journal.map_or(activity, |old| json!({"applying": journal(old, afterwards)})),
        "history": Vec::from_iter(old.history.into_iter().map(record)),
        "rolledBack": old.failure.map(rolled_back),
        "unhealthy": old.stuck,
        "unverified": unverified(old.unverified),
        "unverifiedIn": old.boot,
        "deferred": old.ungated,
        "repairs": {},
        "drifted": {},
        "boot": old.boot,
        "rebootMarks": reboot_marks,
    });
    for (name, value) in old.rest {
        new[name] = value;
    }
    Ok(new)
}

fn record(record: Record) -> Record {
    Record {
        disruptive: record.actions.contains(&Action::Drain.to_string()),
        ..record
    }
}

fn journal(old: Journal, afterwards: Value) -> Value {
    let (phase, todo) = match old.phase {
        Phase::Write => ("write", old.actions.clone()),
        Phase::Act(index) => ("act", old.actions.iter().skip(index).cloned().collect()),
        Phase::Reboot => ("reboot", vec![Action::Reboot]),
        Phase::Verify => ("verify", Vec::new()),
    };
    // On the way back, format 1 keeps only the actions that had begun.
    let reach = if old.actions.contains(&Action::Reboot) {
        Reach::Reboot
    } else if old.baseline.has_gate() {
        Reach::Services
    } else {
        Reach::Files
    };
    let back = |setback| json!({"back": {"failure": failure(setback), "reach": reach, "secondFailure": old.stuck.map(failure)}});
    let repaired = match old.record.kind {
        RecordKind::Repair => old.record.paths.clone(),
        _ => Vec::new(),
    };
    let asked_by = match (old.from_source, old.from_cluster) {
        (false, _) => AskedBy::Other,
        (true, false) => AskedBy::Folder,
        (true, true) => AskedBy::Cluster,
    };
    json!({
        "record": record(old.record),
        "actions": old.actions,
        "resets": old.resets,
        "regenerated": old.regenerated,
        "repaired": repaired,
        "baseline": old.baseline,
        "askedBy": asked_by,
        "needsPermit": false,
        "direction": old.back.map_or(json!("forward"), back),
        "phase": phase,
        "todo": todo,
        "mark": old.mark,
        "rebooted": old.rebooted,
        "unverified": unverified(old.unverified),
        "onCommit": {
            "hold": old.hold,
            "deferred": old.ungated,
            "rolledBack": old.failure.map(rolled_back),
            "fromCluster": old.from_cluster,
        },
        "afterwards": afterwards,
    })
}

fn failure(old: Setback) -> Value {
    let blame = if old.not_the_change {
        Blame::Host
    } else {
        Blame::Change
    };
    json!({"cause": old.cause, "unit": old.unit, "blame": blame})
}

fn rolled_back(old: Failure) -> Value {
    let retries = old.retry_after.is_some();
    json!({
        "config": old.config,
        "cause": old.cause,
        "blame": if retries { Blame::Host } else { Blame::Change },
        "attempts": 1,
        // A moment of no boot has always passed.
        "retryAt": retries.then(Moment::default),
    })
}

fn unverified(old: Vec<Unverified>) -> Value {
    let one = |Unverified { note, unit }| json!({"note": note, "subject": unit.map_or(json!("change"), |unit| json!({"unit": unit}))});
    old.into_iter().map(one).collect()
}
