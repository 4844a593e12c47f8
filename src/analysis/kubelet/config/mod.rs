//! What the kubelet will read: the base file, the snippets and the flags, merged as it merges them.

pub mod changes;
pub mod compare;
pub mod decode;
pub mod document;
pub mod effective;
pub mod files;
pub mod merge;
pub mod merge_before_1_32;
pub mod merged_view;
pub mod node_size;
pub mod show;
pub mod typed_setting;
