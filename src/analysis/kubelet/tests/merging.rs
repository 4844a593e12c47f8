//! The effective configuration.

use std::time::Duration;

use serde_json::json;

use super::*;

#[test]
fn snippets_merge_by_name_over_the_base_and_under_flags() {
    let shown = TestNode::new()
        .has(
            "/etc/kubernetes/kubelet.conf.d/9.conf",
            config("maxPods: 0200\nevictionHard: {nodefs.available: null}"),
        )
        .has(
            "/etc/kubernetes/kubelet.conf.d/10/a.conf",
            config("maxPods: 1\nevictionHard: {memory.available: 1Gi}"),
        )
        .has(
            "/etc/kubernetes/kubelet.conf.d/.a.conf",
            config("kubeReserved: {cpu: 1m}\nfeatureGates: {MemoryQoS: on}"),
        )
        .has(
            "/etc/kubernetes/kubelet.conf.d/z.yaml",
            config("maxPods: 2"),
        )
        .flags("--kube-reserved memory=1Gi --kube_reserved=pid=5 --feature-gates=AllAlpha=f -v3")
        .shown();
    assert_eq!(shown.config["maxPods"], 128);
    assert_eq!(
        shown.config["evictionHard"],
        json!({"memory.available": "1Gi", "nodefs.inodesFree": "5%", "imagefs.available": "15%", "imagefs.inodesFree": "5%"})
    );
    assert_eq!(
        shown.config["kubeReserved"],
        json!({"memory": "1Gi", "pid": "5"})
    );
    assert_eq!(
        shown.config["featureGates"],
        json!({"MemoryQoS": true, "AllAlpha": false})
    );
    for (key, source) in [
        ("maxPods", "snippet /etc/kubernetes/kubelet.conf.d/9.conf"),
        ("evictionHard.imagefs.available", "default"),
        (
            "featureGates.MemoryQoS",
            "snippet /etc/kubernetes/kubelet.conf.d/.a.conf",
        ),
        ("logging.verbosity", "flag --v in /etc/default/kubelet"),
        ("clusterDomain", "base file /var/lib/kubelet/config.yaml"),
        ("syncFrequency", "default"),
    ] {
        assert_eq!(shown.sources[key].to_string(), source, "{key}");
    }
}

#[test]
fn the_base_file_has_rules_of_its_own() {
    let base = "maxPods: 1\nmaxPods: 2\nclusterdomain: x\nstaticPodPath: ../pods\nenforceNodeAllocatable: []\n\
                evictionHard: {memory.available: 1Gi}\nnodeStatusUpdateFrequency: 20s";
    let node = TestNode::new().has(BASE, config(base));
    let values = node.shown().config;
    assert_eq!(
        [&values["maxPods"], &values["clusterDomain"]],
        [&json!(2), &json!(null)]
    );
    assert_eq!(values["evictionHard"], json!({"memory.available": "1Gi"}));
    assert_eq!(values["nodeStatusReportFrequency"], "20s");
    assert_eq!(values["enforceNodeAllocatable"], json!(["pods"]));
    assert_eq!(
        node.kubelet().static_pod_path(),
        Some(HostPath::clean("/var/lib/pods"))
    );
    let without_snippets = node.has(VENDOR, exec_start(&format!("/usr/bin/kubelet {ARGS}")));
    assert_eq!(
        without_snippets.shown().config["enforceNodeAllocatable"],
        json!([])
    );
    let without_base = TestNode::new()
        .has(VENDOR, exec_start("/usr/bin/kubelet"))
        .shown()
        .config;
    assert_eq!(
        [&without_base["readOnlyPort"], &without_base["evictionHard"]],
        [&json!(10255), &json!(null)]
    );
}

#[test]
fn changes_are_listed_with_their_effect_and_without_secrets() {
    let body = "maxPods: 200\ntopologyManagerScope: pod\nsyncFrequency: 60s\nstaticPodURLHeader: {Token: [hunter2]}\n\
                cpuManagerPolicy: static\nkubeReserved: {cpu: '1'}";
    let changes = TestNode::new().snippet(body).review.changes;
    let line = |change: &SettingChange| {
        format!(
            "{} {} {} {}",
            change.key, change.old, change.new, change.effect
        )
    };
    assert_eq!(
        Vec::from_iter(changes.iter().map(line)),
        [
            r#"cpuManagerPolicy "none" "static" after a drain and a state reset"#,
            r#"kubeReserved.cpu null "1" on restart"#,
            "maxPods 110 200 on restart",
            r#"staticPodURLHeader.Token null ["<hidden>"] on restart"#,
            r#"topologyManagerScope "container" "pod" for new pods only"#,
        ]
    );
    let shown = TestNode::new()
        .flags("--manifest-url-header a:hunter2 --manifest-url=http://u:hunter2@localhost")
        .shown();
    assert!(!serde_json::to_string(&shown).unwrap().contains("hunter2"));
}

#[test]
fn the_probe_follows_the_configuration() {
    let probe = |flags| {
        TestNode::new()
            .flags(flags)
            .kubelet()
            .healthz()
            .map(|address| address.to_string())
    };
    assert_eq!(probe("--healthz-port=0"), None);
    assert_eq!(
        probe("--healthz-port=9 --healthz-bind-address=::").unwrap(),
        "[::1]:9"
    );
    assert_eq!(
        inspect(&Overlay::default()).healthz().unwrap().to_string(),
        "127.0.0.1:10248"
    );
}

#[test]
fn shutdown_has_phases_by_priority() {
    let phases = |body| {
        TestNode::new()
            .has(BASE, config(body))
            .kubelet()
            .shutdown_phases()
    };
    let seconds = Duration::from_secs;
    assert_eq!(phases(""), []);
    assert_eq!(
        phases("shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 10s"),
        [(0, seconds(20)), (2_000_000_000, seconds(10))]
    );
    assert_eq!(
        phases(
            "shutdownGracePeriodByPodPriority: [{priority: 9, shutdownGracePeriodSeconds: 5}, {priority: -1}]"
        ),
        [(-1, seconds(0)), (9, seconds(5))]
    );
}

#[test]
fn the_kubelets_own_files_are_protected_wherever_they_are() {
    let kubelet = TestNode::new()
        .flags("--root-dir=/data --config=/etc/k.yaml --hostname-override n1")
        .kubelet();
    let protected = Vec::from_iter(kubelet.protected_paths().into_iter().map(|(path, _)| path));
    for path in [
        "/etc/k.yaml",
        BASE,
        "/data/cpu_manager_state",
        "/var/lib/kubelet/kubeadm-flags.env",
    ] {
        assert!(protected.contains(&HostPath::clean(path)), "{path}");
    }
    for path in [
        "/etc/k.yaml",
        "/etc/default/kubelet",
        "/usr/bin/kubelet",
        SNIPPET_FOLDER,
    ] {
        assert!(kubelet.inputs().contains(&HostPath::clean(path)), "{path}");
    }
    assert_eq!(kubelet.node_name(), Some("n1"));
}
