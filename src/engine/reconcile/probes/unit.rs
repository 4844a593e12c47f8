//! A unit that is restarted or reloaded must come up within `startTimeout`, and stay up for `settleTime`.

use std::{collections::BTreeSet, time::Duration};

use async_trait::async_trait;
use mcfgd_analysis::{plan::Plan, settings::Settings};
use mcfgd_core::stored::{Baseline, Failure, Health, Subject, Unverified};
use mcfgd_host::{
    clock,
    systemd::{RunState, Unit},
};
use tokio::time::{Instant, sleep};

use super::probe::{Gate, Look, Looks, Occasion, Probe, Terms, every};
use crate::reconcile::{
    fault::Fault,
    node::{Event, LocalNode},
};

/// A death shows within this time. Looking, unlike listening, also outlasts a restart of the bus.
const INTERVAL: Duration = Duration::from_millis(40);

pub struct Units;

#[async_trait(?Send)]
impl Probe for Units {
    async fn before(
        &self,
        node: &LocalNode,
        plan: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        let acted = plan
            .actions
            .iter()
            .filter_map(|planned| planned.action.unit());
        let mut names: BTreeSet<_> = acted
            .chain(plan.replaced.iter().map(String::as_str))
            .collect();
        if !names.is_empty() || plan.is_disruptive() || plan.changes_kubelet() {
            names.insert(&plan.kubelet_unit);
        }
        for name in names {
            if let Some(health) = health(node, name).await? {
                baseline.units.insert(name.to_owned(), health);
            }
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        gate.baseline
            .units
            .iter()
            .map(|(name, health)| watch(gate, name, *health))
            .collect()
    }
}

fn watch<'a>(gate: &'a Gate, name: &'a str, health: Health) -> Looks<'a> {
    let mut watch = Watch::new(&gate.node.settings, gate.terms);
    every(INTERVAL, async move || {
        let unit = gate.node.systemd.unit(name).await?;
        // A person may have mended an unhealthy node by removing the unit.
        if gate.terms.occasion == Occasion::Recheck && (unit.is_gone() || health != Health::Healthy)
        {
            return Ok(Look::Good);
        }
        let how = match watch.judge(&unit) {
            Seen::Up => return Ok(Look::Good),
            Seen::Young => return Ok(Look::Settling),
            Seen::Starting if !gate.is_overdue() => return Ok(Look::Settling),
            Seen::Starting => "did not come up within startTimeout".to_owned(),
            Seen::Down(how) => how,
        };
        Ok(match health {
            Health::Healthy => Look::Bad(Failure::of_change(format!("{name} {how}"), Some(name))),
            _ => {
                let note = format!("{name} {how}, as it was failing before");
                Look::Unverified(Unverified::new(Subject::Unit(name.to_owned()), note))
            }
        })
    })
}

/// Whether one look shows that `unit` works.
pub fn is_up(unit: &Unit, settings: &Settings) -> bool {
    Watch::new(settings, Terms::RECHECK).judge(unit) == Seen::Up && !unit.was_skipped()
}

/// `None` if there is no such unit. One look does not tell a unit that has just started from one that
/// crash-loops, so that one is watched.
async fn health(node: &LocalNode, name: &str) -> Result<Option<Health>, Fault> {
    let started = Instant::now();
    let mut watch = Watch::new(&node.settings, Terms::RECHECK);
    let mut has_told = false;
    loop {
        let unit = node.systemd.unit(name).await?;
        if unit.facts.load_state == "not-found" && unit.state != RunState::Running {
            return Ok(None);
        }
        match watch.judge(&unit) {
            Seen::Up => return Ok(Some(Health::Healthy)),
            Seen::Down(_) if unit.state == RunState::Stopped && !unit.condition_failed => {
                return Ok(Some(Health::Stopped));
            }
            Seen::Down(_) => return Ok(Some(Health::Failing)),
            Seen::Starting if started.elapsed() >= node.settings.start_timeout => {
                return Ok(Some(Health::Failing));
            }
            Seen::Starting | Seen::Young => {}
        }
        if !has_told {
            node.tell(Event::Doing(&format!(
                "{name} has only just started; seeing whether it stays up"
            )));
            has_told = true;
        }
        sleep(INTERVAL).await;
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Seen {
    Up,
    /// Running, but not yet for `settleTime`.
    Young,
    Starting,
    /// With how, to follow the unit's name.
    Down(String),
}

/// Judges one unit from a series of looks at it.
struct Watch {
    settle_time: Duration,
    terms: Terms,
    /// systemd's count of automatic restarts at the last look, which shows a death between two looks.
    restarts: Option<u32>,
}

impl Watch {
    fn new(settings: &Settings, terms: Terms) -> Self {
        Self {
            settle_time: settings.settle_time,
            terms,
            restarts: None,
        }
    }

    fn judge(&mut self, unit: &Unit) -> Seen {
        // At boot a service may fail once only because another is not ready, and a rollback costs a reboot.
        let forgiven = u32::from(self.terms.after_boot);
        let has_died = self
            .restarts
            .replace(unit.restarts)
            .is_some_and(|earlier| unit.restarts > earlier.max(forgiven));
        let up_for = clock::since(unit.active_since.max(self.terms.since));
        let awaits_boot = self.terms.after_boot && unit.facts.started == 0;
        match unit.state {
            RunState::Failed => Seen::Down(unit.ending()),
            RunState::Dead if unit.restarts >= forgiven => Seen::Down(unit.ending()),
            _ if has_died => Seen::Down("died and was started again".to_owned()),
            RunState::Running | RunState::Stopped if unit.oneshot => Seen::Up,
            RunState::Running if up_for >= self.settle_time => Seen::Up,
            RunState::Running => Seen::Young,
            RunState::Stopped if !awaits_boot => Seen::Down(unit.ending()),
            _ => Seen::Starting,
        }
    }
}
