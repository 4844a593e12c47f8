//! The real node, the daemon, its side of cluster mode, and the pod that installs it.

mod agent;
pub mod daemon;
pub mod live;
pub mod pod;
