//! What the controller changes in a Node. Pure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mcfgd_api::{DISRUPTION_LIMITS, PROVEN, VALUES};
use mcfgd_core::model::{DisruptionLimits, NodeValues, Premise};
use serde_json::{Value, json};

use super::{
    pool_status::PoolFacts,
    rollout::{Rollout, Step},
};
use crate::{
    annotations::{ASSIGNED_AT, DESIRED, PREMISE, PROTECTED, RETRY, SOAK_ENDED},
    node::{NodeInfo, Progress, Protection, SCALE_DOWN_GUARDS},
    requests::Retry,
};

/// All that one pass changes in one Node, since a second write would conflict with the first. `None` changes nothing,
/// and `Some(None)` removes the annotation.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct NodeEdit {
    /// The rendering.
    pub assign: Option<Option<String>>,
    /// For its templates.
    pub values: NodeValues,
    pub proven: Option<Option<String>>,
    pub premise: Option<Option<Premise>>,
    pub retry: Option<Retry>,
    pub limits: Option<DisruptionLimits>,
    pub ended_soak: Option<String>,
    /// Whether autoscalers are to leave the node alone.
    pub protect: Option<bool>,
    pub remove_taint: bool,
}

/// The edits that a step calls for in a pool's nodes.
pub fn edits<'a>(
    pool: &PoolFacts<'a>,
    rollout: &Rollout<'a>,
    step: &Step,
) -> Vec<(&'a NodeInfo, NodeEdit)> {
    let assignments = step.assignments.iter();
    let assignments =
        BTreeMap::from_iter(assignments.map(|given| (&given.node.name, &given.rendering)));
    let paused = BTreeSet::from_iter(step.paused.iter().map(|node| &node.name));
    let retries = BTreeSet::from_iter(step.retries.iter().map(|node| &node.name));
    let edit = |node: &'a NodeInfo| {
        let assign = assignments.get(&node.name).copied();
        let desired = assign.unwrap_or(&node.desired);
        let is_configured =
            node.progress() == Progress::Done && node.is_verified() && !node.is_degraded();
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
            urgent: is_changing && (node.is_tainted() || pool.requests.rollback.is_some()),
        };
        let untold_soak = step.ended_soak.as_ref().filter(|soak| {
            soak.canary.name == node.name && node.ended_soak.as_ref() != Some(&soak.name)
        });
        let is_protected = step
            .protected
            .is_some_and(|canary| canary.name == node.name);
        let mut edit = NodeEdit {
            assign: assign.cloned(),
            values: assign
                .and_then(|rendering| rollout.values_for(node, rendering.as_deref()).ok())
                .unwrap_or_default(),
            retry: pool
                .requests
                .retry
                .as_ref()
                .filter(|_| retries.contains(&node.name))
                .cloned(),
            ended_soak: untold_soak.map(|soak| soak.name.clone()),
            limits: (desired.is_some() && limits != node.limits).then_some(limits),
            protect: (node.protection.is_on != is_protected).then_some(is_protected),
            // A node that gets a further change at once had better stay empty for it.
            remove_taint: node.is_tainted() && is_configured && assign.is_none(),
            ..NodeEdit::default()
        };
        // These go with an assignment, so they are not worth a write once the node has applied it.
        let is_open = is_changing || node.progress() == Progress::Failed;
        let proven = desired
            .as_ref()
            .filter(|name| rollout.is_proven(name, &step.memory));
        if is_open && proven != node.proven.as_ref() {
            edit.proven = Some(proven.cloned());
        }
        let premise = rollout.premise(node);
        if (is_open || node.premise == Some(Premise::RunsNothing)) && premise != node.premise {
            edit.premise = Some(premise);
        }
        edit
    };
    let edits = pool.nodes.iter().map(|node| (*node, edit(node)));
    edits
        .filter(|(_, edit)| *edit != NodeEdit::default())
        .collect()
}

/// For a node that no rollout looks after: it may have left its pool as the canary.
pub fn leftover(node: &NodeInfo) -> Option<(&NodeInfo, NodeEdit)> {
    let edit = || NodeEdit {
        protect: Some(false),
        ..NodeEdit::default()
    };
    node.protection.is_on.then(|| (node, edit()))
}

impl NodeEdit {
    /// A merge patch, which fails unless the Node still has this `resourceVersion`.
    pub fn patch(&self, node: &NodeInfo, version: Option<&String>, now: Timestamp) -> Value {
        let mut annotations = json!({});
        if let Some(rendering) = &self.assign {
            annotations[DESIRED] = json!(rendering);
            let values = (!self.values.is_empty()).then(|| json!(self.values).to_string());
            annotations[VALUES] = json!(values);
            annotations[RETRY] = Value::Null;
        }
        if let Some(retry) = &self.retry {
            annotations[RETRY] = json!(retry.as_str());
        }
        if self.assign.is_some() || self.retry.is_some() {
            annotations[ASSIGNED_AT] = json!(format!("{now:.0}"));
        }
        if let Some(proven) = &self.proven {
            annotations[PROVEN] = json!(proven);
        }
        if let Some(premise) = &self.premise {
            annotations[PREMISE] = json!(premise);
        }
        if let Some(limits) = &self.limits {
            let has_any = *limits != DisruptionLimits::default();
            annotations[DISRUPTION_LIMITS] = json!(has_any.then(|| json!(limits).to_string()));
        }
        if let Some(soak) = &self.ended_soak {
            annotations[SOAK_ENDED] = json!(soak);
        }
        if let Some(protect) = self.protect {
            set_protection(&mut annotations, node.protection, protect);
        }
        let mut patch =
            json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
        if self.remove_taint {
            patch["spec"] = json!({"taints": node.other_taints});
        }
        patch
    }
}

/// A guard that someone else has set stays theirs.
fn set_protection(annotations: &mut Value, guards: Protection, protect: bool) {
    let ours = Vec::from_iter(
        SCALE_DOWN_GUARDS
            .into_iter()
            .filter(|key| !guards.is_foreign(key)),
    );
    for key in &ours {
        annotations[*key] = json!(protect.then_some("true"));
    }
    annotations[PROTECTED] = json!(protect.then(|| ours.join(" ")));
}
