//! A failed file operation, with its path and what to do about it.

use std::{fmt, io};

use mcfgd_core::base::{Diagnostic, HostPath};
use rustix::io::Errno;

#[derive(Debug, thiserror::Error)]
pub struct DiskError {
    verb: &'static str,
    path: HostPath,
    cause: io::Error,
}

impl DiskError {
    /// For `map_err`: "cannot `verb` `path`".
    pub fn of<E: Into<io::Error>>(verb: &'static str, path: &HostPath) -> impl FnOnce(E) -> Self {
        move |cause| Self {
            verb,
            path: path.clone(),
            cause: cause.into(),
        }
    }

    pub fn is_full(&self) -> bool {
        matches!(
            Errno::from_io_error(&self.cause),
            Some(Errno::NOSPC | Errno::DQUOT)
        )
    }

    fn remedy(&self) -> &'static str {
        match Errno::from_io_error(&self.cause) {
            Some(Errno::NOSPC | Errno::DQUOT) => "free space or inodes on that file system",
            Some(Errno::ROFS) => "make that file system writable",
            Some(Errno::ACCESS | Errno::PERM) if !rustix::process::geteuid().is_root() => {
                "run mcfgd as root, or try it on a scratch folder with --root"
            }
            Some(Errno::ACCESS | Errno::PERM) => {
                "check `lsattr` on the file and its folder, and the SELinux audit log"
            }
            Some(Errno::NOSYS) => {
                "mcfgd needs the openat2 system call: Linux 5.6 or later, and no filter against it"
            }
            _ => "check the path, the disk and the kernel's log",
        }
    }
}

impl fmt::Display for DiskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {} {}: {}", self.verb, self.path, self.cause)
    }
}

impl From<DiskError> for Diagnostic {
    fn from(error: DiskError) -> Self {
        Diagnostic::error(error.to_string()).help(error.remedy())
    }
}
