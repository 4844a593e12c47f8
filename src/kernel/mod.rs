//! The kernel's settings as systemd applies them from files: sysctls, and modules to load.
//!
//! Nothing here changes the kernel. The node is seen only through a [`Tree`](crate::base::Tree) and a [`Kernel`].

mod drop_ins;
mod missing_key;
mod modules;
mod running;
mod sysctl;
mod sysctl_change;
mod sysctl_key;

pub use drop_ins::{AppliedFiles, COMMENT_MARKS, Line, MODULES_LOAD, SYSCTL};
pub use missing_key::{Absence, why_missing};
pub use modules::{Lookup, ModuleIndex, ModuleLoad, normalized};
pub use running::{Kernel, Reading};
pub use sysctl::{Assignment, Effective, SysctlLine, Sysctls, integers, is_same_value};
pub use sysctl_change::{Liveness, Purpose, SysctlChange, is_met};
pub use sysctl_key::SysctlKey;
