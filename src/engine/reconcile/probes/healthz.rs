//! A kubelet that answered on its healthz address must answer again.

mod supervised;

use std::time::Duration;

use async_trait::async_trait;
use mcfgd_analysis::plan::Plan;
use mcfgd_core::{
    model::Healthz,
    stored::{Baseline, Failure},
};
use mcfgd_host::health;

use super::probe::{Gate, Look, Looks, Probe, every};
use crate::reconcile::{fault::Fault, node::LocalNode};

const INTERVAL: Duration = Duration::from_millis(200);

pub struct KubeletHealthz;

#[async_trait(?Send)]
impl Probe for KubeletHealthz {
    async fn before(
        &self,
        _: &LocalNode,
        plan: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        if baseline.kubelet_is_healthy()
            && let Some(address) = plan.healthz.before
            && health::answers(address).await
        {
            baseline.healthz = plan.healthz;
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        let Healthz { before, after } = gate.baseline.healthz;
        let expected = if gate.terms.occasion.has_old_files() {
            before
        } else {
            after
        };
        let (Some(before), Some(expected)) = (before, expected) else {
            return Vec::new();
        };
        if !gate.baseline.kubelet_is_healthy() {
            return Vec::new();
        }
        let look = async move || {
            // A kubelet that was not restarted still has the old address.
            if health::answers(expected).await
                || (expected != before && health::answers(before).await)
            {
                return Ok(Look::Good);
            }
            let cause = gate.late(&format!("the kubelet did not answer on {expected}"));
            Ok(Look::Awaited(Failure::of_change(
                cause,
                Some(gate.baseline.kubelet_unit()),
            )))
        };
        let mut series = vec![every(INTERVAL, look)];
        if gate.node.kubelet().is_supervised_process() {
            series.insert(0, supervised::watch(gate));
        }
        series
    }
}
