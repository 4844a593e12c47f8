//! Whether the kubelet will start with a configuration.

pub mod any_release;
pub mod formats;
pub mod gates;
pub mod problem;
pub mod rules;
pub mod run;
pub mod state_files;
pub mod values;
