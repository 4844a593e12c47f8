//! YAML and JSON, read as Kubernetes reads them, with the position of every value.
//!
//! serde-saphyr's parser supplies the syntax. What a scalar means, merges and limits are decided here, because
//! kubectl and the kubelet follow YAML 1.1, with some rules of their own.

mod builder;
mod field;
mod limits;
mod node;
mod parse;
mod scalar;
mod shape;
mod syntax_error;
#[cfg(test)]
mod tests;
mod write;

pub use builder::Repeats;
pub use field::{Field, Fields};
pub use node::{Element, Key, Value};
pub(crate) use parse::parse_embedded;
pub use parse::{parse, parse_all};
pub(crate) use shape::Shape;
pub use write::to_string;
