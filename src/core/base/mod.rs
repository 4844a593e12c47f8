//! Values that every other module uses. Nothing here knows about Kubernetes or systemd.

mod content;
mod diagnostic;
mod digest;
mod duration;
mod mode;
mod path;
pub mod text;
mod tree;

pub use content::{Content, ContentSource, REFERENCE};
pub use diagnostic::{Diagnostic, Diagnostics, Place, Severity};
pub use digest::Digest;
pub use duration::duration;
pub use mode::is_world_readable;
pub use path::HostPath;
pub use tree::{Kind, Overlay, Planned, Tree};
