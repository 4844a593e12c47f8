//! Debian's packages, fetched when a test needs them.

use std::{path::Path, process::Command};

use crate::harness::Process;

/// Unpacks `packages`, whose names are separated by spaces, into `root`. Their scripts are not run.
pub fn unpack(packages: &str, root: &Path) {
    let downloads = tempfile::tempdir().unwrap();
    let script = r#"apt-get -qq download $1 2>/dev/null || (apt-get -qq update && apt-get -qq download $1)
        for package in *.deb; do dpkg --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$2"; done"#;
    let mut command = Command::new("bash");
    command
        .args(["-eo", "pipefail", "-c", script, "unpack", packages])
        .arg(root)
        .current_dir(&downloads);
    Process::start(command, "").wait().success();
}
