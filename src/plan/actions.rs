//! Combines the policies of all changed paths into one ordered list.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    base::{Diagnostic, HostPath},
    kubelet,
    model::Action,
    settings::OWN_UNIT,
};

/// What systemd says of a unit.
#[derive(Clone, Debug, Default)]
pub struct UnitFacts {
    pub load_state: String,
    pub can_reload: bool,
    /// When it was last started, in microseconds since boot.
    pub started: u64,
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
pub struct Actions(Vec<PlannedAction>);

impl Actions {
    pub fn ask(&mut self, action: &Action, reason: &str) {
        match self.0.iter_mut().find(|planned| planned.action == *action) {
            _ if *action == Action::None => {}
            Some(planned) => planned.reasons.extend([reason.to_owned()]),
            None => self.0.push(PlannedAction {
                action: action.clone(),
                reasons: [reason.to_owned()].into(),
            }),
        }
    }

    /// Adds `action` unless a policy has asked for it.
    pub fn imply(&mut self, action: Action, why: &str) {
        if !self.has(&action) {
            self.ask(&action, &format!("implied: {why}"));
        }
    }

    pub fn has(&self, action: &Action) -> bool {
        self.0.iter().any(|planned| planned.action == *action)
    }

    pub fn units(&self) -> BTreeSet<String> {
        self.0
            .iter()
            .filter_map(|planned| planned.action.unit())
            .map(str::to_owned)
            .collect()
    }

    /// The actions in order, and the units whose restarts or reloads a Reboot replaced.
    pub fn finish(mut self) -> (Vec<PlannedAction>, BTreeSet<String>) {
        let mut replaced = BTreeSet::new();
        if self.has(&Action::Reboot) {
            replaced = self.units();
            self.0.retain(|planned| planned.action.is_disruptive());
            self.imply(Action::Drain, "pods leave before a reboot");
        }
        let restarted = |unit: &String| self.has(&Action::Restart(unit.clone()));
        let needless: Vec<_> = self
            .units()
            .into_iter()
            .filter(restarted)
            .map(Action::Reload)
            .collect();
        self.0.retain(|planned| !needless.contains(&planned.action));
        self.0.sort_by_cached_key(|planned| {
            (
                rank(&planned.action),
                planned.action.unit().map(str::to_owned),
            )
        });
        (self.0, replaced)
    }
}

/// The kubelet follows the services that it relies on, and mcfgd's own restart comes last.
fn rank(action: &Action) -> u8 {
    match (action, action.unit()) {
        (Action::None | Action::Drain, _) => 0,
        (Action::DaemonReload, _) => 1,
        (_, Some(kubelet::UNIT)) => 3,
        (_, Some(OWN_UNIT)) => 4,
        (Action::Reload(_) | Action::Restart(_), _) => 2,
        (Action::Reboot, _) => 5,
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
        asked.iter().for_each(|action| actions.ask(action, "test"));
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
