//! The sysctls that a changed file sets must be live once the policy has run, and its modules loaded.

use mcfgd_analysis::{
    kernel::{Kernel, Liveness, MODULES_LOAD, SYSCTL, is_met, liveness, loaded_module},
    plan::Plan,
};
use mcfgd_core::{
    base::text,
    stored::{Baseline, Doubt, Failure, Sign, SysctlKey},
};
use mcfgd_engine::gate::{Look, Series, Trigger};
use mcfgd_host::RunningKernel;

use super::{
    Finding,
    watch::{Gate, once},
};
use crate::live::node::LocalNode;

pub fn before(plan: &Plan, baseline: &mut Baseline) {
    if plan.reboots() || !baseline.has_stopped(|unit| SYSCTL.is_applied_by(unit)) {
        baseline.sysctls.clone_from(&plan.sysctls);
    }
    if plan.reboots() || !baseline.has_stopped(|unit| MODULES_LOAD.is_applied_by(unit)) {
        baseline.modules.clone_from(&plan.modules);
    }
}

pub fn after(gate: Gate) -> Vec<Series> {
    let kernel =
        RunningKernel::of(&gate.node.root).filter(|_| gate.terms.trigger == Trigger::Change);
    Vec::from_iter(kernel.map(|kernel| {
        once(
            Sign::Kernel,
            async move { Ok(look(gate.baseline, &kernel)) },
        )
    }))
}

fn look(baseline: &Baseline, kernel: &dyn Kernel) -> Look {
    let bad = |cause, unit| Look::Bad(Failure::of(Sign::Kernel, cause).explained_by(Some(unit)));
    if let Some(load) = baseline
        .modules
        .iter()
        .find(|load| loaded_module(load, kernel).is_none())
    {
        return bad(
            format!("the module {} did not load", load.modules.join(" or ")),
            MODULES_LOAD.unit,
        );
    }
    let mut doubts = Vec::new();
    for change in &baseline.sysctls {
        match liveness(change, kernel) {
            Liveness::Live => {}
            Liveness::Doubtful(doubt) => doubts.push(doubt),
            Liveness::NotLive(cause) => return bad(cause, SYSCTL.unit),
        }
    }
    if doubts.is_empty() {
        Look::Good
    } else {
        Look::Doubted(Doubt::new(Sign::Kernel, text::list(doubts)))
    }
}

/// For a value that mcfgd could not set back.
pub fn check(node: &LocalNode, key: &SysctlKey, value: &str) -> Finding {
    let live = RunningKernel::of(&node.root).and_then(|kernel| kernel.sysctl(key).value());
    if live.is_none_or(|live| is_met(value, &live)) {
        return Ok(());
    }
    Err(format!(
        "the sysctl {key} keeps its value until the next boot, as the kernel refused the earlier one"
    ))
}
