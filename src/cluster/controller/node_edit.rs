//! What the controller changes in a Node. Pure.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::rollout::Step;
use crate::cluster::{
    annotations::{ASSIGNED_AT, DESIRED},
    node::{NodeInfo, Progress},
};

/// All that one pass changes in one Node, since a second write would conflict with the first.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct NodeEdit {
    /// The rendering.
    pub assign: Option<String>,
    pub remove_taint: bool,
}

/// The edits that a step calls for in a pool's nodes.
pub fn edits<'a>(nodes: &[&'a NodeInfo], step: &Step) -> Vec<(&'a NodeInfo, NodeEdit)> {
    let assignments = step.assignments.iter();
    let assignments =
        BTreeMap::from_iter(assignments.map(|given| (&given.node.name, &given.rendering)));
    let edit = |node: &NodeInfo| {
        let assign = assignments.get(&node.name).map(|name| name.to_string());
        let is_configured =
            node.progress() == Progress::Done && node.is_verified() && !node.is_degraded();
        NodeEdit {
            // A node that gets a further change at once had better stay empty for it.
            remove_taint: node.is_tainted() && is_configured && assign.is_none(),
            assign,
        }
    };
    let edits = nodes.iter().map(|node| (*node, edit(node)));
    edits
        .filter(|(_, edit)| *edit != NodeEdit::default())
        .collect()
}

impl NodeEdit {
    /// A merge patch, which fails unless the Node still has this `resourceVersion`.
    pub fn patch(&self, node: &NodeInfo, version: Option<&String>, now: Timestamp) -> Value {
        let mut patch = json!({"metadata": {"resourceVersion": version}});
        if let Some(rendering) = &self.assign {
            patch["metadata"]["annotations"] =
                json!({DESIRED: rendering, ASSIGNED_AT: format!("{now:.0}")});
        }
        if self.remove_taint {
            patch["spec"] = json!({"taints": node.other_taints});
        }
        patch
    }
}
