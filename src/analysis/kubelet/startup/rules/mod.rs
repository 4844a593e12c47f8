//! Rules that the merged configuration must keep, most of them across several keys.

mod cgroups;
mod findings;
mod gated;
mod general;
mod memory;
mod node;
mod policies;
mod servers;
mod user_namespaces;

pub use node::Surroundings;

use super::problem::Problem;
use crate::kubelet::config::effective::Config;

/// `node` is `None` where there is no node to ask.
pub fn check(config: &Config, node: Option<&Surroundings>) -> Vec<Problem> {
    let mut found = findings::Findings {
        config,
        problems: Vec::new(),
    };
    gated::check(&mut found);
    general::check(&mut found);
    user_namespaces::check(&mut found, node);
    cgroups::check(&mut found);
    servers::check(&mut found);
    policies::check(&mut found);
    memory::check(&mut found, node);
    if let Some(node) = node {
        node::check(&mut found, node);
    }
    found.problems
}
