//! A kernel module that a changed file lists must be loaded once the policy has run.

use std::time::Duration;

use async_trait::async_trait;
use mcfgd_analysis::{
    kernel::{Kernel, MODULES_LOAD},
    plan::Plan,
};
use mcfgd_core::stored::{Baseline, Failure, ModuleLoad};
use mcfgd_host::RunningKernel;

use super::probe::{Gate, Look, Looks, Occasion, Probe, every};
use crate::reconcile::{fault::Fault, node::LocalNode};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Modules;

#[async_trait(?Send)]
impl Probe for Modules {
    async fn before(
        &self,
        _: &LocalNode,
        plan: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        if plan.reboots() || !baseline.has_stopped(|unit| MODULES_LOAD.is_applied_by(unit)) {
            baseline.modules.clone_from(&plan.modules);
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        let loads = &gate.baseline.modules;
        match RunningKernel::of(&gate.node.root) {
            Some(kernel) if gate.terms.occasion == Occasion::Change && !loads.is_empty() => {
                vec![every(INTERVAL, async move || Ok(look(loads, &kernel)))]
            }
            _ => Vec::new(),
        }
    }
}

fn look(loads: &[ModuleLoad], kernel: &dyn Kernel) -> Look {
    let Some(load) = loads
        .iter()
        .find(|load| mcfgd_analysis::kernel::loaded_module(load, kernel).is_none())
    else {
        return Look::Good;
    };
    let cause = format!("the module {} did not load", load.modules.join(" or "));
    Look::Bad(Failure::of_change(cause, Some(MODULES_LOAD.unit)))
}
