//! Whether a node's pods survive a change of the kubelet's settings.
//!
//! A kubelet admits its running pods again each time it starts, and it evicts pods as soon as the node is past a
//! threshold. A rollback cannot bring such pods back, so both are worked out beforehand.

mod admission;
mod allocatable;
mod eviction;
mod node;
mod pinned_memory;
mod placement;
mod pod;
mod preemption;
pub mod remote;
pub mod reservations;

mod resources;
mod restart;
mod sysctls;
mod verdict;
mod workload;

pub use allocatable::allocatable;
pub use node::Node;
pub use pod::Pod;
pub use preemption::{Replacement, Shortage};
pub use resources::Resource;
pub use restart::{crowded_out, rejected_at_start};
pub use verdict::{Forecast, forecast, matters};
pub use workload::{Capacity, Level, Signal, Usage, Workload};
