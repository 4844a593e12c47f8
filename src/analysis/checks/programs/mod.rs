//! The programs that can check their own configuration. This prepares their input and reads their answer.
//!
//! A checker must see the files as they will be, before any is live. So a program's configuration and all that
//! it includes are copied to a private folder, with each include rewritten to point at its copy.

mod answer;
mod includes;
mod program;
mod staging;
#[cfg(test)]
mod tests;

pub use answer::{Answer, Case, judge};
pub use program::{PROGRAMS, Program};
pub use staging::Staging;
