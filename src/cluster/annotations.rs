//! The annotations on a Node, through which the controller and the node talk.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use mcfgd_api::Metadata;
use mcfgd_core::{
    base::text::{printable, shorten},
    model::{Agent, Unloaded, Waiting, WithoutEffect, split_config_name},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use mcfgd_api::DESIRED;
pub use mcfgd_core::model::NodeReport;

/// The controller writes this together with `DESIRED`.
pub const ASSIGNED_AT: &str = "machineconfiguration.alauda.io/assignedAt";
/// The controller names a soak here that has ended. The canary runs its health gate again, and reports the name back.
pub const SOAK_ENDED: &str = "machineconfiguration.alauda.io/soakEnded";
/// The controller passes a pool's `cluster retry` on in this. The node acts on each value once, and reports it back.
pub const RETRY: &str = "machineconfiguration.alauda.io/retry";
/// What the assignment rests on, where the controller does not know what the node runs.
pub const PREMISE: &str = "machineconfiguration.alauda.io/premise";
/// Lists the autoscalers' annotations that the controller has set on a canary, and so may remove again.
pub const PROTECTED: &str = "machineconfiguration.alauda.io/protected";
/// The node says here whether it has pods, and room for one more.
pub const OCCUPANCY: &str = "machineconfiguration.alauda.io/occupancy";

const CURRENT: &str = "machineconfiguration.alauda.io/currentConfig";
const ATTEMPTED: &str = "machineconfiguration.alauda.io/attemptedConfig";
const STATE: &str = "machineconfiguration.alauda.io/state";
const VERIFIED: &str = "machineconfiguration.alauda.io/verified";
const PASSED: &str = "machineconfiguration.alauda.io/passed";
const FAILED: &str = "machineconfiguration.alauda.io/failed";
const REASON: &str = "machineconfiguration.alauda.io/reason";
const VERSION: &str = "machineconfiguration.alauda.io/version";
const AGENT: &str = "machineconfiguration.alauda.io/agent";
const WITHOUT_EFFECT: &str = "machineconfiguration.alauda.io/withoutEffect";
const UNLOADED: &str = "machineconfiguration.alauda.io/unloaded";
const SOURCES: &str = "machineconfiguration.alauda.io/sources";
const DETAILS: &str = "machineconfiguration.alauda.io/details";
/// When the node last stopped waiting for a window or for its pool. Its `progressDeadline` counts from then.
pub const RESUMED_AT: &str = "machineconfiguration.alauda.io/resumedAt";

/// Every watcher of Nodes gets the reason, and the controller keeps one for each node.
const LONGEST_REASON: usize = 1024;
const LONGEST_NAME: usize = 253;
/// The objects that `WITHOUT_EFFECT` can name, and the bytes that their sentences share.
const MOST_OBJECTS: usize = 50;
const LONGEST_SENTENCES: usize = 4096;
const MOST_UNLOADED: usize = 50;
const LONGEST_SOURCES: usize = 16 << 10;
/// A time and a node's name.
const LONGEST_RETRY: usize = 300;

/// The value of `AGENT`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AgentNote {
    boot: String,
    stopped: bool,
    refused: bool,
    waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    soak: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retried: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_values: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempted_values: Option<String>,
}

/// A report in the form of a Node's annotations.
pub trait Annotated: Sized {
    /// `None` for a node on which mcfgd has not reported.
    fn read(node: &Metadata) -> Option<Self>;
    /// The report as it reads back from a Node.
    fn published(self) -> Self;
    /// `before` is the report that the Node has now.
    fn patch(&self, before: Option<&Self>, now: Timestamp) -> Value;
}

