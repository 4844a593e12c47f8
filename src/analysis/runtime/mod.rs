//! The container runtime, known from its files, and the changes that its running containers would not survive.

mod effective;
mod files;
mod hazard;
mod setup;
#[cfg(test)]
mod tests;

pub(crate) use effective::Effective;
pub use effective::{Release, containerd_binary};
pub(crate) use hazard::{Harm, Hazard, hazards};
pub(crate) use setup::{Runtime, physical};
