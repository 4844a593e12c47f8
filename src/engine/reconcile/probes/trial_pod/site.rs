//! Where a trial pod can be started, and whether that would disturb another pod.

use std::thread;

use mcfgd_analysis::kubelet::Kubelet;
use mcfgd_core::base::{HostPath, text::count};
use mcfgd_host::cri::Cri;
use serde_json::Value;

use crate::reconcile::node::LocalNode;

/// Places that stay free beside the trial pod, for pods that the scheduler sends at the same moment.
const SPARE_PLACES: usize = 2;

/// Each error says why no trial is possible.
pub struct Site {
    pub cri: Cri,
    pub kubelet_unit: String,
    /// The kubelet's folder of static pods. Physical.
    pub folder: HostPath,
    pub pod_limit: usize,
    /// The kubelet keeps a folder here for each pod that it has admitted.
    pods_folder: HostPath,
}

impl Site {
    /// By the kubelet's files as they are now.
    pub async fn find(node: &LocalNode) -> Result<Self, String> {
        let kubelet = node.kubelet();
        let named = kubelet
            .static_pod_path()
            .ok_or("the kubelet has no known staticPodPath")?;
        let tree = node.root.tree();
        let folder = tree
            .resolve(&named)
            .ok()
            .filter(|folder| tree.list(folder).is_ok_and(|names| names.is_some()));
        Ok(Self {
            folder: folder.ok_or(format!(
                "the kubelet's staticPodPath, {named}, is not a folder"
            ))?,
            pod_limit: pod_limit(&kubelet).ok_or("the kubelet's maxPods is not known")?,
            pods_folder: kubelet.root_dir().join("pods"),
            kubelet_unit: kubelet.unit().to_owned(),
            cri: Cri::connect(&kubelet.runtime_socket())
                .await
                .map_err(|error| format!("the container runtime does not answer: {error}"))?,
        })
    }

    /// The kubelet treats every static pod as critical, and preempts others for it.
    pub async fn check_room(&self, node: &LocalNode) -> Result<(), String> {
        let running = self
            .cri
            .running_pods()
            .await
            .map_err(|error| format!("the container runtime failed: {error}"))?;
        let pods = self.admitted_pods(node).await?.max(running);
        if pods + SPARE_PLACES >= self.pod_limit {
            return Err(format!(
                "the node has {} and a limit of {}, so it could displace one",
                count(pods, "pod"),
                self.pod_limit
            ));
        }
        Ok(())
    }

    async fn admitted_pods(&self, node: &LocalNode) -> Result<usize, String> {
        if let Ok(Some(api)) = node.api().await
            && let Ok(count) = api.admitted_pods().await
        {
            return Ok(count);
        }
        // This also counts pods that have finished, which errs on the safe side.
        let folders = node.root.tree().list(&self.pods_folder);
        Ok(folders
            .map_err(|cause| format!("cannot count the pods in {}: {cause}", self.pods_folder))?
            .unwrap_or_default()
            .len())
    }
}

fn pod_limit(kubelet: &Kubelet) -> Option<usize> {
    let number = |key| usize::try_from(kubelet.setting(key).and_then(Value::as_u64)?).ok();
    let most = number("maxPods")?;
    Some(match number("podsPerCore") {
        None | Some(0) => most,
        // This process may see fewer cores than the kubelet does, which errs on the safe side.
        Some(per_core) => most
            .min(per_core.saturating_mul(thread::available_parallelism().map_or(1, usize::from))),
    })
}
