//! Manifests made to order, so that nobody has to write base64 or a policy by hand.

mod bundle;
mod enable;
mod files;
mod set;

pub use enable::{enable, enable_for};
pub use files::{LocalFile, usual_mode, wrap};
pub use set::{SetRequest, set};
