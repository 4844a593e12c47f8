//! The running pods that a kubelet would reject if it started now, and why.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::base::{Diagnostic, Tree, text};

use super::{
    admission::rejections,
    allocatable::allocatable,
    node::Node,
    pinned_memory,
    placement::{OS, OS_LABEL},
    pod::Pod,
    sysctls,
    workload::Capacity,
};
use crate::kubelet::{config::merge::Base, discovery::setup::Kubelet, review::view::View};

/// `view` has the files that the kubelet would start from. The caller adds the remedy.
pub fn rejected_at_start(
    view: View,
    node: &Node,
    capacity: &Capacity,
    pods: &[&Pod],
) -> Option<Diagnostic> {
    let mut reasons = BTreeMap::new();
    for pod in pods {
        reasons.extend(misplacement(pod, node).map(|reason| (&pod.name, reason)));
    }
    let admitted = |reasons: &BTreeMap<_, _>| {
        let pods = pods.iter().copied();
        Vec::from_iter(pods.filter(|pod| !reasons.contains_key(&pod.name)))
    };
    if are_settings_known(view.kubelet) {
        let config = &view.kubelet.config;
        for pod in admitted(&reasons) {
            if let Some(name) = sysctls::forbidden(pod, config) {
                reasons.insert(&pod.name, format!("the sysctl {name} is not allowed"));
            }
        }
        for rejection in rejections(&admitted(&reasons), &allocatable(config, capacity)) {
            let reason = format!("allocatable {} falls short", text::list(&rejection.lacks));
            reasons.insert(&rejection.pod.name, reason);
        }
    }
    for pod in starved(view.tree, view.kubelet, &admitted(&reasons)) {
        let reason = "too little memory is free to pin for its init container again";
        reasons.insert(&pod.name, reason.to_owned());
    }

    let leaving = pods.iter().filter(|pod| pod.is_being_deleted);
    for pod in leaving {
        reasons.remove(&pod.name);
    }
    let named = reasons.iter().map(|(pod, why)| format!("{pod} ({why})"));
    (!reasons.is_empty()).then(|| {
        Diagnostic::error(format!(
            "the change restarts the kubelet, which would then reject {}: {}",
            text::count(reasons.len(), "running pod"),
            text::list(named)
        ))
    })
}

/// The pods that the running kubelet has room for, and that one with the files of `kubelet` would reject.
pub fn crowded_out(
    kubelet: &Kubelet,
    node: &Node,
    capacity: &Capacity,
    pods: &[Pod],
) -> Vec<String> {
    let pods = Vec::from_iter(pods.iter().filter(|pod| !pod.is_finished));
    let rejected = |room| {
        let rejections = rejections(&pods, &room).into_iter();
        BTreeSet::from_iter(rejections.map(|rejection| rejection.pod.name.clone()))
    };
    let later = rejected(kubelet.allocatable(capacity));
    Vec::from_iter(&later - &rejected(node.allocatable()))
}

fn are_settings_known(kubelet: &Kubelet) -> bool {
    kubelet.command.is_ok() && !matches!(kubelet.layers.base, Base::Unknown)
}

fn misplacement(pod: &Pod, node: &Node) -> Option<String> {
    if let Some(label) = pod.placement.missing_label(node) {
        return Some(format!(
            "it selects the label {label}, which the Node lacks"
        ));
    }
    if !pod.placement.has_affinity_for(node) {
        return Some("the Node no longer meets its node affinity".to_owned());
    }
    if pod.os_label.as_ref().is_some_and(|os| os != OS) {
        return Some(format!("its label {OS_LABEL} is not {OS}"));
    }
    let taint = pod
        .placement
        .barring_taint(node)
        .filter(|_| !pod.is_static)?;
    Some(format!("it does not tolerate the taint {taint}"))
}

fn starved<'a>(tree: &dyn Tree, kubelet: &Kubelet, pods: &[&'a Pod]) -> Vec<&'a Pod> {
    match tree.read(&kubelet.root_dir().join(pinned_memory::STATE_FILE)) {
        Ok(Some(state)) => pinned_memory::starved(&state, pods),
        _ => Vec::new(),
    }
}
