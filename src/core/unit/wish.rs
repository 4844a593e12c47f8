//! Drop-ins that stand in for `systemctl enable` and `systemctl mask`.

use super::syntax;
use crate::base::HostPath;

/// The key and the value of a condition that keeps any unit from starting.
pub const NEVER_HOLDS: [&str; 2] = ["ConditionPathExists", "!/"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wish {
    /// A target wants the unit.
    On,
    /// The unit has the condition [`NEVER_HOLDS`].
    Off,
}

/// The units that the drop-in at `path` turns on or off.
pub fn wishes(path: &HostPath, bytes: &[u8]) -> Vec<(String, Wish)> {
    let folder = path.parent();
    let Some(unit) = folder
        .name()
        .strip_suffix(".d")
        .filter(|_| path.name().ends_with(".conf"))
    else {
        return Vec::new();
    };
    let mut wishes = Vec::new();
    let directives = syntax::directives(path, bytes);
    for directive in directives.iter().filter(|it| &*it.section == "Unit") {
        if directive.key == "Wants" && unit.ends_with(".target") {
            let names = directive.value.split_whitespace();
            wishes.extend(names.map(|name| (name.to_owned(), Wish::On)));
        } else if [directive.key.as_str(), directive.value.as_str()] == NEVER_HOLDS {
            wishes.push((unit.to_owned(), Wish::Off));
        }
    }
    wishes
}
