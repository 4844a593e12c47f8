//! What the controller changes in a Node. Pure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mcfgd_api::DISRUPTION_LIMITS;
use mcfgd_core::model::DisruptionLimits;
use serde_json::{Value, json};

use super::{pool_status::PoolFacts, rollout::Step};
use crate::{
    annotations::{ASSIGNED_AT, DESIRED, SOAK_ENDED},
    node::{NodeInfo, Progress},
};

/// All that one pass changes in one Node, since a second write would conflict with the first.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct NodeEdit {
    /// The rendering.
    pub assign: Option<String>,
    pub limits: Option<DisruptionLimits>,
    pub ended_soak: Option<String>,
    pub remove_taint: bool,
}

/// The edits that a step calls for in a pool's nodes.
pub fn edits<'a>(pool: &PoolFacts<'a>, step: &Step) -> Vec<(&'a NodeInfo, NodeEdit)> {
    let assignments = step.assignments.iter();
    let assignments =
        BTreeMap::from_iter(assignments.map(|given| (&given.node.name, &given.rendering)));
    let paused = BTreeSet::from_iter(step.paused.iter().map(|node| &node.name));
    let edit = |node: &NodeInfo| {
        let assign = assignments.get(&node.name).map(|name| name.to_string());
        let is_configured =
            node.progress() == Progress::Done && node.is_verified() && !node.is_degraded();
        // A node that gets a further change at once had better stay empty for it.
        let remove_taint = node.is_tainted() && is_configured && assign.is_none();
        let is_changing = assign.is_some() || node.progress() == Progress::Busy;
        let limits = DisruptionLimits {
            // While the pool's spec has an error, its windows are not known.
            windows: if pool.has_errors {
                &node.limits.windows
            } else {
                &pool.spec.maintenance_windows
            }
            .clone(),
            paused: paused.contains(&node.name),
            urgent: is_changing && (node.is_tainted() || pool.stored.rollback.is_some()),
        };
        let has_assignment = assign.is_some() || node.desired.is_some();
        let untold_soak = step.ended_soak.as_ref().filter(|soak| {
            soak.canary.name == node.name && node.ended_soak.as_ref() != Some(&soak.name)
        });
        NodeEdit {
            ended_soak: untold_soak.map(|soak| soak.name.clone()),
            assign,
            limits: (has_assignment && limits != node.limits).then_some(limits),
            remove_taint,
        }
    };
    let edits = pool.nodes().iter().map(|node| (*node, edit(node)));
    edits
        .filter(|(_, edit)| *edit != NodeEdit::default())
        .collect()
}

impl NodeEdit {
    /// A merge patch, which fails unless the Node still has this `resourceVersion`.
    pub fn patch(&self, node: &NodeInfo, version: Option<&String>, now: Timestamp) -> Value {
        let mut annotations = json!({});
        if let Some(rendering) = &self.assign {
            annotations[DESIRED] = json!(rendering);
            annotations[ASSIGNED_AT] = json!(format!("{now:.0}"));
        }
        if let Some(limits) = &self.limits {
            let has_any = *limits != DisruptionLimits::default();
            annotations[DISRUPTION_LIMITS] = json!(has_any.then(|| json!(limits).to_string()));
        }
        if let Some(soak) = &self.ended_soak {
            annotations[SOAK_ENDED] = json!(soak);
        }
        let mut patch =
            json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
        if self.remove_taint {
            patch["spec"] = json!({"taints": node.other_taints});
        }
        patch
    }
}
