//! What is wrong with a change. Each file has the checks on one subject.

pub mod containerd;
pub mod contents;
pub mod kernel_defaults;
pub mod kubelet;
pub mod lockout;
pub mod paths;
pub mod private;
pub mod programs;
pub mod running_pods;
pub mod shutdown;
pub mod units;
pub mod without_node;
