//! What else systemd does when it stops or restarts a unit.

use std::collections::BTreeSet;

use super::{
    index::SYSTEM_FOLDERS,
    load::{Unit, load},
    value::boolean,
};
use crate::base::{HostPath, Tree};

/// A restart of a unit that these name is passed on to the unit that names it.
const DEPENDENCIES: [&str; 4] = ["Requires", "Requisite", "BindsTo", "PartOf"];

impl Unit {
    /// The `KillMode=` in force.
    pub fn kill_mode(&self) -> &str {
        let is_known =
            |value: &str| ["control-group", "mixed", "process", "none", ""].contains(&value);
        match self.last("Service", "KillMode", is_known) {
            Some(directive) if !directive.value.is_empty() => &directive.value,
            _ => "control-group",
        }
    }

    /// Whether it has no process of its own to stop, as it only runs its commands.
    pub fn is_oneshot(&self) -> bool {
        self.last("Service", "Type", |_| true)
            .is_some_and(|directive| directive.value == "oneshot")
    }

    /// The folders that systemd empties when it restarts the unit.
    pub fn folders_lost_in_restart(&self) -> Vec<HostPath> {
        let is_known = |value: &str| value == "restart" || boolean(value).is_some();
        let preserve = self.last("Service", "RuntimeDirectoryPreserve", is_known);
        if preserve.is_some_and(|directive| boolean(&directive.value) != Some(false)) {
            return Vec::new();
        }
        let lines = self.list("Service", "RuntimeDirectory").into_iter();
        lines
            .flat_map(|directive| directive.value.split_whitespace())
            .filter_map(|word| word.trim_matches(['"', '\'']).split(':').next())
            .map(|name| HostPath::clean("/run").join(name))
            .collect()
    }

    /// Unlike other lists, these are not reset by an empty assignment.
    fn dependencies(&self, tree: &dyn Tree) -> Vec<String> {
        let named = DEPENDENCIES
            .iter()
            .flat_map(|key| self.assignments("Unit", key))
            .flat_map(|directive| directive.value.split_whitespace())
            .map(str::to_owned);
        let linked = SYSTEM_FOLDERS
            .iter()
            .map(|folder| HostPath::clean(folder).join(&format!("{}.requires", self.name)))
            .filter_map(|folder| tree.list(&folder).ok()?);
        named.chain(linked.flatten()).collect()
    }
}

/// Each name whose restart also restarts the unit `name`, its own among them. A unit that cannot be read adds none.
pub fn restarted_by(tree: &dyn Tree, name: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut pending = vec![name.to_owned()];
    while let Some(name) = pending.pop() {
        if names.insert(name.clone())
            && let Ok(Some(unit)) = load(tree, &name)
        {
            pending.extend(unit.dependencies(tree));
            pending.push(unit.name);
            pending.extend(unit.aliases);
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Overlay;

    #[test]
    fn a_restart_is_passed_on_through_every_kind_of_requirement() {
        let tree = Overlay::of(&[
            (
                "/etc/systemd/system/a.service",
                "[Unit]\nRequires=b.service\nRequires=\nWants=x.service\nAfter=y.service",
            ),
            ("/etc/systemd/system/a.service.requires/e.service", "link"),
            (
                "/etc/systemd/system/b.service",
                "[Unit]\nPartOf=c.service a.service\nBindsTo=d.service",
            ),
        ]);
        let expected = ["a", "b", "c", "d", "e"].map(|name| format!("{name}.service"));
        assert_eq!(restarted_by(&tree, "a.service"), expected.into());
    }
}
