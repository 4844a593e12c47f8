//! Units that managed drop-ins turn on or off. For those, a Restart means "bring it to the state that it should have".

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{HostPath, Tree},
    model::Action,
    stored::Switch,
    unit::{self, Wish},
};

use super::actions::{Actions, UnitFacts};
use crate::{
    kubelet,
    plan::{Draft, PathChange},
    settings::OWN_UNIT,
};

/// Besides the kubelet's. The health gate must always see these come back, so they are only ever restarted.
pub const ESSENTIAL: [&str; 4] = [
    OWN_UNIT,
    "dbus.service",
    "dbus.socket",
    "dbus-broker.service",
];

#[derive(Default)]
pub struct Switches {
    /// Of the units that the policies name.
    pub units: BTreeMap<String, Switch>,
    /// As the ledger's.
    pub ran_before: BTreeMap<String, bool>,
    /// The units that a drop-in will have a say about.
    ruled: BTreeSet<String>,
}

impl Draft<'_> {
    pub(crate) fn switches(&self, units: &BTreeMap<String, UnitFacts>) -> Switches {
        let ledger = self.context.ledger;
        if units.is_empty() && ledger.ran_before.is_empty() {
            return Switches::default();
        }
        let before = wishes(self.before(), ledger.owned.keys());
        let after = wishes(self.layout.tree(), self.owned.keys());
        let mut switches = BTreeMap::new();
        for (name, facts) in units {
            let was_running = facts.is_running;
            let ran_before = ledger.ran_before.get(name).copied();
            let runs = match (before.get(name), after.get(name)) {
                // A unit that someone has stopped stays stopped.
                (None, None) | (Some(Wish::On), Some(Wish::On)) => continue,
                (_, Some(wish)) => *wish == Wish::On,
                (Some(Wish::On), None) => was_running && ran_before != Some(false),
                (Some(Wish::Off), None) => ran_before.unwrap_or(was_running),
            };
            let is_essential = kubelet::is_kubelet_unit(name) || ESSENTIAL.contains(&name.as_str());
            if !is_essential || (was_running && runs) {
                switches.insert(name.clone(), Switch { was_running, runs });
            }
        }
        let mut ran_before = ledger.ran_before.clone();
        ran_before.retain(|name, _| after.contains_key(name));
        Switches {
            units: switches,
            ran_before,
            ruled: after.into_keys().collect(),
        }
    }
}

impl Switches {
    /// Whether `action` would only disturb a unit that runs and stays on, for a drop-in of a target.
    pub fn is_needless(&self, action: &Action, change: &PathChange) -> bool {
        let of_a_target = change
            .drop_in
            .as_ref()
            .is_some_and(|it| it.ends_with(".target"));
        of_a_target && self.of(action).is_some_and(|it| it.was_running && it.runs)
    }

    pub fn stops(&self, action: &Action) -> bool {
        self.of(action).is_some_and(|switch| !switch.runs)
    }

    fn of(&self, action: &Action) -> Option<&Switch> {
        match action {
            Action::Restart(name) => self.units.get(name),
            _ => None,
        }
    }

    /// Keeps the units whose state `actions` do set, and says so in the actions' reasons.
    pub fn settle(&mut self, actions: &mut Actions, tree: &dyn Tree) {
        let restarted = actions.restarted();
        self.units
            .retain(|name, it| restarted.contains(name) && !(it.was_running && it.runs));
        for (name, switch) in self.units.clone() {
            let effect = match (switch.was_running, switch.runs) {
                (_, true) => "this starts it",
                (true, false) => "this only stops it",
                (false, false) => "it stays stopped",
            };
            actions.ask(&[Action::Restart(name.clone())], effect);
            if self.ruled.contains(&name) {
                self.ran_before
                    .entry(name.clone())
                    .or_insert(switch.was_running);
            }
            // The health gate knows a unit by its own name, and this may be an alias.
            if let Ok(Some(loaded)) = unit::load(tree, &name) {
                self.units.insert(loaded.name().to_owned(), switch);
            }
        }
    }
}

/// By the unit's name. Off wins, as a wanted unit whose condition fails does not start.
fn wishes<'a>(
    tree: &dyn Tree,
    paths: impl Iterator<Item = &'a HostPath>,
) -> BTreeMap<String, Wish> {
    let mut all = BTreeMap::new();
    for path in paths.filter(|path| unit::looks_like_drop_in(path)) {
        // The checks on drop-ins report one that cannot be read.
        let Ok(Some(bytes)) = tree.read(path) else {
            continue;
        };
        for (name, wish) in unit::wishes(path, &bytes) {
            let known = all.entry(name).or_insert(wish);
            *known = wish.max(*known);
        }
    }
    all
}
