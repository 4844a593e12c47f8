//! The daemon, and its side of cluster mode.

mod agent;
pub mod daemon;
