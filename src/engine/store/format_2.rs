//! Turns a `state.json` of format 2 into the current format. The next write stores it so.
//!
//! Format 2 kept what is now the `proof` in six fields. Everything else is the same.

use mcfgd_core::{
    model::KUBELET_UNIT,
    stored::{Baseline, Sign},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    activity: Value,
    unhealthy: Option<Unhealthy>,
    unverified: Vec<Unverified>,
    unverified_in: Option<String>,
    deferred: Option<Deferred>,
    last_gate: Option<Object>,
    judged_soak: Option<String>,
    #[serde(flatten)]
    rest: Object,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Journal {
    baseline: Object,
    direction: Direction,
    unverified: Vec<Unverified>,
    on_commit: OnCommit,
    #[serde(flatten)]
    rest: Object,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Direction {
    Forward,
    Back {
        failure: Object,
        reach: Value,
        log_until: Option<Value>,
        second_failure: Option<Object>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnCommit {
    deferred: Option<Deferred>,
    rolled_back: Option<Undone>,
    #[serde(flatten)]
    rest: Object,
}

#[derive(Deserialize)]
struct Undone {
    config: String,
    cause: String,
}

#[derive(Deserialize)]
struct Unhealthy {
    cause: String,
    unit: Option<String>,
    baseline: Object,
}

#[derive(Deserialize)]
struct Unverified {
    note: String,
    subject: Subject,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Subject {
    Unit(String),
    SkippedUnit(String),
    Node,
    TrialPod,
    HealthCheck(String),
    Soak,
    Change,
}

#[derive(Deserialize)]
struct Deferred {
    undo: Object,
    invocation: String,
    boot: String,
    baseline: Object,
}

pub fn convert(state: Value) -> serde_json::Result<Value> {
    let mut old: State = serde_json::from_value(state)?;
    if let Some(journal) = old.activity.get_mut("applying") {
        *journal = convert_journal(serde_json::from_value(journal.take())?);
    }
    // Such a doubt names no sign. It stands until the soak has been judged again.
    if old.unverified.iter().any(|it| it.subject == Subject::Soak) {
        old.judged_soak = None;
    }
    let proof = json!({
        "doubts": doubts(old.unverified),
        "doubtedIn": old.unverified_in,
        "broken": old.unhealthy.map(broken).transpose()?,
        "awaited": old.deferred.map(awaited),
        "lastGate": old.last_gate.map(baseline),
        "judgedSoak": old.judged_soak,
    });
    Ok(with(
        old.rest,
        [("activity", old.activity), ("proof", proof)],
    ))
}

fn with<const N: usize>(mut object: Object, fields: [(&str, Value); N]) -> Value {
    object.extend(fields.map(|(name, value)| (name.to_owned(), value)));
    object.into()
}

fn convert_journal(old: Journal) -> Value {
    let (direction, broken) = match old.direction {
        Direction::Forward => (json!("forward"), None),
        Direction::Back {
            failure: first,
            reach,
            log_until,
            second_failure,
        } => (
            json!({"back": {"failure": failure(first), "reach": reach, "logUntil": log_until}}),
            second_failure.map(failure),
        ),
    };
    let OnCommit {
        deferred,
        rolled_back,
        rest,
    } = old.on_commit;
    let undone = rolled_back
        .map(|Undone { config, cause }| json!([config, {"cause": cause, "blame": "change"}]));
    let on_commit = with(
        rest,
        [
            ("awaited", json!(deferred.map(awaited))),
            ("undone", json!(undone)),
        ],
    );
    with(
        old.rest,
        [
            ("baseline", baseline(old.baseline)),
            ("direction", direction),
            ("broken", Value::from_iter(broken)),
            ("doubts", doubts(old.unverified)),
            ("onCommit", on_commit),
        ],
    )
}

fn failure(old: Object) -> Value {
    let unit = old.get("unit").and_then(Value::as_str);
    let sign = json!(unit.map(|unit| Sign::Unit(unit.to_owned())));
    with(old, [("sign", sign)])
}

fn doubts(old: Vec<Unverified>) -> Value {
    let doubt = |Unverified { note, subject }| {
        let sign = match subject {
            Subject::Unit(unit) => Sign::UntriedUnit(unit),
            Subject::SkippedUnit(unit) => Sign::SkippedUnit(unit),
            Subject::Node | Subject::Soak => Sign::Node,
            Subject::TrialPod => Sign::TrialPod,
            Subject::HealthCheck(name) => Sign::HealthCheck(name),
            Subject::Change => Sign::Change,
        };
        json!({"sign": sign, "reason": note})
    };
    old.into_iter().map(doubt).collect()
}

fn broken(old: Unhealthy) -> serde_json::Result<Value> {
    let mut signs = serde_json::from_value::<Baseline>(baseline(old.baseline))?.essentials();
    signs.extend(old.unit.map(Sign::Unit));
    Ok(json!({"cause": old.cause, "signs": signs}))
}

/// Only the kubelet's files were awaited.
fn awaited(old: Deferred) -> Value {
    let unit = old
        .baseline
        .get("kubeletUnit")
        .and_then(Value::as_str)
        .unwrap_or(KUBELET_UNIT)
        .to_owned();
    let reader = json!({
        "paths": Vec::from_iter(old.undo.keys()),
        "start": {"boot": old.boot, "micros": 0, "invocation": old.invocation},
        "health": "healthy",
    });
    json!({"undo": old.undo, "readers": {unit: reader}, "baseline": baseline(old.baseline)})
}

/// The only trial was a static pod.
fn baseline(mut old: Object) -> Value {
    if let Some(worked) = old
        .get_mut("trial")
        .and_then(|trial| trial.get_mut("worked"))
    {
        *worked = json!({"staticPod": worked, "sandboxes": []});
    }
    old.into()
}
