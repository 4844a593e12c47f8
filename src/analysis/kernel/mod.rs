//! The kernel's settings as systemd applies them from files: sysctls, and modules to load.
//!
//! Nothing here changes the kernel. The node is seen only through a [`Tree`](mcfgd_core::base::Tree) and a [`Kernel`].

mod drop_ins;
mod missing_key;
mod modules;
mod running;
mod sysctl;
mod sysctl_change;

pub(crate) use drop_ins::{AppliedFiles, COMMENT_MARKS};
pub use drop_ins::{Line, MODULES_LOAD, SYSCTL};
pub(crate) use missing_key::{Absence, misspelt_name, why_missing};
pub(crate) use modules::{Lookup, normalized};
pub use modules::{ModuleIndex, loaded_module};
pub use running::{Kernel, Reading};
pub use sysctl::{Assignment, Effective, Sysctls, integers};
pub(crate) use sysctl::{SysctlLine, is_same_value};
pub use sysctl_change::is_met;
pub use sysctl_change::{Liveness, liveness, value_to_restore, value_to_roll_back};
