//! The real node, the daemon, and its side of cluster mode.

mod agent;
pub mod daemon;
pub mod live;
