//! For `cluster pools`: where each node belongs, and how it stands. It only reads.

use mcfgd_analysis::{
    kubelet::{self, Rules},
    plan::Assumptions,
};
use mcfgd_api::{ApiError, Client};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    manifest::{CLUSTER, ObjectKind},
    model::NodeState,
};
use serde::Serialize;

use super::validate::render_view;
use crate::{
    catalog::Inputs,
    crd::ConfigurationStatus,
    forecast::Forecast,
    membership::{Census, Membership},
    node::{NodeInfo, Progress},
    object::Key,
    view::View,
};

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
    /// Of mcfgd.
    pub version: Option<String>,
    /// Whether mcfgd has stopped there.
    pub stopped: bool,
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

/// With no `rules`, the controller's are used.
pub async fn survey(
    client: &Client,
    rules: Option<Rules>,
    found: &mut Diagnostics,
) -> Result<Vec<NodeRow>, ApiError> {
    let (view, _) = View::load(client, &Inputs::new()).await?;
    let assumptions = assumptions(&view, rules, found);
    render_view(&view, &assumptions, found);
    Ok(rows(&view, found))
}

pub(super) fn assumptions(
    view: &View,
    rules: Option<Rules>,
    found: &mut Diagnostics,
) -> Assumptions<'static> {
    let rules = rules.or_else(|| controllers_rules(view));
    if rules.is_none() {
        let doubt =
            "the controller has not published its extraKubeletKeys and protectedKubeletKeys";
        let remedy = "start or upgrade it, or name a copy of its config.yaml with --settings";
        found.push(Diagnostic::warning(doubt).help(remedy));
    }
    Assumptions {
        rules: rules.unwrap_or_default(),
        ..Assumptions::default()
    }
}

fn controllers_rules(view: &View) -> Option<Rules> {
    let cluster = view
        .stored
        .get(&Key::new(ObjectKind::MachineConfiguration, CLUSTER))?;
    let keys = cluster.status::<ConfigurationStatus>().kubelet_keys?;
    Some(Rules {
        extra_keys: keys.extra,
        protected_keys: keys.protected,
    })
}

/// A row for each node. `found` gets what is wrong with the pools' choice of nodes.
pub(super) fn rows(view: &View, found: &mut Diagnostics) -> Vec<NodeRow> {
    let pools = view.pools();
    report(&Census::new(&view.nodes, &pools), found);
    view.nodes
        .values()
        .map(|node| row(node, &Membership::of(node, &pools)))
        .collect()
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
        version: node.version().map(str::to_owned),
        stopped: node.is_stopped,
        reason: node.reason().to_owned(),
        current_config: node.current().map(str::to_owned),
        desired_config: node.desired.clone(),
        change: None,
        forecast: None,
    }
}

fn report(census: &Census, found: &mut Diagnostics) {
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
