//! A sysctl that a changed file sets must be live once the policy has run.

use std::time::Duration;

use async_trait::async_trait;

use super::probe::{Gate, Look, Looks, Occasion, Probe, every};
use crate::{
    base::text,
    host::RunningKernel,
    kernel::{Kernel, Liveness, SYSCTL, SysctlChange},
    plan::Plan,
    reconcile::{fault::Fault, node::Node},
    store::{Baseline, Failure, Subject, Unverified},
};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Sysctls;

#[async_trait(?Send)]
impl Probe for Sysctls {
    async fn before(&self, _: &Node, plan: &Plan, baseline: &mut Baseline) -> Result<(), Fault> {
        if plan.reboots() || !baseline.has_stopped(&SYSCTL) {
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
        match change.liveness(kernel) {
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
