//! What must run after the files have changed, and in which order.

pub mod actions;
pub mod from_paths;
pub mod needs_drain;
pub mod policy;
pub mod readers;
pub mod switches;
pub mod unread;
