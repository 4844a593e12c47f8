//! Combines the policies of all changed paths into one ordered list.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{Diagnostic, HostPath},
    model::Action,
};
use serde::{Deserialize, Serialize};

use crate::{kubelet, settings::OWN_UNIT};

/// What systemd says of a unit.
#[derive(Clone, Debug, Default)]
pub struct UnitFacts {
    pub load_state: String,
    pub can_reload: bool,
    /// When it was last started, in microseconds since boot.
    pub started: u64,
    pub is_running: bool,
    pub needs_reload: bool,
    pub drop_ins: Vec<String>,
}

impl UnitFacts {
    /// Whether systemd has yet to read the drop-in at `path`. `NeedDaemonReload` misses a unit's first one.
    pub fn has_not_loaded(&self, path: &HostPath, exists: bool) -> bool {
        self.needs_reload
            || (exists
                && !self
                    .drop_ins
                    .iter()
                    .any(|loaded| HostPath::clean(loaded).name() == path.name()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedAction {
    #[serde(flatten)]
    pub action: Action,
    /// The policies that asked for it, or why it is implied.
    pub reasons: BTreeSet<String>,
}

#[derive(Default)]
pub struct Actions {
    planned: Vec<PlannedAction>,
    /// Each policy's actions, in the order in which it lists them.
    orders: Vec<Vec<Action>>,
    /// systemd must read a changed drop-in before any unit is restarted.
    reloads_first: bool,
}

impl Actions {
    /// Adds the actions of one policy.
    pub fn ask(&mut self, listed: &[Action], reason: &str) {
        for action in listed {
            self.add(action, reason);
        }
        if !self.orders.iter().any(|order| order == listed) {
            self.orders.push(listed.to_vec());
        }
    }

    /// Adds `action` unless a policy has asked for it.
    pub(crate) fn imply(&mut self, action: Action, why: &str) {
        self.reloads_first |= action == Action::DaemonReload;
        if !self.has(&action) {
            self.add(&action, &format!("implied: {why}"));
        }
    }

    fn add(&mut self, action: &Action, reason: &str) {
        if *action == Action::None {
            return;
        }
        match self
            .planned
            .iter_mut()
            .find(|planned| planned.action == *action)
        {
            Some(planned) => planned.reasons.extend([reason.to_owned()]),
            None => self.planned.push(PlannedAction {
                action: action.clone(),
                reasons: [reason.to_owned()].into(),
            }),
        }
    }

    pub fn has(&self, action: &Action) -> bool {
        self.planned.iter().any(|planned| planned.action == *action)
    }

    /// Whether the pods leave first.
    pub fn drains(&self) -> bool {
        self.has(&Action::Drain) || self.has(&Action::Reboot)
    }

    pub fn restarted(&self) -> BTreeSet<String> {
        let mut units = self.units();
        units.retain(|unit| self.has(&Action::Restart(unit.clone())));
        units
    }

    pub fn units(&self) -> BTreeSet<String> {
        let units = self
            .planned
            .iter()
            .filter_map(|planned| planned.action.unit());
        units.map(str::to_owned).collect()
    }

    /// The actions in order, and the units whose restarts or reloads a Reboot replaced.
    pub fn finish(mut self) -> (Vec<PlannedAction>, BTreeSet<String>) {
        let mut replaced = BTreeSet::new();
        if self.has(&Action::Reboot) {
            replaced = self.units();
            self.planned
                .retain(|planned| planned.action.is_disruptive());
            self.imply(Action::Drain, "pods leave before a reboot");
        }
        for unit in self.units() {
            self.let_restart_replace_reload(unit);
        }
        (self.into_order(), replaced)
    }

    fn let_restart_replace_reload(&mut self, unit: String) {
        let reload = Action::Reload(unit.clone());
        let restart = Action::Restart(unit);
        if !self.has(&restart) {
            return;
        }
        self.planned.retain(|planned| planned.action != reload);
        for listed in self.orders.iter_mut().flatten() {
            if *listed == reload {
                listed.clone_from(&restart);
            }
        }
    }

    /// Keeps every policy's order. The usual order decides the rest, and also where two policies contradict.
    fn into_order(mut self) -> Vec<PlannedAction> {
        self.planned.sort_by_cached_key(|planned| {
            (
                turn(&planned.action),
                planned.action.unit().map(str::to_owned),
            )
        });
        let mut ordered = Vec::new();
        while !self.planned.is_empty() {
            let next = self
                .planned
                .iter()
                .position(|planned| self.may_go_next(&planned.action));
            ordered.push(self.planned.remove(next.unwrap_or(0)));
        }
        ordered
    }

    fn may_go_next(&self, action: &Action) -> bool {
        let is_listed_later = |order: &Vec<Action>| {
            let mut earlier = order.iter().take_while(|listed| *listed != action);
            order.contains(action) && earlier.any(|listed| self.has(listed))
        };
        match action {
            // The drain comes before the files are written, and a static pod follows them, wherever they are listed.
            Action::Drain | Action::RestartStaticPod(_) => true,
            Action::DaemonReload if self.reloads_first => true,
            _ => !self.orders.iter().any(is_listed_later),
        }
    }
}

/// The usual order, for actions that no policy puts in an order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Drain,
    /// It happens as the files are written.
    StaticPod,
    DaemonReload,
    Service,
    /// It relies on the other services.
    Kubelet,
    Mcfgd,
    Reboot,
}

fn turn(action: &Action) -> Turn {
    match (action, action.unit()) {
        (Action::None | Action::Drain, _) => Turn::Drain,
        (Action::RestartStaticPod(_), _) => Turn::StaticPod,
        (Action::DaemonReload, _) => Turn::DaemonReload,
        (_, Some(unit)) if kubelet::is_kubelet_unit(unit) => Turn::Kubelet,
        (_, Some(OWN_UNIT)) => Turn::Mcfgd,
        (Action::Reload(_) | Action::Restart(_), _) => Turn::Service,
        (Action::Reboot, _) => Turn::Reboot,
    }
}

/// Why systemd could not do `action`.
pub fn check(action: &Action, units: &BTreeMap<String, UnitFacts>) -> Result<(), Diagnostic> {
    let Some((name, facts)) = action.unit().and_then(|unit| units.get_key_value(unit)) else {
        return Ok(());
    };
    let (cause, remedy) = match (facts.load_state.as_str(), action) {
        ("not-found", _) => ("does not exist on this node", "correct `serviceName`"),
        ("masked", _) => (
            "is masked on this node",
            "take the action out of the policy",
        ),
        ("loaded", Action::Reload(_)) if !facts.can_reload => ("cannot reload", "use a Restart"),
        _ => return Ok(()),
    };
    Err(Diagnostic::error(format!("a policy asks for {action}, but {name} {cause}")).help(remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn combine(asked: &[Action]) -> (Vec<String>, Vec<String>) {
        let mut actions = Actions::default();
        for action in asked {
            actions.ask(std::slice::from_ref(action), "test");
        }
        let (planned, replaced) = actions.finish();
        (
            planned
                .iter()
                .map(|planned| planned.action.to_string())
                .collect(),
            replaced.into_iter().collect(),
        )
    }

    #[test]
    fn actions_combine_in_a_fixed_order_without_repeats() {
        let restart = |unit: &str| Action::Restart(format!("{unit}.service"));
        let reload = |unit: &str| Action::Reload(format!("{unit}.service"));
        let mut asked = vec![
            restart("mcfgd"),
            restart("kubelet"),
            reload("z"),
            reload("a"),
            Action::None,
        ];
        asked.extend([
            restart("z"),
            Action::DaemonReload,
            restart("kubelet"),
            Action::Drain,
        ]);
        let expected = "Drain, DaemonReload, Reload a.service, Restart z.service, Restart kubelet.service, Restart mcfgd.service";
        assert_eq!(combine(&asked).0.join(", "), expected);
        asked.reverse();
        assert_eq!(combine(&asked).0.join(", "), expected);
    }

    /// A word in capitals is a Restart of that unit, and one in small letters a Reload.
    fn order_of(policies: &[&str], mut actions: Actions) -> String {
        let action = |word: &str| match word {
            "drain" => Action::Drain,
            "systemd" => Action::DaemonReload,
            _ if word == word.to_lowercase() => Action::Reload(word.to_owned()),
            _ => Action::Restart(word.to_lowercase()),
        };
        for policy in policies {
            actions.ask(&Vec::from_iter(policy.split(' ').map(action)), "test");
        }
        let ordered = actions.finish().0.into_iter();
        Vec::from_iter(ordered.map(|planned| planned.action.to_string())).join(", ")
    }

    #[test]
    fn each_policy_keeps_its_order() {
        for (policies, expected) in [
            (&["Z A"][..], "Restart z, Restart a"),
            (&["KUBELET.SERVICE A"], "Restart kubelet.service, Restart a"),
            (
                &["Z M", "M A", "B"],
                "Restart b, Restart z, Restart m, Restart a",
            ),
            (&["z A", "Z"], "Restart z, Restart a"),
            (&["Z systemd drain"], "Drain, Restart z, DaemonReload"),
            (&["Z A", "A Z"], "Restart a, Restart z"),
        ] {
            assert_eq!(order_of(policies, Actions::default()), expected);
        }
    }

    #[test]
    fn a_changed_drop_in_is_read_before_any_restart() {
        let mut actions = Actions::default();
        actions.imply(Action::DaemonReload, "a drop-in changed");
        assert_eq!(order_of(&["Z systemd"], actions), "DaemonReload, Restart z");
    }

    #[test]
    fn a_reboot_replaces_the_rest_and_drains_first() {
        let (actions, replaced) = combine(&[
            Action::Restart("a.service".into()),
            Action::Reboot,
            Action::DaemonReload,
        ]);
        assert_eq!(actions, ["Drain", "Reboot"]);
        assert_eq!(replaced, ["a.service"]);
    }
}
