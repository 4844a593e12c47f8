//! What a KubeletConfiguration can say: its fields, their flags, and how their values are written.

pub mod fields;
pub mod flags;
pub mod go;
pub mod key;
pub mod quantity;
pub mod secrets;
pub mod types;
