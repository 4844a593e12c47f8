//! From changed paths to the actions that their policies ask for.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::Action,
    stored::{Asked, Inactive},
    unit,
};

use super::{
    actions::{self, Actions},
    policy::policy_for,
    switches::Switches,
};
use crate::{
    plan::{Cause, Draft, Mode, PathChange, UnitFacts, Verb},
    settings::OWN_UNIT,
};

type Units = BTreeMap<String, UnitFacts>;

pub struct Disruption {
    pub actions: Actions,
    pub inactive: BTreeMap<HostPath, Inactive>,
    /// Paths written earlier whose policy runs now.
    pub late: Vec<HostPath>,
    pub switches: Switches,
}

/// What happens to the path whose policy runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Write,
    Removal,
    Repair,
}

impl Occasion {
    fn of(change: &PathChange) -> Self {
        match (change.cause, change.verb) {
            (Cause::Desired, Verb::Remove | Verb::Restore) => Self::Removal,
            (Cause::Desired, _) => Self::Write,
            _ => Self::Repair,
        }
    }
}

impl Draft<'_> {
    /// The units that `complete` needs to know about.
    pub fn units_in_question(&self) -> BTreeSet<String> {
        let late = self.late_policies().map(|(_, _, policy)| policy);
        let policies = self
            .changes
            .iter()
            .filter_map(|change| change.policy.clone())
            .chain(late);
        let policies = policies.filter(|_| self.context.mode == Mode::Normal);
        policies
            .flat_map(|policy| policy.actions)
            .filter_map(|action| action.unit().map(str::to_owned))
            .chain(self.changes_own_unit().then(|| OWN_UNIT.to_owned()))
            .collect()
    }

    fn changes_own_unit(&self) -> bool {
        let mut drop_ins = self
            .changes
            .iter()
            .filter_map(|change| change.drop_in.as_deref());
        drop_ins.any(|unit| unit == OWN_UNIT)
    }

    /// Paths that were changed with no policy, and have one now.
    fn late_policies(&self) -> impl Iterator<Item = (&HostPath, &Inactive, Asked)> {
        self.context
            .ledger
            .inactive
            .iter()
            .filter_map(|(path, inactive)| {
                let claim = self
                    .owned
                    .get(path)
                    .map_or(&inactive.claim, |owned| &owned.claim);
                Some((
                    path,
                    inactive,
                    policy_for(&self.desired.policies, path, claim)?,
                ))
            })
    }

    pub(crate) fn disruption(&self, units: &Units, found: &mut Diagnostics) -> Disruption {
        let context = self.context;
        let mut actions = Actions::default();
        let mut inactive = context.ledger.inactive.clone();
        let mut late = Vec::new();
        let mut switches = self.switches(units);
        let runs_policies = context.mode == Mode::Normal;
        for (path, waiting, policy) in self.late_policies() {
            if !runs_policies {
                break;
            }
            inactive.remove(path);
            if !self.has_taken_effect(path, waiting, &policy, units) {
                let occasion = if waiting.repaired {
                    Occasion::Repair
                } else {
                    Occasion::Write
                };
                let reason = format!("{}, for an earlier write", policy.describe());
                let possible = self.possible(&policy, occasion, units, &switches, found);
                actions.ask(&possible, &reason);
                late.push(path.clone());
            }
        }
        for change in &self.changes {
            let path = &change.step.path;
            let occasion = Occasion::of(change);
            match &change.policy {
                Some(policy) if runs_policies => {
                    let mut possible = self.possible(policy, occasion, units, &switches, found);
                    possible.retain(|action| !switches.is_needless(action, change));
                    actions.ask(&possible, &policy.describe());
                }
                // The kubelet takes up a static pod's manifest by itself, and under `--root` no action is ever run.
                _ if change.is_patched_pod || !context.live => {}
                _ if context.mode == Mode::Undo => {
                    inactive.remove(path);
                    if change.drop_in.is_some() {
                        actions.imply(Action::DaemonReload, "a drop-in is taken back");
                    }
                }
                None if occasion == Occasion::Repair => {}
                _ => {
                    let waiting = Inactive {
                        claim: change.claim.clone(),
                        since: context.now.clone(),
                        repaired: occasion == Occasion::Repair,
                    };
                    inactive.insert(path.clone(), waiting);
                }
            }
        }
        for unit in context.failed_units {
            actions.imply(Action::Restart(unit.clone()), "it failed on these files");
        }
        // If the daemon failed on its own files at some later start, nobody would be left to take them back.
        if runs_policies
            && self.changes_own_unit()
            && units.get(OWN_UNIT).is_some_and(|own| own.is_running)
        {
            actions.imply(
                Action::Restart(OWN_UNIT.to_owned()),
                "mcfgd tries its own files at once",
            );
        }
        self.imply_daemon_reload(&mut actions);
        switches.settle(&mut actions, self.layout.tree());
        Disruption {
            actions,
            inactive,
            late,
            switches,
        }
    }

    /// The actions of `policy` that are to run. One that systemd could not do is an error or a warning.
    fn possible(
        &self,
        policy: &Asked,
        occasion: Occasion,
        units: &Units,
        switches: &Switches,
        found: &mut Diagnostics,
    ) -> Vec<Action> {
        let mut possible = Vec::new();
        for action in &policy.actions {
            // A repair leaves a static pod's manifest as it is, and so restarts none.
            if occasion == Occasion::Repair
                && (action.is_disruptive() || action.static_pod().is_some())
            {
                continue;
            }
            if let Some(warning) = self.nothing_to_reload(action, units) {
                found.push(warning);
                continue;
            }
            match actions::check(action, units) {
                // A unit that has gone since must not keep its files from going too, and needs no stopping.
                Err(fault) if occasion != Occasion::Write || switches.stops(action) => {
                    found.push(Diagnostic::warning(format!(
                        "{}; it is left out",
                        fault.message
                    )));
                }
                Err(fault) if !self.gains_reload(action) => found.push(policy.origin.blame(fault)),
                _ => possible.push(action.clone()),
            }
        }
        possible
    }

    /// The reload of a oneshot that has not run would fail, and the rollback would then run it.
    fn nothing_to_reload(&self, action: &Action, units: &Units) -> Option<Diagnostic> {
        let Action::Reload(name) = action else {
            return None;
        };
        units
            .get(name)
            .filter(|facts| facts.can_reload && facts.started == 0)?;
        let loaded = unit::load(self.layout.tree(), name).ok()??;
        loaded.is_oneshot().then(|| {
            Diagnostic::warning(format!(
                "{name} has not been started, so it is not reloaded"
            ))
            .help("it reads its files when it starts")
        })
    }

    /// A unit's restart or reload uses a changed drop-in only once systemd has read it.
    fn imply_daemon_reload(&self, actions: &mut Actions) {
        let changed = self.changes.iter().map(|change| &change.step.path);
        let folders: BTreeSet<_> = changed
            .chain(self.context.ledger.inactive.keys())
            .filter(|path| unit::looks_like_drop_in(path))
            .map(HostPath::parent)
            .collect();
        if folders.is_empty() {
            return;
        }
        for name in actions.units() {
            if self
                .unit_inputs(&name)
                .iter()
                .any(|input| folders.contains(input))
            {
                actions.imply(
                    Action::DaemonReload,
                    &format!("a drop-in of {name} changed"),
                );
            }
        }
    }

    /// Whether every unit that `policy` names has been restarted with the file in place.
    fn has_taken_effect(
        &self,
        path: &HostPath,
        waiting: &Inactive,
        policy: &Asked,
        units: &Units,
    ) -> bool {
        let has_seen = |name: &str| {
            let is_its_drop_in = || {
                unit::looks_like_drop_in(path) && self.unit_inputs(name).contains(&path.parent())
            };
            let stale = |facts: &UnitFacts| {
                facts.has_not_loaded(path, self.owned.contains_key(path)) && is_its_drop_in()
            };
            units
                .get(name)
                .is_some_and(|facts| facts.started > waiting.since.micros && !stale(facts))
        };
        let mut named = policy.actions.iter().filter_map(Action::unit).peekable();
        named.peek().is_some() && named.all(has_seen)
    }

    /// Where systemd looks for the unit's drop-ins. If that cannot be read, systemd will say so itself.
    fn unit_inputs(&self, name: &str) -> Vec<HostPath> {
        unit::inputs(self.layout.tree(), name).unwrap_or_default()
    }

    /// Whether a changed drop-in is what gives the unit its reload.
    fn gains_reload(&self, action: &Action) -> bool {
        let Action::Reload(name) = action else {
            return false;
        };
        self.changes
            .iter()
            .filter(|change| change.drop_in.as_ref() == Some(name))
            .any(|change| {
                let text = self
                    .layout
                    .tree()
                    .read(&change.step.path)
                    .ok()
                    .flatten()
                    .unwrap_or_default();
                String::from_utf8_lossy(&text)
                    .lines()
                    .any(|line| line.trim_start().starts_with("ExecReload"))
            })
    }
}
