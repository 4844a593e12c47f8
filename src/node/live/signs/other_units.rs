//! No unit that was active may fail or stop, unless it comes and goes by design.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mcfgd_core::stored::{Baseline, Failure, Sign};
use mcfgd_engine::{
    Fault,
    gate::{Look, Series, Trigger},
};
use mcfgd_host::{
    clock,
    systemd::{RunState, Unit},
};

use super::watch::{Gate, every};
use crate::live::node::LocalNode;

const INTERVAL: Duration = Duration::from_millis(250);
/// A unit that systemd has started again within this time was failing already.
const FLAPPING: Duration = Duration::from_mins(10);
/// The units that require another stop this long before it starts again, at most.
const RESTART_TAKES: Duration = Duration::from_secs(30);
/// A unit may die once when something that it uses is restarted.
const MOST_DEATHS: u32 = 1;

pub async fn before(node: &LocalNode) -> Result<BTreeSet<String>, Fault> {
    let mut steady = BTreeSet::new();
    for name in node.systemd.active_units().await? {
        if name.ends_with(".socket") || is_steady(&node.systemd.unit(&name).await?) {
            steady.insert(name);
        }
    }
    Ok(steady)
}

fn is_steady(unit: &Unit) -> bool {
    !unit.is_transient && (unit.restarts == 0 || clock::since(unit.active_since) > FLAPPING)
}

/// Leaves out the units that were down already when another one began the restart that ended at `since`.
pub async fn recall(node: &LocalNode, baseline: &mut Baseline, since: u64) -> Result<(), Fault> {
    let active = node.systemd.active_units().await?;
    for name in &baseline.other_units - &active {
        let unit = node.systemd.unit(&name).await?;
        let never_came_up = unit.facts.started == 0 && !is_meant_to_be_down(&unit, true);
        if !never_came_up && clock::since(unit.state_changed) > clock::since(since) + RESTART_TAKES
        {
            baseline.other_units.remove(&name);
        }
    }
    Ok(())
}

/// Whether it says nothing that `unit` is not active any more.
pub fn is_meant_to_be_down(unit: &Unit, after_boot: bool) -> bool {
    // What was started by hand, or only for the first boot, does not come back.
    let is_left_out = after_boot && (!unit.is_enabled || unit.oneshot || unit.condition_failed);
    unit.state == RunState::Stopped && (unit.is_on_demand || unit.is_gone() || is_left_out)
}

pub fn after(gate: Gate) -> Vec<Series> {
    let mut first_restarts = BTreeMap::new();
    let look = async move || {
        let active = gate.node.systemd.active_units().await?;
        let down = gate.baseline.other_units.difference(&active);
        let mut worst = Look::Good;
        for name in down.filter(|name| !gate.baseline.units.contains_key(*name)) {
            let unit = gate.node.systemd.unit(name).await?;
            let first = *first_restarts.entry(name.clone()).or_insert(unit.restarts);
            match judge(gate, name, &unit, unit.restarts.saturating_sub(first)) {
                Look::Good => {}
                bad @ Look::Bad(_) => return Ok(bad),
                awaited => worst = awaited,
            }
        }
        Ok(if worst == Look::Good && !gate.has_settled() {
            Look::Settling
        } else {
            worst
        })
    };
    vec![every(Sign::OtherUnits, INTERVAL, look)]
}

/// `deaths` are those before the present one.
fn judge(gate: Gate, name: &str, unit: &Unit, deaths: u32) -> Look {
    let failure = |how: &str| {
        Failure::of(Sign::Unit(name.to_owned()), format!("{name} {how}")).if_it_recurs()
    };
    let after_boot = gate.terms.after_boot;
    match unit.state {
        RunState::Running => Look::Good,
        _ if is_meant_to_be_down(unit, after_boot) => Look::Good,
        RunState::Dead if deaths >= MOST_DEATHS && !after_boot => {
            Look::Bad(failure(&unit.ending()))
        }
        RunState::Failed => Look::Bad(failure(&unit.ending())),
        // Whoever restarted a unit, or came by during a soak, may have stopped this one on purpose.
        RunState::Stopped
            if matches!(gate.terms.trigger, Trigger::NextStart | Trigger::SoakEnd) =>
        {
            Look::Good
        }
        RunState::Stopped if !after_boot => Look::Bad(failure(&unit.ending())),
        _ => Look::Awaited(failure(&gate.late("did not come up again"))),
    }
}
