//! Rules on the user and group IDs that the kubelet sets aside for each pod.

use super::{findings::Findings, node::Surroundings};
use crate::kubelet::startup::problem::Consequence;

const IDS: &str = "userNamespaces.idsPerPod";
/// The default of `idsPerPod`, and the unit in which it is counted.
const BLOCK: i64 = 65536;
const ALL_IDS: i64 = 1 << 32;

pub fn check(found: &mut Findings, node: Option<&Surroundings>) {
    let config = found.config;
    if config.int(IDS) % BLOCK != 0 {
        found.stops(
            &[IDS],
            format!("`{IDS}` must be a multiple of {BLOCK}"),
            "correct the value",
        );
        return;
    }
    // Earlier releases check at their start with the default, whatever is set, and even with the gate off.
    let checks_setting = config.release >= 35;
    if checks_setting && config.gate("UserNamespacesSupport") == Some(false) {
        return;
    }
    // A node with a user `kubelet` takes the IDs from that user's subordinate range, which may be any.
    let is_certain = checks_setting && !node.is_some_and(|node| node.has_user("kubelet"));
    let consequence = if is_certain {
        Consequence::Stops
    } else {
        Consequence::Uncertain
    };
    let per_pod = config.int(IDS).max(BLOCK);
    // The first block of IDs is the host's.
    let most_pods = ALL_IDS / per_pod - 1;
    if config.int("maxPods") >= BLOCK {
        let cause = format!("user namespaces have IDs for only {} pods", BLOCK - 1);
        found.stops(&["maxPods"], cause, "lower `maxPods`");
    } else if config.int("maxPods") > most_pods {
        let cause = format!("`{IDS}` leaves IDs for only {most_pods} pods, fewer than `maxPods`");
        found.add(
            consequence,
            &[IDS, "maxPods"],
            cause,
            "lower one of the two",
        );
    } else if checks_setting && ALL_IDS % per_pod != 0 {
        let cause = format!("`{IDS}` must divide the range of IDs evenly");
        found.add(
            consequence,
            &[IDS],
            cause,
            "choose a power of two, such as 131072",
        );
    }
}
