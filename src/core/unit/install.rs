//! Whether a unit is enabled, as `systemctl is-enabled` would say.

use std::{fmt, io};

use super::{
    index::SYSTEM_FOLDERS,
    load::{Unit, load},
    paths::DEPENDENCY_FOLDERS,
};
use crate::base::{HostPath, Kind, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstallState {
    Missing,
    Masked,
    Enabled,
    Disabled,
    /// It has no `[Install]` rules, so it can be neither enabled nor disabled.
    Static,
}

impl fmt::Display for InstallState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "missing",
            Self::Masked => "masked",
            Self::Enabled => "enabled",
            Self::Disabled => "disabled",
            Self::Static => "static",
        })
    }
}

/// An alias has the state of its unit.
pub fn install_state(tree: &dyn Tree, name: &str) -> io::Result<InstallState> {
    let Some(unit) = load(tree, name)? else {
        return Ok(InstallState::Missing);
    };
    let has_rules = ["WantedBy", "RequiredBy", "UpheldBy", "Alias"]
        .iter()
        .any(|key| !unit.list("Install", key).is_empty());
    Ok(if unit.is_masked() {
        InstallState::Masked
    } else if is_linked_in(tree, &unit)? {
        InstallState::Enabled
    } else if has_rules {
        InstallState::Disabled
    } else {
        InstallState::Static
    })
}

/// Links that the OS ships under /usr do not count.
fn is_linked_in(tree: &dyn Tree, unit: &Unit) -> io::Result<bool> {
    let declared = Vec::from_iter(
        unit.list("Install", "Alias")
            .into_iter()
            .flat_map(|line| line.value.split_whitespace()),
    );
    for folder in SYSTEM_FOLDERS
        .iter()
        .filter(|folder| folder.starts_with("/etc/") || folder.starts_with("/run/"))
    {
        let folder = HostPath::clean(folder);
        for entry in tree.list(&folder)?.into_iter().flatten() {
            if unit.aliases.contains(&entry) && declared.contains(&entry.as_str()) {
                return Ok(true);
            }
            if DEPENDENCY_FOLDERS
                .iter()
                .any(|suffix| entry.ends_with(suffix))
            {
                for name in unit.aliases.iter().chain([&unit.name]) {
                    if let Some(Kind::Link(_)) =
                        tree.kind(&tree.locate(&folder.join(&entry).join(name))?)?
                    {
                        return Ok(true);
                    }
                }
            }
        }
    }
    Ok(false)
}
