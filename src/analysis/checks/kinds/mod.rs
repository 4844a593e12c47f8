//! One module for each kind of file. To add a kind, write its module and list it here.

mod accounts;
mod certificates;
mod cni;
mod compressed;
pub mod containerd;
mod containerd_hosts;
mod containerd_keys;
mod containers;
mod credential_provider;
mod format;
mod fstab;
mod identity;
mod modules;
mod pull_secret;
mod registries;
mod script;
mod signature_policy;
mod skipped_names;
mod static_pod;
mod static_pod_keys;
mod sudoers;
mod sysctl;
mod systemd_conf;
mod systemd_keys;

pub use containerd::imports as containerd_imports;
pub use format::Format;

use mcfgd_core::base::Diagnostics;

use super::file::File;

/// These run on every file. They look at its path, its mode and at most its first line.
pub const PATH_CHECKS: [fn(&File, &mut Diagnostics); 4] = [
    compressed::check,
    skipped_names::check,
    identity::check,
    script::check,
];

/// A file has the first of these formats that applies to it.
pub const FORMATS: &[Format] = &[
    containerd_hosts::FORMAT,
    containerd::FORMAT,
    registries::FORMAT,
    signature_policy::FORMAT,
    pull_secret::FORMAT,
    containers::CRIO,
    containers::STORAGE,
    containers::OTHER_TOML,
    containers::OTHER_JSON,
    containers::OTHER_YAML,
    cni::FORMAT,
    static_pod::FORMAT,
    credential_provider::FORMAT,
    sysctl::FORMAT,
    modules::MODULES_LOAD,
    modules::MODPROBE,
    fstab::FORMAT,
    systemd_conf::FORMAT,
    certificates::FORMAT,
    accounts::FORMAT,
    sudoers::FORMAT,
];
