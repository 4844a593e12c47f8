//! The limits that keep the memory for one file bounded.

use super::node::{Element, Key, Value};
use crate::base::{Diagnostic, Place};

/// The size of one file. 20,000 entries of 1 KiB take about half of it.
pub const MAX_BYTES: usize = 64 << 20;
/// Keys and values in one file. An entry of a manifest has about ten.
pub const MAX_NODES: usize = 1_000_000;
/// Lists and maps inside each other. It also bounds the recursion of all code that walks a document.
pub const MAX_DEPTH: usize = 64;
/// The memory that the copies for one file's anchors and aliases may take.
pub const MAX_COPIED_BYTES: usize = 32 << 20;

/// What one copy of a node costs.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub bytes: usize,
    /// How many lists and maps lie inside each other.
    pub depth: usize,
}

impl Size {
    pub fn of(node: &Element) -> Self {
        let mut size = Self {
            bytes: size_of::<Element>(),
            depth: 0,
        };
        match &node.value {
            Value::String(text) => size.bytes += text.len(),
            Value::List(items) => {
                size.depth = 1;
                for item in items {
                    size.add_child(item);
                }
            }
            Value::Map(pairs) => {
                size.depth = 1;
                for (key, value) in pairs {
                    size.bytes += size_of::<Key>() + key.name.len();
                    size.add_child(value);
                }
            }
            _ => {}
        }
        size
    }

    fn add_child(&mut self, child: &Element) {
        let child = Self::of(child);
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

/// The bytes that the copies for anchors and aliases may still take.
pub struct CopyAllowance(pub usize);

impl CopyAllowance {
    pub fn spend(&mut self, size: Size, place: &Place) -> Result<(), Diagnostic> {
        self.0 = self.0.checked_sub(size.bytes).ok_or_else(|| {
            Diagnostic::error("anchors and aliases expand past the limit")
                .at(place)
                .help("use fewer, or split the file")
        })?;
        Ok(())
    }
}

pub fn too_deep(place: &Place) -> Diagnostic {
    let message = format!("lists and maps are nested deeper than the limit of {MAX_DEPTH}");
    Diagnostic::error(message)
        .at(place)
        .help("check for brackets that are never closed")
}
