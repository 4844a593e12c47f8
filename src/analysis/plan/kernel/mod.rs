//! What a change does to the running kernel.

pub mod files;
pub mod modules;
pub mod sysctls;
