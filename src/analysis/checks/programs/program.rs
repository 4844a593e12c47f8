//! Each program with a checker, and how that is run.

use mcfgd_core::base::{HostPath, Kind, Tree};

use super::includes::{self, Include};

pub struct Program {
    /// The name of the checker's binary.
    pub name: &'static str,
    /// Where its main file may be. The first that exists counts.
    pub configurations: &'static [&'static str],
    /// The arguments before the main file's path, and those after it.
    pub leading_arguments: &'static [&'static str],
    pub trailing_arguments: &'static [&'static str],
    /// The includes in a file's text.
    pub includes: fn(file: &HostPath, text: &str) -> Vec<Include>,
}

pub static PROGRAMS: [Program; 4] = [
    Program {
        name: "sshd",
        configurations: &["/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"],
        leading_arguments: &["-t", "-f"],
        trailing_arguments: &[],
        includes: includes::of_sshd,
    },
    Program {
        name: "visudo",
        configurations: &["/etc/sudoers", "/usr/etc/sudoers"],
        leading_arguments: &["-c", "-f"],
        trailing_arguments: &[],
        includes: includes::of_sudo,
    },
    Program {
        name: "chronyd",
        configurations: &["/etc/chrony/chrony.conf", "/etc/chrony.conf"],
        leading_arguments: &["-p", "-f"],
        trailing_arguments: &[],
        includes: includes::of_chrony,
    },
    Program {
        name: "containerd",
        configurations: &["/etc/containerd/config.toml"],
        leading_arguments: &["--config"],
        trailing_arguments: &["config", "dump"],
        includes: includes::of_containerd,
    },
];

/// The same as systemd's search path for services.
const BINARY_FOLDERS: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

impl Program {
    /// The checker's binary, if the node has it.
    pub fn binary(&self, tree: &dyn Tree) -> Option<HostPath> {
        let mut paths = BINARY_FOLDERS
            .iter()
            .map(|folder| HostPath::clean(folder).join(self.name));
        paths.find(|path| matches!(tree.target_kind(path), Ok(Some(Kind::File))))
    }
}
