//! Whether a node's pods survive a change of the kubelet's settings.
//!
//! A kubelet admits its running pods again each time it starts, and it evicts pods as soon as the node is past a
//! threshold. A rollback cannot bring such pods back, so both are worked out beforehand.

mod admission;
mod allocatable;
mod eviction;
mod pod;
pub mod remote;
pub mod reservations;

mod resources;
mod verdict;
mod workload;

pub use allocatable::allocatable;
pub use pod::Pod;
pub use resources::Resource;
pub use verdict::{Forecast, forecast, matters};
pub use workload::{Capacity, Level, Signal, Usage, Workload};
