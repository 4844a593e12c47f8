//! Cluster mode. A controller renders each pool and says, by an annotation, which rendering each node should
//! have; the node's agent fetches it and reports by annotations. The API server is the only store.
//!
//! `controller` and `commands` are the two programs here. The other modules are what they share with the agent.

pub mod annotations;
mod backoff;
mod catalog;
pub mod commands;
mod controller;
mod crd;
mod defaults;
pub mod delivery;
mod details;
mod exposure;
mod forecast;
mod membership;
mod namespace;
mod node;
mod object;
mod outline;
mod rendered;
mod requests;
mod view;

pub use backoff::Backoff;
pub use controller::{Metrics as ControllerMetrics, run as run_controller};
pub use defaults::Workers;
pub use details::Details;
pub use node::Occupancy;
pub use requests::Retry;
