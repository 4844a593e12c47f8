//! Where a static trial pod can be started, and whether that would disturb another pod.

use std::thread;

use mcfgd_analysis::kubelet::Kubelet;
use mcfgd_core::base::{HostPath, text::count};
use mcfgd_host::cri::{Cri, Sandbox};
use serde_json::Value;

use super::is_trial;
use crate::live::node::LocalNode;

/// Places that stay free beside the trial pod, for pods that the scheduler sends at the same moment.
const SPARE_PLACES: usize = 2;

pub struct Site {
    pub kubelet_unit: String,
    /// The kubelet's folder of static pods. Physical.
    pub folder: HostPath,
    pub pod_limit: usize,
}

impl Site {
    /// By the kubelet's files as they are now, and with at most `most_pods`. An error says why no static pod is possible.
    pub async fn find(node: &LocalNode, cri: &Cri, most_pods: usize) -> Result<Self, String> {
        let kubelet = node.kubelet();
        let named = kubelet
            .static_pod_path()
            .ok_or("the kubelet has no known staticPodPath")?;
        let tree = node.root.tree();
        let is_folder = |folder: &HostPath| tree.list(folder).is_ok_and(|names| names.is_some());
        let folder = tree.resolve(&named).ok().filter(is_folder);
        let folder = folder.ok_or(format!(
            "the kubelet's staticPodPath, {named}, is not a folder"
        ))?;
        let policy = kubelet
            .setting("imagePullCredentialsVerificationPolicy")
            .and_then(Value::as_str);
        if matches!(
            policy,
            Some("AlwaysVerify" | "NeverVerifyAllowlistedImages")
        ) {
            return Err("the kubelet lets no pod use the sandbox image without a pull".to_owned());
        }
        let pod_limit = pod_limit(&kubelet)
            .ok_or("the kubelet's maxPods is not known")?
            .min(most_pods);
        // The kubelet treats every static pod as critical, and preempts others for it.
        let pods = running_pods(cri)
            .await?
            .max(admitted_pods(node, &kubelet).await?);
        if pods + SPARE_PLACES >= pod_limit {
            return Err(format!(
                "the node has {} and a limit of {pod_limit}, so a static pod could displace one",
                count(pods, "pod")
            ));
        }
        Ok(Self {
            kubelet_unit: kubelet.unit().to_owned(),
            folder,
            pod_limit,
        })
    }
}

async fn running_pods(cri: &Cri) -> Result<usize, String> {
    let sandboxes = cri
        .sandboxes()
        .await
        .map_err(|error| format!("the container runtime failed: {error}"))?;
    let is_bare = |sandbox: &Sandbox| is_trial(&sandbox.pod) && sandbox.manifest_hash.is_none();
    Ok(sandboxes
        .iter()
        .filter(|sandbox| sandbox.is_ready && !is_bare(sandbox))
        .count())
}

async fn admitted_pods(node: &LocalNode, kubelet: &Kubelet) -> Result<usize, String> {
    if let Ok(Some(api)) = node.api().await
        && let Ok(count) = api.admitted_pods().await
    {
        return Ok(count);
    }
    // The kubelet keeps a folder for each pod. This also counts those that have finished, which errs on the safe side.
    let folder = kubelet.root_dir().join("pods");
    let names = node
        .root
        .tree()
        .list(&folder)
        .map_err(|cause| format!("cannot count the pods in {folder}: {cause}"))?;
    Ok(names.unwrap_or_default().len())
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
