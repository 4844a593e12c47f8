//! For `cluster pools -f`: whether each node's pods would survive a change, going by what the API server knows.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use kube::api::ListParams;
use mcfgd_analysis::kubelet::{self, Forecast, RemoteForecast, RemoteNode, RenderedSnippets};
use mcfgd_api::{ApiError, Client, NODES, Pod, Query, scratch_data_warning};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Overlay, Planned, text},
    model::{Origin, Rendering},
};
use serde_json::Value;

/// How many nodes are asked about at once.
const AT_ONCE: usize = 16;
const PODS_A_PAGE: u32 = 500;
/// The API server passes these requests on to the kubelet, which may be down.
const PROXY_TIMEOUT: Duration = Duration::from_secs(10);

/// The nodes that go from one rendering to another.
pub struct Transition<'a> {
    pub from: &'a Rendering,
    pub to: &'a Rendering,
    /// Whether the policies drain a node for it.
    pub drains: bool,
    pub nodes: Vec<String>,
}

/// A rendering's files, as a tree of their own.
struct Files {
    tree: Overlay<'static>,
    managed: BTreeMap<HostPath, Origin>,
}

impl Files {
    fn of(rendering: &Rendering) -> Self {
        let mut files = Self {
            tree: Overlay::default(),
            managed: BTreeMap::new(),
        };
        for (path, entry) in &rendering.entries {
            if let Some(content) = entry.body.declared_contents()
                && !entry.is_unfilled()
            {
                files.tree.put(path.clone(), Planned::File(content));
                files.managed.insert(path.clone(), entry.origin.clone());
            }
        }
        files
    }
}

/// The forecast for each node, by name. It is empty, and nothing is asked, if the change cannot cost pods.
pub async fn forecast(
    client: &Client,
    transition: &Transition<'_>,
    found: &mut Diagnostics,
) -> BTreeMap<String, Forecast> {
    let (from, to) = (Files::of(transition.from), Files::of(transition.to));
    let old = RenderedSnippets::of(&from.tree, &from.managed);
    let new = RenderedSnippets::of(&to.tree, &to.managed);
    let mut forecasts = BTreeMap::new();
    if !old.matter(&new) {
        return forecasts;
    }
    let mut nodes_by_unknown = BTreeMap::<String, Vec<&String>>::new();
    let asking = transition
        .nodes
        .iter()
        .map(async |name| (name, read(client, name).await));
    let mut answers = stream::iter(asking).buffered(AT_ONCE);
    while let Some((name, node)) = answers.next().await {
        let RemoteForecast {
            forecast,
            mut diagnostics,
            unless_drained,
        } = kubelet::forecast_remote(&old, &new, node);
        if !transition.drains {
            let remedy =
                "choose a value that leaves room for the pods, or add a Drain to the path's policy";
            diagnostics.extend(unless_drained.into_iter().map(|error| error.help(remedy)));
        }
        for mut diagnostic in diagnostics {
            diagnostic.message = format!("on {name}, {}", diagnostic.message);
            // A snippet may be private.
            for place in &mut diagnostic.places {
                place.text = None;
            }
            found.push(diagnostic);
        }
        for unknown in &forecast.unknown {
            nodes_by_unknown
                .entry(unknown.clone())
                .or_default()
                .push(name);
        }
        forecasts.insert(name.clone(), forecast);
    }
    for (unknown, nodes) in nodes_by_unknown {
        let warning = Diagnostic::warning(format!("on {}, {unknown}", text::list(nodes)));
        found.push(
            warning.help("each node makes a full forecast of its own before it writes anything"),
        );
    }
    forecasts
}

/// Warns of the pods that would lose their `emptyDir` data. The pods are listed once, as a drain may reach every node.
pub async fn warn_of_drains(client: &Client, nodes: &BTreeSet<&str>, found: &mut Diagnostics) {
    if nodes.is_empty() {
        return;
    }
    let query = Query {
        what: "the pods".to_owned(),
        collection: "/api/v1/pods".to_owned(),
        fields: None,
        page: PODS_A_PAGE,
    };
    let mut by_node = BTreeMap::<String, Vec<Pod>>::new();
    let keep = |pod: Pod| {
        if pod.has_scratch_data() && nodes.contains(pod.spec.node_name.as_str()) {
            by_node
                .entry(pod.spec.node_name.clone())
                .or_default()
                .push(pod);
        }
    };
    if let Err(error) = client.follow(query, keep).await {
        found.push(Diagnostic::warning(format!(
            "it is not known which pods would lose emptyDir data: {error}"
        )));
    }
    found.extend(
        by_node
            .iter()
            .filter_map(|(node, pods)| scratch_data_warning(node, pods)),
    );
}

async fn read(client: &Client, name: &str) -> RemoteNode {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
    let pods = client.list("list the pods", "/api/v1/pods", &on_node).await;
    let node = client.get::<Value>("read the Node", NODES, name).await;
    let kubelet = client.clone().with_timeout(PROXY_TIMEOUT);
    let proxy = format!("{NODES}/{name}/proxy");
    let configz = kubelet.get("read /configz", &proxy, "configz").await;
    let summary = match &configz {
        Ok(_) => kubelet
            .get("read the statistics", &format!("{proxy}/stats"), "summary")
            .await
            .ok()
            .flatten(),
        Err(_) => None,
    };
    RemoteNode {
        status: node
            .ok()
            .flatten()
            .map(|mut node| node["status"].take())
            .unwrap_or_default(),
        pods: pods
            .map(|pods| pods.items)
            .map_err(|error| error.to_string()),
        configz: configz
            .map_err(|error| why_no_configz(&error))
            .and_then(|configz| configz.ok_or("the Node has gone".to_owned())),
        summary,
    }
}

/// Without the node's name, so that the reason is told once for all nodes that share it.
fn why_no_configz(error: &ApiError) -> String {
    match error.status() {
        Some(status) if status.code == 403 => {
            "reading /configz needs the permission to get nodes/proxy".into()
        }
        _ => "the API server cannot get the kubelet's /configz".into(),
    }
}
