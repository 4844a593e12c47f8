//! The configuration of systemd itself. Its `DefaultEnvironment=` reaches every unit.

use std::io;

use super::{
    files::{conf_files, read},
    syntax::{self, Directive},
};
use crate::base::{HostPath, Tree};

/// systemd reads the first of these that exists.
pub const MANAGER_FILES: [&str; 4] = [
    "/etc/systemd/system.conf",
    "/run/systemd/system.conf",
    "/usr/local/lib/systemd/system.conf",
    "/usr/lib/systemd/system.conf",
];

pub fn manager_folders() -> Vec<HostPath> {
    MANAGER_FILES
        .iter()
        .map(|file| HostPath::clean(&format!("{file}.d")))
        .collect()
}

pub fn default_environment(tree: &dyn Tree) -> io::Result<Vec<Directive>> {
    let mut directives = Vec::new();
    for file in MANAGER_FILES.map(HostPath::clean) {
        if let Some(content) = read(tree, &file)? {
            directives = syntax::directives(&file, &content);
            break;
        }
    }
    for file in conf_files(tree, &manager_folders())? {
        directives.extend(syntax::directives(
            &file,
            &read(tree, &file)?.unwrap_or_default(),
        ));
    }
    directives.retain(|directive| {
        &*directive.section == "Manager" && directive.key == "DefaultEnvironment"
    });
    Ok(directives)
}
