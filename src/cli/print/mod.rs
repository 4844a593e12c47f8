//! All output. Results go to standard output, diagnostics and progress to standard error, and users' text
//! reaches either only with its control characters spelt out.

mod diagnostic;
pub mod diff;
mod excerpt;
mod manifests;
mod output;
mod page;
pub mod plan;
mod progress;
mod style;
pub mod warned;

pub use self::{
    diagnostic::{diagnostic, diagnostics, refusal, unquoted},
    manifests::manifests,
    output::{json, out, was_lost},
    page::Page,
    progress::progress,
    style::{BAD, BOLD, DIM, GOOD, WARN},
};
