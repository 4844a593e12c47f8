//! The annotations on a Node, through which the controller and the node talk.

use serde_json::{Value, json};

pub use crate::{api::DESIRED, model::NodeReport};
use crate::{
    api::Metadata,
    base::text::{printable, shorten},
};

/// The controller writes this together with `DESIRED`.
pub const ASSIGNED_AT: &str = "machineconfiguration.alauda.io/assignedAt";

const CURRENT: &str = "machineconfiguration.alauda.io/currentConfig";
const ATTEMPTED: &str = "machineconfiguration.alauda.io/attemptedConfig";
const STATE: &str = "machineconfiguration.alauda.io/state";
const VERIFIED: &str = "machineconfiguration.alauda.io/verified";
const PASSED: &str = "machineconfiguration.alauda.io/passed";
const FAILED: &str = "machineconfiguration.alauda.io/failed";
const REASON: &str = "machineconfiguration.alauda.io/reason";

/// Every watcher of Nodes gets the reason, and the controller keeps one for each node.
const LONGEST_REASON: usize = 1024;
const LONGEST_NAME: usize = 253;

impl NodeReport {
    /// `None` for a node on which mcfgd has not reported.
    pub fn read(node: &Metadata) -> Option<Self> {
        Some(Self {
            current: name(node, CURRENT),
            attempted: name(node, ATTEMPTED),
            state: serde_json::from_value(node.annotation(STATE)?.into()).ok()?,
            verified: node.annotation(VERIFIED) == Some("true"),
            // A node of the first release says only `verified`, and means this by it.
            passed: node.annotation(VERIFIED) == Some("true")
                || node.annotation(PASSED) == Some("true"),
            // A node that does not say is taken to have failed.
            failed: node.annotation(FAILED) != Some("false"),
            reason: tidy(node.annotation(REASON).unwrap_or_default(), LONGEST_REASON),
        })
    }

    /// The report as it reads back from a Node.
    pub fn published(self) -> Self {
        let named = |name: Option<String>| name.filter(|name| !name.is_empty());
        Self {
            current: named(self.current),
            attempted: named(self.attempted),
            reason: tidy(&self.reason, LONGEST_REASON),
            ..self
        }
    }

    pub fn patch(&self) -> Value {
        json!({"metadata": {"annotations": {
            CURRENT: self.current,
            ATTEMPTED: self.attempted,
            STATE: self.state,
            VERIFIED: self.verified.to_string(),
            PASSED: self.passed.to_string(),
            FAILED: self.failed.to_string(),
            REASON: self.reason,
        }}})
    }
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
    use crate::model::NodeState;

    /// If it did not, the node would publish it over and over.
    #[test]
    fn a_published_report_reads_back_the_same() {
        for reason in [String::new(), "a\nb\x1b".to_owned(), "é\n".repeat(2000)] {
            let (current, attempted) = (Some(String::new()), Some("rendered-worker-1".to_owned()));
            let report = NodeReport {
                current,
                attempted,
                state: NodeState::Degraded,
                verified: false,
                passed: true,
                failed: reason.is_empty(),
                reason,
            }
            .published();
            let mut node = json!({});
            json_patch::merge(&mut node, &report.patch());
            assert_eq!(
                NodeReport::read(&serde_json::from_value(node["metadata"].take()).unwrap()),
                Some(report)
            );
        }
    }
}
