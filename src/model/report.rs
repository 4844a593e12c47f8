//! What a node says of itself, on its Node object and in its log.

use super::state::NodeState;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeReport {
    pub current: Option<String>,
    /// The rendering that `state` and `reason` speak of.
    pub attempted: Option<String>,
    pub state: NodeState,
    /// As in `mcfgd status`: all of the node's configuration has been seen to work.
    pub verified: bool,
    /// The last change passed its health gate. Unlike `verified`, this does not wait for the kubelet's next start.
    pub passed: bool,
    /// Whether a Degraded node is so because of `attempted`, as against drift, its own settings or its host.
    pub failed: bool,
    pub reason: String,
}

impl NodeReport {
    /// This node, once it has begun to apply `config`.
    pub fn applying(self, config: &str) -> Self {
        Self {
            current: self.current,
            attempted: Some(config.to_owned()),
            state: NodeState::Working,
            reason: format!("applying {config}"),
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
