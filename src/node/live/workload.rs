//! Finds out what the planner needs to know of the kubelet and of the node's pods.

use kube::api::ListParams;
use mcfgd_analysis::{
    kubelet::{self, Facts, Node, Pod},
    plan::{Draft, Mode, Plan},
};
use mcfgd_api::{ApiError, NODES, NodeApi, scratch_data_warning};
use mcfgd_core::base::Diagnostic;
use mcfgd_host::facts;

use super::{node::LocalNode, signs::is_trial_pod};

pub async fn kubelet_facts(node: &LocalNode, draft: &Draft<'_>, mode: Mode) -> Facts {
    if !node.root.is_live() {
        return Facts::default();
    }
    // At boot no pod runs yet, and taking back a failed change must never be refused.
    let needs_pods = mode == Mode::Normal && draft.needs_workload();
    if !needs_pods && !draft.manages_kubelet() {
        return Facts::default();
    }
    let mut facts = facts::for_kubelet(draft.kubelet()).await;
    if !needs_pods {
        // Without an answer, the review goes by the files.
        if mode == Mode::Normal
            && draft.gives_node_labels()
            && let Ok(Some(api)) = node.api().await
        {
            facts.node = object(&api).await.ok();
        }
        return facts;
    }
    facts.is_in_cluster = node.cluster().is_some();
    let pods = ask(node).await.map(|(object, pods)| {
        facts.pod_cidrs = object.pod_cidrs().to_vec();
        facts.node = Some(object);
        pods
    });
    facts.workload = facts::workload(draft.kubelet(), &facts, pods);
    facts
}

/// The running pods for which the kubelet would have no room if it started now. `Err` says why they are not known.
pub async fn crowded_out(node: &LocalNode) -> Result<Vec<String>, String> {
    let (object, pods) = ask(node).await?;
    let kubelet = node.kubelet();
    let facts = facts::for_kubelet(&kubelet).await;
    let capacity = facts::capacity(&facts).ok_or("the node's size is not known")?;
    Ok(kubelet::crowded_out(&kubelet, &object, &capacity, &pods))
}

/// The Node and its pods, or why they are not known.
async fn ask(node: &LocalNode) -> Result<(Node, Vec<Pod>), String> {
    let api = node.api().await.map_err(|error| error.to_string())?;
    let api = api.ok_or("the node has no API server to ask")?;
    // Under a wrong name the list would be empty, and everything would seem to fit.
    Ok((object(&api).await?, pods(&api).await?))
}

async fn object(api: &NodeApi) -> Result<Node, String> {
    let name = api.name();
    let tried = format!("read the Node {name}");
    let object = api.client.get(&tried, NODES, name).await;
    object
        .map_err(|error| error.to_string())?
        .ok_or_else(|| format!("there is no Node {name}"))
}

async fn pods(api: &NodeApi) -> Result<Vec<Pod>, String> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={}", api.name()));
    let pods = api
        .client
        .list("list the node's pods", "/api/v1/pods", &on_node)
        .await;
    let mut pods: Vec<Pod> = pods.map_err(|error| error.to_string())?.items;
    // A trial pod's mirror outlives it for a while, and takes no room.
    pods.retain(|pod| !is_trial_pod(&pod.name));
    Ok(pods)
}

/// A warning of the `emptyDir` data that the plan's drain deletes.
pub async fn scratch_data(node: &LocalNode, plan: &Plan) -> Option<Diagnostic> {
    if !plan.is_disruptive() || !node.root.is_live() {
        return None;
    }
    let warning = async {
        let Some(api) = node.api().await? else {
            return Ok::<_, ApiError>(None);
        };
        Ok(scratch_data_warning(api.name(), &api.pods().await?))
    };
    let unknown = |error| {
        Diagnostic::warning(format!(
            "it is not known which pods would lose emptyDir data: {error}"
        ))
    };
    warning.await.unwrap_or_else(|error| Some(unknown(error)))
}
