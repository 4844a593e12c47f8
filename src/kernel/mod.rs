//! The kernel's settings as systemd applies them from files: sysctls, and modules to load.
//!
//! Nothing here changes the kernel. The node is seen only through a [`Tree`](crate::base::Tree).

mod drop_ins;
mod sysctl;

pub use drop_ins::{COMMENT_MARKS, MODULES_LOAD, SYSCTL};
pub use sysctl::{Assignment, SysctlLine, Sysctls, integers, is_same_value};
