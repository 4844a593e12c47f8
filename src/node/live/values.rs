//! The values for the templates in the manifest folder. In a cluster, the controller gives them.

use mcfgd_api::ApiError;
use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    model::{NodeValues, Placeholder, Rendering},
    stored::State,
};
use mcfgd_host::Caller;

use super::{node::LocalNode, session::Session};

/// The daemon keeps the values that the files have, unless those are provisional. No controller makes such nodes take
/// turns, so a label that is changed on all of them would otherwise restart them all at once.
pub async fn fill(
    rendering: &mut Rendering,
    session: &Session<'_>,
    state: &State,
    caller: Caller,
    found: &mut Diagnostics,
) {
    let wanted = rendering.placeholders();
    if wanted.is_empty() {
        return;
    }
    let node = session.node;
    let applied = &session.ledger.rendering;
    let kept = applied.values.clone();
    let has_all = kept.pick(&wanted).is_ok() && !applied.values_are_provisional;
    // A drain is for a change that a person has asked for.
    let renews =
        caller == Caller::Command || state.drain().is_some() || applied.values_are_provisional;
    let (values, is_provisional) = if has_all && !renews {
        (kept, false)
    } else {
        match of_the_node_object(node).await {
            Ok(Some(present)) if renews => (present, !node.root.is_live()),
            Ok(Some(present)) => (kept.or(present), false),
            Ok(None) if renews => (local(node).await.or(kept), true),
            Ok(None) => (kept.or(local(node).await), true),
            Err(error) => {
                let warning = format!("templates keep the values that they have: {error}");
                found.push(Diagnostic::warning(warning));
                (kept.or(local(node).await), !has_all)
            }
        }
    };
    rendering.values_are_provisional = is_provisional;
    found.record(rendering.fill_templates(&values));
}

async fn of_the_node_object(node: &LocalNode) -> Result<Option<NodeValues>, ApiError> {
    if let Some(given) = &node.given_values {
        return Ok(Some(given.clone()));
    }
    match node.api().await? {
        Some(api) => api.values().await,
        None => Ok(None),
    }
}

/// What the machine knows of itself. Under `--root`, this machine's hostname says nothing of the node.
async fn local(node: &LocalNode) -> NodeValues {
    let kubelet = node.kubelet();
    let name = if node.root.is_live() {
        Some(node.name().await)
    } else {
        let given = node.settings.node_name.as_deref().or(kubelet.node_name());
        given.map(str::to_lowercase)
    };
    let name = name.map(|name| (Placeholder::Name, name));
    let ip = kubelet
        .node_ip()
        .map(|ip| (Placeholder::Ip, ip.to_string()));
    NodeValues(name.into_iter().chain(ip).collect())
}
