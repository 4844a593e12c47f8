//! Warns of static pods that a graceful node shutdown would cut short.

use mcfgd_core::base::{Diagnostic, Diagnostics, Tree};

use crate::{kubelet::Kubelet, plan::files::static_pods::static_pods};

const DEFAULT_GRACE_SECONDS: u64 = 30;

pub fn check_static_pods(tree: &dyn Tree, kubelet: &Kubelet, found: &mut Diagnostics) {
    let phases = kubelet.shutdown_phases();
    if phases.is_empty() {
        return;
    }
    for pod in static_pods(tree, kubelet) {
        let name = &pod.name;
        let priority = pod.json["spec"]["priority"].as_i64().unwrap_or(0);
        let phase = phases
            .iter()
            .rposition(|(lowest, _)| i64::from(*lowest) <= priority)
            .unwrap_or(0);
        if phase == 0 && phases.len() > 1 {
            let message = format!(
                "the static pod {name} is killed in the first phase of a shutdown, with ordinary pods"
            );
            let remedy = "set `priorityClassName: system-node-critical` in a staticPodPatches \
                          entry, which adds the number too";
            found.push(Diagnostic::warning(message).help(remedy));
        }
        let grace = pod.json["spec"]["terminationGracePeriodSeconds"]
            .as_u64()
            .unwrap_or(DEFAULT_GRACE_SECONDS);
        let (_, length) = phases[phase];
        let length = length.as_secs();
        if length < grace {
            let message = format!(
                "the static pod {name} has a terminationGracePeriodSeconds of {grace}, but its \
                 phase of a shutdown lasts {length} s"
            );
            let remedy =
                "shorten the pod's grace period, or lengthen the kubelet's shutdown periods";
            found.push(Diagnostic::warning(message).help(remedy));
        }
    }
}
