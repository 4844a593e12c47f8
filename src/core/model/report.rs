//! What a node says of itself, on its Node object and in its log.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{state::NodeState, window::Closed};
use crate::base::HostPath;

/// For each object, what of it the node knows to have no effect. Many nodes say the same, so it can be shared.
pub type WithoutEffect = Arc<BTreeMap<String, String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeReport {
    pub current: Option<String>,
    /// The rendering that `state` and `reason` speak of.
    pub attempted: Option<String>,
    /// Once it is published: the tags of the values in the templates of those two.
    pub current_values: Option<String>,
    pub attempted_values: Option<String>,
    pub state: NodeState,
    /// As in `mcfgd status`: all of the node's configuration has been seen to work.
    pub verified: bool,
    /// The last change passed its health gate. Unlike `verified`, this does not wait for a unit's next start.
    pub passed: bool,
    /// What does wait for one, unless a policy of `None` accepts that.
    pub unloaded: Vec<Unloaded>,
    /// The cluster's objects that `current` was made from. `None` if the node does not say.
    pub sources: Option<Arc<BTreeSet<String>>>,
    /// The last `cluster retry` that the node has acted on.
    pub retried: Option<String>,
    /// Whether a Degraded node is so because of `attempted`, as against drift, its own settings or its host.
    pub failed: bool,
    /// It failed by being refused, so nothing of it was written.
    pub refused: bool,
    pub reason: String,
    pub waiting: Option<Waiting>,
    /// The last soak at whose end the health gate ran again. `passed` has the verdict.
    pub judged_soak: Option<String>,
    pub without_effect: WithoutEffect,
    /// Set by the daemon as it publishes the report.
    pub agent: Option<Agent>,
    /// JSON for `cluster node`, which the controller does not read.
    pub details: String,
}

/// A file that has been written or removed since the unit that reads it started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unloaded {
    pub path: HostPath,
    pub unit: String,
}

impl Unloaded {
    /// Ends a list that is cut short, and stands for any file at all.
    pub fn rest() -> Self {
        Self {
            path: HostPath::clean("/"),
            unit: String::new(),
        }
    }

    pub fn is_rest(&self) -> bool {
        self.unit.is_empty()
    }

    pub fn remedy(&self) -> String {
        let Self { path, unit } = self;
        format!(
            "give {path} a policy that restarts {unit}, or a policy of None to roll it out untried"
        )
    }
}

/// What an assignment rests on, where the controller does not know what the node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Premise {
    /// The node has not reported, and is taken for a new one. If it does run something, it must wait.
    RunsNothing,
    /// `cluster release` has given up what it runs.
    Released,
}

/// Why a change that needs a Drain or a Reboot has not begun.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Waiting {
    Window(Closed),
    /// The pool's rollout stands still.
    Pool,
}

/// The daemon that made a report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    pub version: String,
    pub boot: String,
    pub has_stopped: bool,
}

impl NodeReport {
    /// This node, once it has begun to apply `config`.
    pub fn applying(self, config: &str) -> Self {
        Self {
            current: self.current,
            attempted: Some(config.to_owned()),
            state: NodeState::Working,
            reason: format!("applying {config}"),
            sources: self.sources,
            retried: self.retried,
            without_effect: self.without_effect,
            agent: self.agent,
            details: self.details,
            ..Self::default()
        }
    }

    /// This node, when a fault of its host keeps it from looking any further. No rendering is blamed for that.
    pub fn with_host_fault(self, fault: String) -> Self {
        Self {
            state: NodeState::Degraded,
            verified: false,
            passed: false,
            reason: fault,
            ..self
        }
    }
}
