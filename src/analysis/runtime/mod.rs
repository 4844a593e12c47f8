//! The container runtime, known from its files, and the changes that its running containers would not survive.

mod hazard;
mod setup;
#[cfg(test)]
mod tests;

pub use hazard::{Harm, Hazard, hazards};
