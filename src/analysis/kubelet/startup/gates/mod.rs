//! Feature gates. The kubelet does not start with a gate that it lacks, with one that is set against its lock, or
//! with one that is on while a gate that it depends on is off.

mod check;
mod table;

pub use check::{check_dependencies, check_each};
pub use table::is_on;
