//! mcfgd configures immutable Kubernetes hosts from `MachineConfig` objects.
//!
//! The command line is the interface; this library offers only [`run`].

mod api;
mod base;
mod checks;
mod cli;
mod cluster;
mod daemon;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod generate;
mod host;
mod kernel;
mod kubelet;
mod manifest;
mod model;
mod plan;
mod reconcile;
mod render;
mod settings;
mod store;
mod unit;
mod yaml;

pub use cli::run;
