//! From manifests to a rendering, and the values that every other crate uses. Nothing here has a side effect.

pub mod base;
pub mod manifest;
pub mod model;
pub mod render;
pub mod stored;
pub mod unit;
pub mod yaml;
