//! For `cluster pools`: where each node belongs, and what a change would do to it. It only reads.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Serialize;

use super::workloads::{self, Transition};
use crate::{
    api::{ApiError, Client},
    base::{Diagnostic, Diagnostics},
    cluster::{
        catalog::{Catalog, Input, Inputs},
        forecast::{Forecast, forecast},
        membership::{Census, Membership},
        node::{NodeInfo, Progress},
        object::Key,
        rendered,
        view::View,
    },
    kubelet::{self, Rules},
    manifest::{Object, ObjectKind},
    model::{GROUP, NodeState, Rendering},
};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRow {
    pub name: String,
    pub pool: Option<String>,
    /// Why it is in that pool, or in none.
    pub why: String,
    /// `None` until mcfgd has reported from the node.
    pub state: Option<NodeState>,
    pub ready: bool,
    pub reason: String,
    pub current_config: Option<String>,
    pub desired_config: Option<String>,
    /// In a preview, for a node that the change would reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Forecast>,
    /// In a preview, if the change bears on the node's allocatable or on eviction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<kubelet::Forecast>,
}

/// With `preview`, the cluster as it would be once these objects are applied. `rules` are the controller's, if known.
pub async fn survey(
    client: Client,
    preview: Option<Vec<Object>>,
    rules: Option<&Rules>,
    found: &mut Diagnostics,
) -> Result<Vec<NodeRow>, ApiError> {
    let client = client.with_timeout(TIMEOUT);
    let is_preview = preview.is_some();
    let given: Inputs = preview
        .into_iter()
        .flatten()
        .map(|object| (Key::of(&object), object.into()))
        .collect();
    let given_pools = given.values().filter_map(Input::pool).collect();
    let (mut view, _) = View::load(&client, &given_pools).await?;
    view.inputs.extend(given);
    let catalog = Catalog::new(&view.inputs, rules.unwrap_or(&Rules::default()));
    let pools = view.pools();
    if rules.is_none() && (is_preview || catalog.renderings.values().any(Result::is_err)) {
        let doubt = "the controller judges otherwise if its host sets extraKubeletKeys or protectedKubeletKeys";
        found.push(
            Diagnostic::warning(doubt)
                .help("name a copy of that host's config.yaml with --settings"),
        );
    }

    let mut rows = Vec::from_iter(
        view.nodes
            .values()
            .map(|node| row(node, &Membership::of(node, &pools))),
    );
    if is_preview {
        let current = current_renderings(&client, &view).await?;
        add_forecasts(&client, &mut rows, &catalog, &current, found).await;
    }
    report(&catalog, &Census::new(&view.nodes, &pools), found);
    Ok(rows)
}

/// The renderings that the nodes have now, by name, as far as the API server still holds them.
async fn current_renderings(
    client: &Client,
    view: &View,
) -> Result<BTreeMap<String, Rendering>, ApiError> {
    let mut renderings = BTreeMap::new();
    for name in BTreeSet::from_iter(view.nodes.values().filter_map(NodeInfo::current)) {
        if view.has_rendering(name)
            && let Ok(rendering) = rendered::fetch(client, name).await?
        {
            renderings.insert(name.to_owned(), rendering);
        }
    }
    Ok(renderings)
}

async fn add_forecasts(
    client: &Client,
    rows: &mut [NodeRow],
    catalog: &Catalog,
    current: &BTreeMap<String, Rendering>,
    found: &mut Diagnostics,
) {
    let nothing = Rendering::default();
    // Many nodes go from and to the same renderings.
    let mut forecasts = BTreeMap::new();
    let mut transitions = BTreeMap::new();
    for row in rows.iter_mut() {
        let Some(Ok(to)) = row
            .pool
            .as_ref()
            .and_then(|pool| catalog.renderings.get(pool))
        else {
            continue;
        };
        if row.current_config.as_ref() == Some(&to.name) {
            continue;
        }
        let from = row
            .current_config
            .as_ref()
            .and_then(|name| current.get(name));
        let from = from.unwrap_or(&nothing);
        let change = forecasts
            .entry((&from.name, &to.name))
            .or_insert_with(|| forecast(from, to));
        row.change = Some(change.clone());
        let transition = transitions
            .entry((&from.name, &to.name))
            .or_insert(Transition {
                from,
                to,
                drains: change.drains,
                nodes: Vec::new(),
            });
        transition.nodes.push(row.name.clone());
    }
    let mut by_node = BTreeMap::new();
    for transition in transitions.values() {
        by_node.extend(workloads::forecast(client, transition, found).await);
    }
    for row in rows {
        row.forecast = by_node.remove(&row.name);
    }
}

fn row(node: &NodeInfo, membership: &Membership) -> NodeRow {
    // A node that has not answered yet still reports on the rendering before.
    let state = node.report.as_ref().map(|report| match node.progress() {
        Progress::Busy => NodeState::Working,
        _ => report.state,
    });
    NodeRow {
        name: node.name.clone(),
        pool: membership.pool().map(str::to_owned),
        why: membership.to_string(),
        state,
        ready: node.ready,
        reason: node.reason().to_owned(),
        current_config: node.current().map(str::to_owned),
        desired_config: node.desired.clone(),
        change: None,
        forecast: None,
    }
}

fn report(catalog: &Catalog, census: &Census, found: &mut Diagnostics) {
    for (Key { kind, name }, findings) in &catalog.findings {
        found.extend(findings.found.iter().cloned());
        if *kind == ObjectKind::MachineConfig && findings.pools.is_empty() {
            let remedy = format!("set its label {GROUP}/role to a pool's name");
            found.push(
                Diagnostic::warning(format!("no pool selects the {kind} {name}"))
                    .object(name)
                    .help(remedy),
            );
        }
    }
    for rendering in catalog.renderings.values() {
        match rendering {
            Ok(rendering) => found.extend(rendered::pack(rendering).err()),
            Err(refusal) => found.extend(refusal.errors().cloned()),
        }
    }
    for outsider in &census.outsiders {
        if !outsider.conflicting_pools().is_empty() {
            let conflict = Diagnostic::error(outsider.to_string());
            found.push(conflict.help("it is left alone until one pool has it"));
        }
    }
    for (pool, names) in &census.unknown {
        for name in names {
            let unknown = format!("the pool {pool} lists {name}, but there is no such Node");
            found.push(Diagnostic::warning(unknown));
        }
    }
}
