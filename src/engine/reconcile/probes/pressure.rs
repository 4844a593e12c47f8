//! The Node must not report a shortage of memory, disk or process IDs that it did not have before.

use async_trait::async_trait;
use mcfgd_analysis::plan::Plan;
use mcfgd_api::ApiError;
use mcfgd_core::stored::{Baseline, Failure};

use super::{
    api::{INTERVAL, silence},
    probe::{Gate, Look, Looks, Probe, every},
};
use crate::reconcile::{fault::Fault, node::LocalNode};

pub struct Pressure;

#[async_trait(?Send)]
impl Probe for Pressure {
    async fn before(
        &self,
        node: &LocalNode,
        _: &Plan,
        baseline: &mut Baseline,
    ) -> Result<(), Fault> {
        if baseline.kubelet_is_healthy()
            && baseline.api_trouble.is_none()
            && node.cluster().is_some()
        {
            match pressures(node).await {
                Ok(pressures) => baseline.pressures = Some(pressures),
                Err(error) => baseline.api_trouble = Some(error.to_string()),
            }
        }
        Ok(())
    }

    fn after<'a>(&self, gate: &'a Gate) -> Vec<Looks<'a>> {
        let Some(before) = &gate.baseline.pressures else {
            return Vec::new();
        };
        // A condition outlasts its cause by minutes, so it says nothing about a rollback.
        if gate.terms.occasion.has_old_files() || !gate.baseline.kubelet_is_healthy() {
            return Vec::new();
        }
        let look = async move || {
            Ok(match pressures(gate.node).await {
                Ok(now) => match now.iter().find(|pressure| !before.contains(pressure)) {
                    Some(new) => Look::Bad(Failure::of_change(
                        format!("the Node now has {new}"),
                        Some(gate.baseline.kubelet_unit()),
                    )),
                    None => Look::Good,
                },
                Err(error) => silence(gate, &error),
            })
        };
        vec![every(INTERVAL, look)]
    }
}

async fn pressures(node: &LocalNode) -> Result<Vec<String>, ApiError> {
    let view = node.required_api().await?.node().await?;
    Ok(view.map(|view| view.pressures).unwrap_or_default())
}
