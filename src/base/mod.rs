//! Values that every other module uses. Nothing here knows about Kubernetes or systemd.

mod content;
mod diagnostic;
mod duration;
mod mode;
mod path;
pub mod text;
mod tree;

pub use content::{Content, Digest};
pub use diagnostic::{Diagnostic, Diagnostics, Place, Severity};
pub use duration::duration;
pub use mode::is_world_readable;
pub use path::HostPath;
pub use tree::{Kind, Overlay, Planned, Tree};
