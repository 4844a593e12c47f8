//! For `cluster node`: what `status` and `history` say on the node, as far as it has published that.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mcfgd_api::{Client, NODES};
use mcfgd_core::{
    base::{Diagnostic, HostPath, text},
    manifest,
    model::{NodeReport, NodeState, Rendering},
};
use serde::Serialize;

use super::failed;
use crate::{
    annotations::Annotated,
    details::Details,
    node::{NodeInfo, NodeSummary, Progress},
    rendered,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub name: String,
    pub ready: bool,
    pub agent: AgentState,
    pub version: Option<String>,
    pub state: NodeState,
    pub verified: bool,
    pub reason: String,
    pub current_config: Option<String>,
    pub desired_config: Option<String>,
    /// False while its report is still about the rendering before.
    pub has_answered: bool,
    pub next_window: Option<Timestamp>,
    pub role: String,
    pub objects: Vec<String>,
    /// The paths of its current rendering, each with the object that asks for it.
    pub files: BTreeMap<HostPath, String>,
    pub details: Option<Details>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum AgentState {
    Running,
    /// So its report may be out of date.
    Stopped,
    Unknown,
}

pub async fn node(client: &Client, name: &str) -> Result<NodeStatus, Diagnostic> {
    let missing = || {
        let error = Diagnostic::error(format!("there is no Node {}", text::brief(name)));
        error.help("`mcfgd cluster pools` lists them")
    };
    // The name becomes part of a URL.
    manifest::valid_name(name).map_err(|_| missing())?;
    let node = client
        .get::<NodeSummary>(&format!("read the Node {name}"), NODES, name)
        .await;
    let node = node.map_err(failed)?.ok_or_else(missing)?;
    let report = NodeReport::read(&node.metadata).ok_or_else(|| {
        let error = Diagnostic::error(format!("mcfgd has never reported from {name}"));
        error.help("start it there with `source: cluster`")
    })?;
    let node = NodeInfo::new(node, &Default::default());
    let rendering = current_rendering(client, &node).await?;
    let entries = rendering.entries.into_iter();
    Ok(NodeStatus {
        name: name.to_owned(),
        ready: node.ready,
        agent: match report.agent {
            None => AgentState::Unknown,
            Some(_) if node.is_stopped => AgentState::Stopped,
            Some(_) => AgentState::Running,
        },
        version: report.agent.map(|agent| agent.version),
        state: report.state,
        verified: report.verified,
        reason: report.reason,
        current_config: report.current,
        desired_config: node.desired.clone(),
        has_answered: node.progress() != Progress::Busy || node.has_answered(),
        next_window: node.awaited_window().and_then(|closed| closed.opens),
        role: rendering.role,
        objects: rendering.objects,
        files: entries
            .map(|(path, entry)| (path, entry.origin.object.clone()))
            .collect(),
        details: Details::read(&report.details),
    })
}

/// Empty if the node has one from its own folder, or one that this release cannot read.
async fn current_rendering(client: &Client, node: &NodeInfo) -> Result<Rendering, Diagnostic> {
    let Some(name) = node.current() else {
        return Ok(Rendering::default());
    };
    let found = rendered::find(client, name).await.map_err(failed)?;
    Ok(found.and_then(Result::ok).unwrap_or_default())
}
