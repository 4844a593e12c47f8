//! Manifests made to order, so that nobody has to write base64 or a policy by hand.

mod bundle;
pub mod convert;
mod enable;
mod files;
mod set;
mod usual_policy;

pub use bundle::Encoding;
pub use enable::{enable, enable_for};
pub use files::{LocalFile, Request, usual_mode, wrap};
pub use set::{SetRequest, set};
