//! A sysctl that a changed file sets must be live once the policy has run.

use std::time::Duration;

use async_trait::async_trait;
use mcfgd_analysis::{
    kernel::{Kernel, Liveness, SYSCTL},
    plan::Plan,
};
use mcfgd_core::{
    base::text,
    stored::{Baseline, Failure, Subject, SysctlChange, Unverified},
};
use mcfgd_host::RunningKernel;

use super::probe::{Gate, Look, Looks, Occasion, Probe, every};
use crate::reconcile::{fault::Fault, node::LocalNode};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Sysctls;

#[async_trait(?Send)]
impl Probe for Sysctls {
    async fn before(
        &self,
        _: &LocalNode,
        plan: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        if plan.reboots() || !baseline.has_stopped(|unit| SYSCTL.is_applied_by(unit)) {
            baseline.sysctls.clone_from(&plan.sysctls);
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        let changes = &gate.baseline.sysctls;
        match RunningKernel::of(&gate.node.root) {
            Some(kernel) if gate.terms.occasion == Occasion::Change && !changes.is_empty() => {
                vec![every(INTERVAL, async move || Ok(look(changes, &kernel)))]
            }
            _ => Vec::new(),
        }
    }
}

fn look(changes: &[SysctlChange], kernel: &dyn Kernel) -> Look {
    let mut doubts = Vec::new();
    for change in changes {
        match mcfgd_analysis::kernel::liveness(change, kernel) {
            Liveness::Live => {}
            Liveness::Doubtful(doubt) => doubts.push(doubt),
            Liveness::NotLive(cause) => {
                return Look::Bad(Failure::of_change(cause, Some(SYSCTL.unit)));
            }
        }
    }
    if doubts.is_empty() {
        return Look::Good;
    }
    Look::Unverified(Unverified::new(Subject::Change, text::list(doubts)))
}
