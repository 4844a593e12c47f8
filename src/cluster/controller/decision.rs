//! From what is known of every pool to what the controller writes. Pure.

use jiff::Timestamp;

use super::{
    node_edit::{self, NodeEdit},
    pool_status::{PoolFacts, PoolOutcome},
    rollout::step_all,
};
use crate::node::NodeInfo;

pub struct Decision<'a> {
    pub outcome: PoolOutcome,
    /// To be made only once the status is stored, so that a controller which takes over finds there whatever the
    /// nodes have been told.
    pub edits: Vec<(&'a NodeInfo, NodeEdit)>,
    /// When the decision changes even if nothing else does.
    pub wake: Option<Timestamp>,
}

/// One decision for each pool, in their order.
pub fn decide<'a>(pools: &'a [PoolFacts<'a>]) -> Vec<Decision<'a>> {
    let steps = step_all(pools.iter().filter_map(PoolFacts::rollout).collect());
    let decision = |pool: &'a PoolFacts<'a>| match steps.get(pool.name) {
        Some((rollout, step)) => Decision {
            outcome: pool.outcome(Some(step)),
            edits: node_edit::edits(pool, rollout, step),
            wake: step.wake.into_iter().chain(pool.next_window_change()).min(),
        },
        None => Decision {
            outcome: pool.outcome(None),
            edits: pool
                .nodes
                .iter()
                .copied()
                .filter_map(node_edit::leftover)
                .collect(),
            wake: None,
        },
    };
    pools.iter().map(decision).collect()
}
