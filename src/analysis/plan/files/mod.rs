//! Which files change: what each path should hold, what it holds now, and what mcfgd owns.

pub mod accounts;
pub mod change;
pub mod compare;
pub mod disk;
pub mod file_patches;
pub mod folders;
pub mod layout;
pub mod ostree;
pub mod patches;
mod pod_marks;
pub mod ssh_keys;
pub mod static_pod_patches;
pub mod static_pods;
pub mod supervisor_copies;
pub mod survey;
mod toml_merge;
