//! Where the kubelet is: the kind of host, its unit, and its command line.

pub mod command_line;
pub mod distribution;
pub mod facts;
pub mod inspect;
pub mod launcher;
pub mod platform_files;
pub mod recognise;
pub mod script_flags;
pub mod setup;
pub mod supervisor;
pub mod version;
pub mod wrapper;
