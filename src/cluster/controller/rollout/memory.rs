//! What a rollout remembers. It is kept in the pool's status, and so outlasts both the controller and any node.

use jiff::Timestamp;

use crate::{
    crd::{Failure, LostCanaries, Trial},
    node::NodeInfo,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub verified: Option<Verified>,
    pub trial: Option<Trial>,
    pub lost: Option<LostCanaries>,
    /// The latest first, and one for each rendering.
    pub failures: Vec<Failure>,
    /// The last `cluster retry` that has been carried out.
    pub retry: Option<String>,
    /// The zone whose turn it is.
    pub zone: Option<String>,
}

/// The last rendering that passed its trial.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified {
    pub rendering: String,
    pub at: Timestamp,
}

impl Memory {
    pub fn verified_name(&self) -> Option<&str> {
        Some(&self.verified.as_ref()?.rendering)
    }

    pub fn has_verified(&self, rendering: &str) -> bool {
        self.verified_name() == Some(rendering)
    }

    pub fn failure(&self, rendering: &str) -> Option<&Failure> {
        self.failures
            .iter()
            .find(|failure| failure.rendering == rendering)
    }

    pub fn is_canary(&self, node: &NodeInfo) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.is_on(node))
    }

    pub fn lost_nodes(&self) -> &[String] {
        self.lost.as_ref().map_or(&[], |lost| &lost.nodes)
    }

    pub fn has_lost(&self, node: &NodeInfo) -> bool {
        self.lost_nodes().contains(&node.name)
    }
}

impl Trial {
    pub(super) fn new(rendering: &str, node: &NodeInfo) -> Self {
        Self {
            node: node.name.clone(),
            uid: node.uid.clone(),
            rendering: rendering.to_owned(),
            stands_in: !node.is_fit(),
            ..Self::default()
        }
    }

    /// A Node that is deleted and registers again is another one.
    pub(super) fn is_on(&self, node: &NodeInfo) -> bool {
        self.node == node.name && (self.uid.is_empty() || self.uid == node.uid)
    }
}
