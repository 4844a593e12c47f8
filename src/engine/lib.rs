//! Carries a plan out, proves it or undoes it, and remembers what was done.

pub mod reconcile;
pub mod store;
