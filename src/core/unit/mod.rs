//! systemd's unit files as systemd reads them: syntax, drop-in order, command lines, and which paths are units.
//!
//! Nothing here talks to systemd. The machine is seen only through a [`Tree`](crate::base::Tree).

mod command;
mod drop_in;
mod environment;
mod exec;
mod files;
mod glob;
mod index;
mod install;
mod keys;
mod load;
mod manager;
mod merged;
mod name;
mod paths;
mod specifier;
mod stopping;
mod syntax;
#[cfg(test)]
mod tests;
mod unknown;
mod value;
mod variables;
mod wish;
mod words;

pub use command::CommandLine;
pub use drop_in::{check_against_release, check_drop_in, check_without_unit};
pub use glob::expand as expand_glob;
pub use index::existing_services;
pub use install::{InstallState, install_state};
pub use load::{ExecStart, inputs, load};
pub use merged::{check_merged, check_merged_change};
pub use name::check_name;
pub use paths::{PathRole, SearchPaths, looks_like_drop_in};
pub use stopping::restarted_by;
pub use syntax::{Item, Line, lines};
pub use value::ValueKind;
pub use wish::{NEVER_HOLDS, Wish, wishes};
