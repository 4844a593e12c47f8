//! The conditions in a status, and the words that they use.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// The words are strings here, so that a status from another release can always be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    pub r#type: String,
    /// `True` or `False`.
    pub status: String,
    /// The cause, as one word.
    pub reason: String,
    /// The cause, for a person.
    pub message: String,
    /// When `status` last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

impl Condition {
    pub fn find(conditions: &[Self], wanted: ConditionType) -> Option<&Self> {
        let wanted = wanted.to_string();
        conditions
            .iter()
            .find(|condition| condition.r#type == wanted)
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reason == reason.to_string()
    }
}

/// Each is stored under the name that it has here. docs/cluster.md says what they mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionType {
    // Of every kind.
    Ready,
    Reconciling,
    Stalled,
    Effective,
    // Of a pool.
    Updated,
    Updating,
    RolledBack,
    Degraded,
    RenderDegraded,
    NodeDegraded,
    TargetsDegraded,
    // Of the other kinds.
    Valid,
    Selected,
    NodesInPools,
}

/// Each is stored under the name that it has here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    AsExpected,
    // The phases of a rollout.
    Pending,
    NoRendering,
    Canary,
    Soaking,
    Rolling,
    Complete,
    Paused,
    Waiting,
    OutsideWindow,
    Halted,
    HaltedElsewhere,
    Unverified,
    NeedsPolicy,
    NoCanary,
    NoRecord,
    LacksValues,
    Blocked,
    RollingBack,
    RolledBack,
    // Why a pool has no new rendering.
    Refused,
    TooLarge,
    NotStored,
    NoSuchRendering,
    // About nodes.
    RefusedByNode,
    NoProgress,
    NodeDegraded,
    NodeConflict,
    UnknownNodes,
    NodesInNoPool,
    // About an object.
    Valid,
    ValidWithWarnings,
    Selected,
    NotSelected,
    Live,
    NoEffect,
}

impl fmt::Display for ConditionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