impl Annotated for NodeReport {
    fn read(node: &Metadata) -> Option<Self> {
        let state = word(node, STATE)?;
        let text = |key| node.annotation(key).unwrap_or_default();
        let note: AgentNote = serde_json::from_str(text(AGENT)).unwrap_or_default();
        let verified = text(VERIFIED) == "true";
        Some(Self {
            current: name(node, CURRENT),
            attempted: name(node, ATTEMPTED),
            current_values: note.current_values.map(|tag| tidy(&tag, LONGEST_NAME)),
            attempted_values: note.attempted_values.map(|tag| tidy(&tag, LONGEST_NAME)),
            state,
            verified,
            passed: verified || text(PASSED) == "true",
            unloaded: tidy_unloaded(serde_json::from_str(text(UNLOADED)).unwrap_or_default()),
            sources: node.annotation(SOURCES).and_then(|names| {
                tidy_sources(Arc::new(
                    names.split_whitespace().map(str::to_owned).collect(),
                ))
            }),
            retried: note.retried.as_deref().and_then(retry),
            // A node that does not say is taken to have failed.
            failed: text(FAILED) != "false",
            refused: note.refused,
            reason: tidy(text(REASON), LONGEST_REASON),
            waiting: note.waiting,
            judged_soak: note.soak.map(|soak| tidy(&soak, LONGEST_NAME)),
            without_effect: tidy_all(
                &serde_json::from_str(text(WITHOUT_EFFECT)).unwrap_or_default(),
            ),
            agent: name(node, VERSION).map(|version| Agent {
                version,
                boot: tidy(&note.boot, LONGEST_NAME),
                has_stopped: note.stopped,
            }),
            details: text(DETAILS).to_owned(),
        })
    }

    fn published(self) -> Self {
        // The annotations name the pool's one rendering, whatever the node has filled in.
        let split = |config: Option<String>| {
            let (name, tag) = split_config_name(config.as_deref().unwrap_or_default());
            (
                (!name.is_empty()).then(|| name.to_owned()),
                tag.map(str::to_owned),
            )
        };
        let (current, current_values) = split(self.current);
        let (attempted, attempted_values) = split(self.attempted);
        Self {
            current,
            attempted,
            current_values: current_values.or(self.current_values),
            attempted_values: attempted_values.or(self.attempted_values),
            reason: tidy(&self.reason, LONGEST_REASON),
            without_effect: tidy_all(&self.without_effect),
            unloaded: tidy_unloaded(self.unloaded),
            sources: self.sources.and_then(tidy_sources),
            ..self
        }
    }

    fn patch(&self, before: Option<&Self>, now: Timestamp) -> Value {
        let agent = self.agent.as_ref();
        let note = AgentNote {
            boot: agent.map(|agent| agent.boot.clone()).unwrap_or_default(),
            stopped: agent.is_some_and(|agent| agent.has_stopped),
            refused: self.refused,
            waiting: self.waiting.clone(),
            soak: self.judged_soak.clone(),
            retried: self.retried.clone(),
            current_values: self.current_values.clone(),
            attempted_values: self.attempted_values.clone(),
        };
        let without_effect =
            (!self.without_effect.is_empty()).then(|| json!(self.without_effect).to_string());
        let sources = self.sources.as_ref();
        let sources =
            sources.map(|names| Vec::from_iter(names.iter().map(String::as_str)).join(" "));
        let mut annotations = json!({
            CURRENT: self.current,
            ATTEMPTED: self.attempted,
            STATE: self.state,
            VERIFIED: self.verified.to_string(),
            PASSED: self.passed.to_string(),
            FAILED: self.failed.to_string(),
            REASON: self.reason,
            VERSION: agent.map(|agent| &agent.version),
            AGENT: json!(note).to_string(),
            WITHOUT_EFFECT: without_effect,
            UNLOADED: (!self.unloaded.is_empty()).then(|| json!(self.unloaded).to_string()),
            SOURCES: sources,
            DETAILS: self.details,
        });
        if self.waiting.is_none() && before.is_some_and(|before| before.waiting.is_some()) {
            annotations[RESUMED_AT] = format!("{now:.0}").into();
        }
        json!({"metadata": {"annotations": annotations}})
    }
}

pub fn time(node: &Metadata, key: &str) -> Option<Timestamp> {
    node.annotation(key)?.parse().ok()
}

/// The value of an annotation that is one word.
pub fn word<T: DeserializeOwned>(node: &Metadata, key: &str) -> Option<T> {
    serde_json::from_value(node.annotation(key)?.into()).ok()
}

pub(crate) fn retry(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| tidy(text, LONGEST_RETRY))
}

