//! Carries a plan out, proves it or undoes it, and remembers what was done.
//!
//! The decisions are pure: `admit` says whether a change may start, `machine` gives its next step, `state` has the
//! transitions, and `status` says how the node stands. `reconcile`, `driver`, `gate` and `later` carry them out on a
//! [`Host`], which is the real node or, in tests, the `simulation`.

pub mod admit;
pub mod driver;
mod fault;
pub mod gate;
mod host;
pub mod later;
pub mod machine;
mod marks;
mod reconcile;
mod report;
mod request;
pub mod rescue;
#[cfg(test)]
mod simulation;
mod state;
pub mod status;
pub mod store;

pub use self::{
    fault::Fault,
    host::{Event, Host, NextStart, Planning, Undoing},
    marks::Marks,
    reconcile::{finish, reconcile},
    report::{Outcome, Report},
    request::{Edit, Goal, Request},
    state::Transitions,
    status::{FileState, Status},
};
