//! What a node's programs will make of its files, and the plan of a change. Nothing here has a side effect.

pub mod checks;
pub mod generate;
pub mod kernel;
pub mod kubelet;
pub mod plan;
pub mod runtime;
pub mod settings;