fn tidy_unloaded(mut files: Vec<Unloaded>) -> Vec<Unloaded> {
    if files.len() > MOST_UNLOADED {
        files.truncate(MOST_UNLOADED - 1);
        files.push(Unloaded::rest());
    }
    for file in &mut files {
        file.unit = tidy(&file.unit, LONGEST_NAME);
    }
    files
}

/// A part of the list would pass for the whole, so one that is too long is left out.
fn tidy_sources(names: Arc<BTreeSet<String>>) -> Option<Arc<BTreeSet<String>>> {
    (names.iter().map(String::len).sum::<usize>() <= LONGEST_SOURCES).then_some(names)
}

fn tidy_all(sentences: &BTreeMap<String, String>) -> WithoutEffect {
    let longest = LONGEST_SENTENCES / sentences.len().clamp(4, MOST_OBJECTS);
    let tidy = |(object, sentence): (&String, &String)| {
        (tidy(object, LONGEST_NAME), tidy(sentence, longest))
    };
    BTreeMap::from_iter(sentences.iter().take(MOST_OBJECTS).map(tidy)).into()
}

/// The rendering that an annotation names.
pub fn name(node: &Metadata, key: &str) -> Option<String> {
    node.annotation(key)
        .filter(|name| !name.is_empty())
        .map(|name| tidy(name, LONGEST_NAME))
}

/// A node can write anything here, and it ends up in conditions and on terminals.
fn tidy(text: &str, most: usize) -> String {
    shorten(&printable(text), most).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use mcfgd_core::model::NodeState;

    fn report(reason: &str) -> NodeReport {
        let objects = (0..60).map(|number| (number.to_string(), reason.to_owned()));
        NodeReport {
            current_values: Some("1".to_owned()),
            attempted_values: None,
            current: Some(String::new()),
            attempted: Some("rendered-worker-1".to_owned()),
            state: NodeState::Degraded,
            verified: false,
            passed: true,
            unloaded: Vec::from_iter((0..60).map(|number| Unloaded {
                path: mcfgd_core::base::HostPath::clean(&format!("/{number}")),
                unit: "a.service".to_owned(),
            })),
            sources: Some(Arc::new(
                reason.get(..1).map(str::to_owned).into_iter().collect(),
            )),
            retried: Some("2026-01-01T00:00:00Z a".to_owned()),
            failed: reason.is_empty(),
            refused: true,
            reason: reason.to_owned(),
            waiting: Some(Waiting::Pool),
            judged_soak: Some("2026-01-01T00:00:00Z".to_owned()),
            without_effect: BTreeMap::from_iter(objects).into(),
            agent: Some(Agent {
                version: "1.0.0".to_owned(),
                boot: "b".to_owned(),
                has_stopped: true,
            }),
            details: "{}".to_owned(),
        }
        .published()
    }

    fn node_with(report: &NodeReport, before: Option<&NodeReport>) -> Metadata {
        let mut node = json!({});
        json_patch::merge(&mut node, &report.patch(before, Timestamp::UNIX_EPOCH));
        serde_json::from_value(node["metadata"].take()).unwrap()
    }

    /// If it did not, the node would publish it over and over.
    #[test]
    fn a_published_report_reads_back_the_same() {
        for reason in ["", "a\nb\x1b", &"é\n".repeat(2000)] {
            let report = report(reason);
            assert_eq!(NodeReport::read(&node_with(&report, None)), Some(report));
        }
    }

    #[test]
    fn a_note_with_a_field_of_another_release_is_read() {
        let mut node = node_with(&report(""), None);
        let note = r#"{"waiting": "pool", "checksum": "0a1b2c3d"}"#;
        node.annotations.insert(AGENT.to_owned(), note.to_owned());
        assert_eq!(
            NodeReport::read(&node).unwrap().waiting,
            Some(Waiting::Pool)
        );
    }

    #[test]
    fn the_end_of_a_wait_is_stamped() {
        let waiting = report("");
        let working = waiting.clone().applying("rendered-worker-1");
        assert!(time(&node_with(&working, Some(&waiting)), RESUMED_AT).is_some());
        assert!(time(&node_with(&working, Some(&working)), RESUMED_AT).is_none());
    }
}
