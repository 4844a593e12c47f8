//! A unit that is restarted or reloaded must come up within `startTimeout`, and stay up for `settleTime`. So must the
//! kubelet after any change.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mcfgd_analysis::plan::Plan;
use mcfgd_core::stored::{Doubt, Failure, Health, Sign};
use mcfgd_engine::{
    Event, Fault,
    gate::{Look, Series},
};
use mcfgd_host::{
    clock,
    systemd::{RunState, Unit},
};
use tokio::time::{Instant, sleep};

use super::{
    Finding,
    watch::{Gate, every},
};
use crate::live::node::LocalNode;

/// A death shows within this time. Looking, unlike listening, also outlasts a restart of the bus.
const INTERVAL: Duration = Duration::from_millis(40);
/// A runtime tells systemd that it is ready before its CRI is. A kubelet that starts in between exits.
const RUNTIME_LAG_MICROS: u64 = 5_000_000;

pub async fn before(node: &LocalNode, plan: &Plan) -> Result<BTreeMap<String, Health>, Fault> {
    let acted = plan
        .actions
        .iter()
        .filter_map(|planned| planned.action.unit());
    let others = plan.replaced.iter().chain([&plan.kubelet_unit]);
    let mut units = BTreeMap::new();
    for name in BTreeSet::from_iter(acted.chain(others.map(String::as_str))) {
        if let Some(health) = health(node, name).await? {
            units.insert(name.to_owned(), health);
        }
    }
    Ok(units)
}

pub fn after(gate: Gate) -> Vec<Series> {
    let units = gate.baseline.units.iter();
    units
        .map(|(name, health)| watch(gate, name, *health))
        .collect()
}

fn watch<'a>(gate: Gate<'a>, name: &'a str, health: Health) -> Series<'a> {
    let mut watch = Watch {
        since: gate.terms.since,
        after_boot: gate.terms.after_boot,
        ..Watch::new(gate.settle_time())
    };
    every(Sign::Unit(name.to_owned()), INTERVAL, async move || {
        let unit = gate.node.systemd.unit(name).await?;
        let is_overdue = gate.started.elapsed() >= unit.patience(gate.node.settings.start_timeout);
        let seen = match unit.time_limit.filter(|_| is_vital(gate, name)) {
            Some(limit) => Seen::Down(format!(
                "would be stopped for good after {} s, by its RuntimeMaxSec=",
                limit.as_secs()
            )),
            None => watch.judge(&unit),
        };
        let may_recover = !is_overdue && unit.time_limit.is_none();
        let how = match seen {
            Seen::Up => return Ok(Look::Good),
            Seen::Young => return Ok(Look::Settling),
            Seen::Starting if !is_overdue => return Ok(Look::Settling),
            Seen::Starting => "did not come up within startTimeout".to_owned(),
            Seen::Down(_) if may_recover && lacked_runtime(gate, name, &unit).await? => {
                return Ok(Look::Settling);
            }
            Seen::Down(how) => how,
        };
        Ok(match health {
            Health::Healthy => Look::Bad(Failure::of(
                Sign::Unit(name.to_owned()),
                format!("{name} {how}"),
            )),
            _ => {
                let reason = format!("{name} {how}, as it was failing before");
                Look::Doubted(Doubt::new(Sign::UntriedUnit(name.to_owned()), reason))
            }
        })
    })
}

/// Whether the node is of no use without the unit.
fn is_vital(gate: Gate, name: &str) -> bool {
    name == gate.baseline.kubelet_unit() || Some(name) == gate.baseline.runtime_unit()
}

/// Whether `unit` is the kubelet, has died only for want of its runtime, and will be started again.
async fn lacked_runtime(gate: Gate<'_>, name: &str, unit: &Unit) -> Result<bool, Fault> {
    let is_kubelet = name == gate.baseline.kubelet_unit();
    let runtime = gate
        .baseline
        .runtime_unit()
        .filter(|runtime| is_kubelet && *runtime != name);
    let Some(runtime) =
        runtime.filter(|_| !matches!(unit.state, RunState::Failed | RunState::Stopped))
    else {
        return Ok(false);
    };
    let runtime = gate.node.systemd.unit(runtime).await?;
    let began_too_soon = unit.active_since < runtime.active_since + RUNTIME_LAG_MICROS;
    let never_got_going = unit.state_changed < unit.active_since + RUNTIME_LAG_MICROS * 2;
    Ok(!runtime.facts.is_running || (began_too_soon && never_got_going))
}

pub async fn check(gate: Gate<'_>, sign: &Sign, name: &str) -> Result<Finding, Fault> {
    let unit = gate.node.systemd.unit(name).await?;
    // A person may have removed the unit, and one that a whole boot has not started is not meant to run here.
    let is_untried = !matches!(sign, Sign::Unit(_));
    if unit.is_gone() || (is_untried && gate.terms.after_boot && unit.state == RunState::Stopped) {
        return Ok(Ok(()));
    }
    // systemd forgets an inactive oneshot, and then it looks the same whether it ran or was skipped.
    let may_not_have_run = matches!(sign, Sign::SkippedUnit(_)) && unit.facts.started == 0;
    Ok(
        match Watch::new(gate.node.settings.settle_time).judge(&unit) {
            _ if unit.was_skipped() || may_not_have_run => Err(format!(
                "systemd skipped {name}, as one of its conditions does not hold"
            )),
            Seen::Up => Ok(()),
            Seen::Young | Seen::Starting => Err(format!("{name} has only just started")),
            Seen::Down(_)
                if is_untried && unit.state == RunState::Stopped && !unit.condition_failed =>
            {
                Err(format!("{name} was stopped, and stays stopped"))
            }
            Seen::Down(how) => Err(format!("{name} {how}")),
        },
    )
}

/// `None` if there is no such unit. One look does not tell a unit that has just started from one that
/// crash-loops, so that one is watched.
async fn health(node: &LocalNode, name: &str) -> Result<Option<Health>, Fault> {
    let started = Instant::now();
    let mut watch = Watch::new(node.settings.settle_time);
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
            Seen::Starting if started.elapsed() >= unit.patience(node.settings.start_timeout) => {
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
    since: u64,
    after_boot: bool,
    /// systemd's count of automatic restarts once every death that was seen is over. More shows one between two looks.
    restarts: Option<u32>,
}

impl Watch {
    fn new(settle_time: Duration) -> Self {
        Self {
            settle_time,
            since: 0,
            after_boot: false,
            restarts: None,
        }
    }

    fn judge(&mut self, unit: &Unit) -> Seen {
        // At boot a service may fail once only because another is not ready, and a rollback costs a reboot.
        let forgiven = u32::from(self.after_boot);
        let has_died = self
            .restarts
            .is_some_and(|expected| unit.restarts > expected.max(forgiven));
        let due = unit.restarts + u32::from(unit.state == RunState::Dead);
        self.restarts = self.restarts.max(Some(due));
        let up_for = clock::since(unit.active_since.max(self.since));
        let awaits_boot = self.after_boot && unit.facts.started == 0;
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
