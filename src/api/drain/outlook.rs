//! What a node's pods mean for a change, before it begins.

use mcfgd_core::base::{Diagnostic, text::list};

use super::decide::is_workload;
use crate::{error::ApiError, node::NodeApi, object::Pod};

pub struct Load {
    /// Some pod runs here that is neither static nor a DaemonSet's.
    pub has_workload: bool,
    /// The kubelet's limit allows one more pod.
    pub has_room: bool,
}

impl NodeApi {
    pub async fn load(&self) -> Result<Load, ApiError> {
        let status = self.read().await?.unwrap_or_default().status;
        let limit = status
            .allocatable
            .get("pods")
            .and_then(|pods| pods.parse::<usize>().ok());
        let mut pods = self.pods().await?;
        pods.retain(|pod| !pod.has_ended());
        Ok(Load {
            has_workload: pods
                .iter()
                .any(|pod| is_workload(pod) && pod.status.phase == "Running"),
            has_room: limit.is_none_or(|limit| pods.len() < limit),
        })
    }
}

impl Pod {
    /// Whether a drain would evict it, and so delete an `emptyDir`.
    pub fn has_scratch_data(&self) -> bool {
        is_workload(self)
            && self
                .spec
                .volumes
                .iter()
                .any(|volume| volume.empty_dir.is_some())
    }
}

/// Names those of a node's `pods` that a drain would evict with an `emptyDir`.
pub fn scratch_data_warning(node: &str, pods: &[Pod]) -> Option<Diagnostic> {
    let names = list(
        pods.iter()
            .filter(|pod| pod.has_scratch_data())
            .map(Pod::full_name),
    );
    let warning = Diagnostic::warning(format!(
        "the drain of {node} deletes the emptyDir data of {names}"
    ));
    (!names.is_empty()).then(|| warning.help("save what must be kept before the change begins"))
}
