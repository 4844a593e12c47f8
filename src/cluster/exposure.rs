//! Warnings about nodes that could read what is not meant for them.

use mcfgd_core::{
    base::{Diagnostic, text},
    manifest::Pool,
    model::Rendering,
};

use super::namespace::OLD_BINDING;

/// What NodeRestriction lets a kubelet set below kubernetes.io and k8s.io, apart from the two prefixes below.
const KUBELETS_OWN: [&str; 8] = [
    "kubernetes.io/hostname",
    "kubernetes.io/arch",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
];

/// A kubelet sets the label of its OS too. That is left out, as a pool that selects by it is for every Linux node.
fn can_give_itself(label: &str) -> bool {
    let prefix = label.split_once('/').map_or("", |(prefix, _)| prefix);
    let is_below = |domain: &&str| prefix == *domain || prefix.ends_with(&format!(".{domain}"));
    KUBELETS_OWN.contains(&label)
        || ["kubelet.kubernetes.io", "node.kubernetes.io"]
            .iter()
            .any(is_below)
        || !["kubernetes.io", "k8s.io"].iter().any(is_below)
}

/// For a pool that has secrets, and that a node could label itself into.
pub fn open_pool(pool: &Pool, rendering: &Rendering) -> Option<Diagnostic> {
    let (path, entry, _) = rendering.secrets().next()?;
    let keys = pool.node_selector.as_ref()?.keys();
    let labels = text::list(keys.filter(|key| can_give_itself(key)));
    let warning = Diagnostic::warning(format!(
        "the pool {} selects by {labels}, which any node can give itself, and so read {path}",
        rendering.role
    ));
    let remedy = "select by `nodeNames`, or by a label below node-restriction.kubernetes.io/ or node-role.kubernetes.io/";
    (!labels.is_empty()).then(|| entry.origin.blame(warning.help(remedy)))
}

/// For a cluster that still has [`OLD_BINDING`].
pub fn old_binding() -> Diagnostic {
    Diagnostic::warning("every node can still read every MachineConfig, as releases before 0.2.0 need")
        .help(format!(
            "once all nodes are upgraded, run `kubectl delete clusterrolebinding,clusterrole {OLD_BINDING}`"
        ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_kubernetes_own_labels_are_beyond_a_kubelet() {
        for (label, expected) in [
            ("team", true),
            ("example.org/gpu", true),
            ("notkubernetes.io/a", true),
            ("topology.kubernetes.io/zone", true),
            ("feature.node.kubernetes.io/gpu", true),
            ("node-role.kubernetes.io/gpu", false),
            ("a.node-restriction.kubernetes.io/gpu", false),
        ] {
            assert_eq!(super::can_give_itself(label), expected, "{label}");
        }
    }
}
