//! A node, as far as a rollout can tell it from a real one.

use std::sync::Arc;

use jiff::Timestamp;
use mcfgd_core::{
    base::HostPath,
    model::{NodeReport, NodeState, Premise, Unloaded},
};

use super::renderings::{BAD, Model, UNLOADED, model};
use crate::{
    controller::node_edit::NodeEdit,
    node::{Cordon, NodeInfo},
};

pub struct Machine {
    pub pool: usize,
    /// Its Node, as the API server has it.
    pub node: NodeInfo,
    pub current: Option<&'static Model>,
    /// A change that has begun is finished, whatever the node is told meanwhile.
    pub applying: Option<&'static Model>,
    rolled_back: Option<RolledBack>,
    retried: Option<String>,
    /// Its gate cannot look at some sign.
    pub is_blind: bool,
    /// Its next change is rolled back, and is not blamed.
    pub has_outage: bool,
}

struct RolledBack {
    name: &'static str,
    is_blamed: bool,
}

impl Machine {
    pub fn new(pool: usize, node: NodeInfo, current: Option<&'static Model>) -> Self {
        Self {
            pool,
            node,
            current,
            applying: None,
            rolled_back: None,
            retried: None,
            is_blind: false,
            has_outage: false,
        }
    }

    pub fn set_up(&mut self, is_up: bool) {
        self.node.ready = is_up;
    }

    pub fn toggle_cordon(&mut self) {
        self.node.cordon = self.node.cordon.xor(Some(Cordon::Other));
    }

    /// Its Node is deleted, and the kubelet makes a new one.
    pub fn register_again(&mut self, now: Timestamp) {
        self.node = NodeInfo {
            name: self.node.name.clone(),
            uid: format!("{}+", self.node.uid),
            created: now,
            control_plane: self.node.control_plane,
            ready: self.node.ready,
            ..NodeInfo::default()
        };
    }

    pub fn take(&mut self, edit: NodeEdit, now: Timestamp) {
        let node = &mut self.node;
        if let Some(rendering) = edit.assign {
            (node.desired, node.retry, node.started_at) = (rendering, None, Some(now));
        }
        if let Some(retry) = edit.retry {
            (node.retry, node.started_at) = (Some(retry), Some(now));
        }
        node.proven = edit.proven.unwrap_or(node.proven.take());
        node.premise = edit.premise.unwrap_or(node.premise);
        node.limits = edit.limits.unwrap_or(node.limits.clone());
        node.ended_soak = edit.ended_soak.or(node.ended_soak.take());
        node.protection.is_on = edit.protect.unwrap_or(node.protection.is_on);
    }

    /// Takes one step, and reports. Returns whether the report is a new one.
    pub fn act(&mut self) -> bool {
        if !self.node.ready {
            return false;
        }
        let desired = self.node.desired.as_deref().map(model);
        let retry = self.node.retry.as_ref().map(ToString::to_string);
        if retry.is_some() && retry != self.retried {
            (self.retried, self.rolled_back) = (retry, None);
        }
        self.rolled_back
            .take_if(|earlier| desired.is_some_and(|desired| desired.name != earlier.name));
        if let Some(change) = self.applying.take() {
            self.finish(change);
        } else if self.rolled_back.is_none() && !self.is_mistaken_for_new() {
            self.applying = desired.filter(|desired| {
                self.current
                    .is_none_or(|current| current.name != desired.name)
            });
        }
        let report = Some(self.report());
        let is_new = report != self.node.report;
        self.node.report = report;
        is_new || self.applying.is_some()
    }

    fn finish(&mut self, change: &'static Model) {
        let is_blamed = change.files & BAD != 0;
        if std::mem::take(&mut self.has_outage) || is_blamed {
            self.rolled_back = Some(RolledBack {
                name: &change.name,
                is_blamed,
            });
        } else {
            self.current = Some(change);
        }
    }

    fn is_mistaken_for_new(&self) -> bool {
        self.node.premise == Some(Premise::RunsNothing) && self.current.is_some()
    }

    fn report(&self) -> NodeReport {
        let current = self.current.map(|current| current.name.clone());
        let attempted = self
            .applying
            .map(|change| change.name.clone())
            .or(self.node.desired.clone());
        let rolled_back = self
            .rolled_back
            .as_ref()
            .filter(|earlier| attempted.as_deref() == Some(earlier.name));
        let (state, reason) = if rolled_back.is_some() {
            (
                NodeState::Degraded,
                "it is undone; retry with `mcfgd cluster retry`",
            )
        } else if attempted.is_some() && attempted != current {
            (NodeState::Working, "applying")
        } else {
            (NodeState::Done, "")
        };
        let pool = self
            .node
            .desired
            .as_deref()
            .map_or("", |name| &model(name).outline.rendering.role);
        let unloaded = self
            .current
            .filter(|current| current.files & UNLOADED != 0)
            .map(|_| Unloaded {
                path: HostPath::clean("/U"),
                unit: "u.service".to_owned(),
            });
        NodeReport {
            state,
            passed: !self.is_blind && self.applying.is_none(),
            failed: rolled_back.is_some_and(|earlier| earlier.is_blamed),
            reason: reason.replace("retry`", &format!("retry {pool}`")),
            unloaded: unloaded.into_iter().collect(),
            sources: Some(
                self.current
                    .map_or_else(Arc::default, |current| current.sources.clone()),
            ),
            retried: self.retried.clone(),
            judged_soak: self.node.ended_soak.clone(),
            current,
            attempted,
            ..NodeReport::default()
        }
    }
}
