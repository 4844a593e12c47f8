//! What the operator's `cluster` commands find out and do. `cli` prints the results.

pub mod install;
pub mod pools;
mod workloads;
