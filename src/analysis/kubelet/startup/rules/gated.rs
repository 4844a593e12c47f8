//! Settings, and other gates, that are allowed only while a feature gate is on.

use super::findings::Findings;
use crate::kubelet::{
    schema::go::{self, MILLISECOND},
    startup::gates,
};

/// Keys that may be set only with a feature gate on.
const GATED: [(&str, &str); 11] = [
    ("imageMaximumGCAge", "ImageMaximumGCAge"),
    ("serverTLSBootstrap", "RotateKubeletServerCertificate"),
    ("shutdownGracePeriod", "GracefulNodeShutdown"),
    (
        "shutdownGracePeriodByPodPriority",
        "GracefulNodeShutdownBasedOnPodPriority",
    ),
    ("memorySwap.swapBehavior", "NodeSwap"),
    (
        "crashLoopBackOff.maxContainerRestartPeriod",
        "KubeletCrashLoopBackOffMax",
    ),
    (
        "imagePullCredentialsVerificationPolicy",
        "KubeletEnsureSecretPulledImages",
    ),
    (
        "preloadedImagesVerificationAllowlist",
        "KubeletEnsureSecretPulledImages",
    ),
    ("enableSystemLogQuery", "NodeLogQuery"),
    (
        "topologyManagerPolicyOptions",
        "TopologyManagerPolicyOptions",
    ),
    ("defaultPodSysctls", "DefaultPodSysctls"),
];

pub fn check(found: &mut Findings) {
    dependencies(found);
    let config = found.config;
    for (key, gate) in GATED.into_iter().filter(|(key, _)| config.is_set(key)) {
        found.needs_gate(key, gate);
    }
    if go::duration(config.text("cpuCFSQuotaPeriod"))
        .is_some_and(|period| period != 100 * MILLISECOND)
    {
        found.needs_gate("cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod");
    }
    if config.text("memoryReservationPolicy") == "TieredReservation" {
        found.needs_gate("memoryReservationPolicy", "MemoryQoS");
    }
}

fn dependencies(found: &mut Findings) {
    let config = found.config;
    let mut problems = gates::check_dependencies(config.get("featureGates"), config.release);
    if problems.is_empty() {
        let check = |set| gates::check_dependencies(set, config.release);
        problems = config.interim_gates.iter().flat_map(check).collect();
        for problem in &mut problems {
            problem.remedy += " in the same place: the kubelet checks its flags alone, then with the base file, \
                               and only then with the snippets";
        }
    }
    found.problems.extend(problems);
}
