//! The values for the templates in the manifest folder. In a cluster, the controller gives them.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    model::{NodeValues, Placeholder, Placeholders},
    stored::State,
};
use mcfgd_host::Caller;

use super::{node::LocalNode, session::Session};

/// The daemon keeps the values that the files have. No controller makes such nodes take turns, so a label that is
/// changed on all of them would otherwise restart them all at once.
pub async fn for_folder(
    session: &Session<'_>,
    state: &State,
    wanted: &Placeholders,
    caller: Caller,
    found: &mut Diagnostics,
) -> NodeValues {
    let kept = session.ledger.rendering.values.clone();
    // A drain is for a change that a person has asked for.
    let is_asked = caller == Caller::Command || state.drain().is_some();
    if wanted.is_empty() || (!is_asked && kept.pick(wanted).is_ok()) {
        return kept;
    }
    let node = session.node;
    let present = match (&node.given_values, node.api().await) {
        (Some(given), _) => Ok(Some(given.clone())),
        (None, Ok(Some(api))) => api.values().await,
        (None, other) => other.map(|_| None),
    };
    match present {
        Ok(Some(present)) if is_asked => present,
        Ok(Some(present)) => kept.or(present),
        Ok(None) if is_asked => local(node).await.or(kept),
        Ok(None) => kept.or(local(node).await),
        Err(error) => {
            let warning = format!("templates keep the values that they have: {error}");
            found.push(Diagnostic::warning(warning));
            kept.or(local(node).await)
        }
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
