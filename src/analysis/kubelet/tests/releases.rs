//! What differs between releases from 1.35 on.

use super::{snippets::validated, *};

fn on(version: &str) -> TestNode {
    TestNode::new().version(version)
}

#[test]
fn a_gate_needs_the_gates_that_it_depends_on() {
    let body = "featureGates: {GracefulNodeShutdown: false}";
    on("1.34").snippet(body).is_clean();
    let verdict = on("1.35").snippet(body);
    let errors = verdict.found.summary();
    assert!(
        errors.contains(
            "GracefulNodeShutdownBasedOnPodPriority is on, and needs GracefulNodeShutdown"
        )
    );
    assert!(verdict.found.errors().all(|error| error.object.is_some()));
    let all = "featureGates: {GracefulNodeShutdown: false, GracefulNodeShutdownBasedOnPodPriority: false, \
               WindowsGracefulNodeShutdown: false}";
    on("1.35").snippet(all).is_clean();
}

#[test]
fn the_gates_of_a_flag_must_hold_without_the_files() {
    let node = on("1.35").has(BASE, config("featureGates: {ClusterTrustBundle: true}"));
    let flag = "KUBELET_EXTRA_ARGS=--feature-gates=ClusterTrustBundleProjection=true";
    node.change(vec![("/etc/default/kubelet", flag.into())])
        .refuses("checks its flags alone");
    node.snippet("featureGates: {ClusterTrustBundleProjection: true}")
        .is_clean();
}

#[test]
fn a_default_that_a_gate_brings_outlasts_a_snippet_that_turns_the_gate_off() {
    let body = "featureGates: {KubeletCrashLoopBackOffMax: false}";
    on("1.34").snippet(body).is_clean();
    on("1.35")
        .snippet(body)
        .refuses("needs the feature gate KubeletCrashLoopBackOffMax");
    on("1.35")
        .snippet(&format!("{body}\ncrashLoopBackOff: null"))
        .is_clean();
}

#[test]
fn cgroup_v1_needs_an_opt_in_from_1_35() {
    let v1 = |version| {
        let mut node = on(version)
            .has("/sys/fs/cgroup/memory/tasks", "")
            .has("/etc/resolv.conf", "");
        node.facts.live = true;
        node.before = vec![(SNIPPET, config("failCgroupV1: false"))];
        node
    };
    v1("1.34").change(Vec::new()).is_clean();
    v1("1.34")
        .snippet("failCgroupV1: true")
        .refuses("cgroup v1");
    v1("1.35")
        .change(Vec::new())
        .refuses("`failCgroupV1` is true");
    v1("1.34")
        .snippet("singleProcessOOMKill: false")
        .refuses("cannot be false");
}

#[test]
fn rules_that_came_later_apply_only_from_their_release() {
    on("1.35")
        .snippet("imageMinimumGCAge: -1s")
        .warns("is negative");
    on("1.36")
        .snippet("imageMinimumGCAge: -1s")
        .refuses("is negative");
    on("1.36")
        .snippet("tlsCurvePreferences: [29, 4588]")
        .is_clean();
    on("1.36")
        .snippet("tlsCurvePreferences: [29, 29]")
        .refuses("twice");
    on("1.36")
        .snippet("tlsCurvePreferences: [30]")
        .refuses("choose from");
    let flag = || {
        vec![(
            "/etc/default/kubelet",
            "KUBELET_EXTRA_ARGS=--log-flush-frequency=0".into(),
        )]
    };
    on("1.35").change(flag()).refuses("above zero");
    let strict = "cpuManagerPolicy: static\nreservedSystemCPUs: '0'\nfeatureGates: {CPUManagerPolicyBetaOptions: false}\n\
                  cpuManagerPolicyOptions: {strict-cpu-reservation: 'true'}";
    on("1.34").snippet(strict).refuses("needs the feature gate");
    on("1.35").snippet(strict).is_clean();
}

#[test]
fn any_gate_gets_a_warning_on_a_release_that_is_not_known() {
    let check = |version| {
        validated(
            vec![(SNIPPET, config("featureGates: {MemoryQoS: true}"))],
            None,
            version,
        )
    };
    check("").is_clean();
    check("1.36").is_clean();
    check("1.37").warns("does not know the feature gates of 1.37");
    check("1.50").warns("does not know the feature gates of 1.50");
}

#[test]
fn ids_per_pod_must_suit_the_range_of_ids_from_1_35() {
    let ids = |count: u64| format!("userNamespaces: {{idsPerPod: {count}}}");
    on("1.34").snippet(&ids(1 << 30)).warns("only 3 pods");
    on("1.35").snippet(&ids(1 << 30)).refuses("only 3 pods");
    on("1.34").snippet(&ids(3 << 16)).is_clean();
    on("1.35").snippet(&ids(3 << 16)).refuses("power of two");
    on("1.35")
        .has("/etc/passwd", "kubelet:x:9:9::/:")
        .snippet(&ids(3 << 16))
        .warns("power of two");
    on("1.35").snippet(&ids(1 << 17)).is_clean();
}
