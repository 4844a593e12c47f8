//! Checks on the files of other programs, such as containerd's configuration or a sysctl.d file.
//!
//! Each kind of file has one module in `kinds`, which picks its files by path. A check is an error only where the
//! program is certain to reject or to ignore what the file asks for. Everything else is a warning.
//!
//! `programs` prepares and judges what the programs' own checkers are asked.
//!
//! Nothing here runs a program. The node is seen only through a [`Tree`](mcfgd_core::base::Tree).

mod checker;
mod file;
mod kinds;
mod parse;
pub mod programs;
mod schema;
#[cfg(test)]
mod tests;

pub use checker::{Candidate, Checker};
pub use file::Extent;
pub(crate) use kinds::containerd;

/// A path of each format, for property tests and the fuzzer.
pub const SAMPLE_PATHS: [&str; 16] = [
    "/etc/containerd/config.toml",
    "/etc/containerd/certs.d/a/hosts.toml",
    "/etc/containers/registries.conf",
    "/etc/containers/policy.json",
    "/etc/crio/crio.conf",
    "/etc/cni/net.d/a.conflist",
    "/var/lib/kubelet/config.json",
    "/etc/credential-provider.yaml",
    "/etc/kubernetes/manifests/a.yaml",
    "/etc/sysctl.d/a.conf",
    "/etc/modules-load.d/a.conf",
    "/etc/fstab",
    "/etc/systemd/journald.conf",
    "/etc/ssl/certs/a.pem",
    "/etc/passwd",
    "/etc/sudoers",
];
