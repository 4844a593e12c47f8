//! Objects that pick their pools with a selector: KubeletConfig and ContainerRuntimeConfig.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{WORKERS, convert, kubelet_config, openshift, policies, runtime_config};
use crate::support::Host;

#[test]
fn a_kubelet_config_suits_the_host() {
    let source = kubelet_config(
        "cpu",
        WORKERS,
        "autoSizingReserved: true, logLevel: 4, kubeletConfig: {cpuManagerPolicy: static, systemReserved: {cpu: 1500m}}",
    );
    let yaml = convert("", &source);
    for text in [
        "cpu: 1500m",
        "memory: auto",
        "verbosity: 4",
        "--config-dir=",
    ] {
        assert!(yaml.contains(text), "{text}: {yaml}");
    }
    let snippet = "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/55-cpu.conf";
    assert_eq!(
        policies("--host rke2", &source),
        json!({snippet: "Drain rke2-agent.service"})
    );
    Host::new()
        .pipe("convert --host k0s -", &source)
        .exits(1)
        .says("worker profile");
}

#[test]
fn the_role_comes_from_the_selector_and_then_from_the_option() {
    let pool = openshift(
        "MachineConfigPool",
        "infra, labels: {size: big}",
        "{nodeSelector: {matchLabels: {infra: ''}}, machineConfigSelector: \
         {matchExpressions: [{key: machineconfiguration.openshift.io/role, operator: In, values: [worker, infra]}]}}",
    );
    let built_in = "{matchExpressions: [{key: machineconfiguration.openshift.io/mco-built-in, operator: Exists}]}";
    for (selector, roles) in [
        (WORKERS, "worker"),
        (
            "{matchLabels: {pools.operator.machineconfiguration.openshift.io/gpu: ''}}",
            "gpu",
        ),
        ("{matchLabels: {size: big}}", "infra"),
        (built_in, "master worker"),
        ("{matchLabels: {size: small}}", "spare"),
    ] {
        let source = kubelet_config("a", selector, "kubeletConfig: {maxPods: 50}") + &pool;
        let yaml = convert("--role spare --host openshift", &source);
        let mut found = Vec::from_iter(
            yaml.lines()
                .filter_map(|line| Some(line.split_once("/role: ")?.1)),
        );
        found.dedup();
        assert_eq!(found.join(" "), roles, "{yaml}");
        assert!(!yaml.contains("openshift.io"), "{yaml}");
    }
}

#[test]
fn a_selector_that_matches_nothing_never_passes_in_silence() {
    let source = kubelet_config(
        "a",
        "{matchLabels: {size: small}}",
        "kubeletConfig: {maxPods: 50}",
    );
    let host = Host::new();
    let run = |source: &str| host.pipe("convert --role worker -", source);
    run(&source).exits(0).says("so it gets the role worker");
    let pool = openshift(
        "MachineConfigPool",
        "worker",
        "{nodeSelector: {matchLabels: {worker: ''}}}",
    );
    for selector in [
        "{matchLabels: {size: small}}",
        "{}",
        &WORKERS.replace("/worker", "/wroker"),
    ] {
        let output = run(&(kubelet_config("a", selector, "kubeletConfig: {maxPods: 50}") + &pool));
        output.exits(1).says("selects no pool");
        assert!(!output.stdout.contains("maxPods"), "{selector}");
    }
}

#[test]
fn a_custom_pools_file_wins_and_then_the_one_that_openshift_numbered_highest() {
    let gpu = WORKERS.replace("/worker", "/gpu");
    let numbered = |name, number| {
        format!(
            "{name}, annotations: {{machineconfiguration.openshift.io/mc-name-suffix: '{number}'}}"
        )
    };
    for (kind, settings) in [
        ("KubeletConfig", "kubeletConfig: {maxPods: 50}"),
        (
            "ContainerRuntimeConfig",
            "containerRuntimeConfig: {logLevel: warn}",
        ),
    ] {
        let object = |name: &str, selector: &str| {
            openshift(
                kind,
                name,
                &format!("{{machineConfigPoolSelector: {selector}, {settings}}}"),
            )
        };
        let source = object("a", &gpu)
            + &object(&numbered("b", "2"), WORKERS)
            + &object(&numbered("c", "1"), WORKERS)
            + &object(&numbered("d", ""), WORKERS);
        let policies = policies("--host openshift", &source);
        let paths = BTreeSet::from_iter(policies.as_object().unwrap().keys());
        let names = Vec::from_iter(paths.iter().map(|path| path.rsplit('-').next().unwrap()));
        assert_eq!(
            names,
            ["d.conf", "c.conf", "b.conf", "a.conf"],
            "{policies}"
        );
    }
}

#[test]
fn objects_of_two_kinds_may_share_a_name_and_stand_in_a_json_array() {
    let object = |kind: &str, spec: Value| json!({"kind": kind, "metadata": {"name": "limits"}, "spec": spec});
    let source = json!([
        object("KubeletConfig", json!({"kubeletConfig": {"maxPods": 50}})),
        object(
            "ContainerRuntimeConfig",
            json!({"containerRuntimeConfig": {"logSizeMax": "50Mi"}})
        ),
    ]);
    let yaml = convert("--role worker", &source.to_string());
    assert!(
        yaml.contains("maxPods: 50") && yaml.contains("containerLogMaxSize: 50Mi"),
        "{yaml}"
    );
}

#[test]
fn a_runtime_config_goes_to_the_kubelet_and_to_the_hosts_runtime() {
    let source =
        runtime_config("{pidsLimit: 2048, logSizeMax: 50Mi, logLevel: debug, overlaySize: '0'}")
            + &kubelet_config("pods", WORKERS, "kubeletConfig: {maxPods: 50}");
    let yaml = convert("", &source);
    for text in ["podPidsLimit: 2048", "containerLogMaxSize: 50Mi", "[debug]"] {
        assert!(yaml.contains(text), "{text}: {yaml}");
    }
    assert_eq!(
        policies("", &source)["/etc/containerd/config.toml"],
        "containerd.service"
    );
    let source = runtime_config("{defaultRuntime: crun, logSizeMax: '-1'}");
    assert!(convert("--host openshift", &source).contains("default_runtime = \"crun\""));
    Host::new()
        .pipe("convert --host openshift -", &source)
        .exits(0)
        .says("always rotates logs");
    let expected = json!({"/etc/crio/crio.conf.d/55-runtime.conf": "crio.service"});
    assert_eq!(policies("--host openshift", &source), expected);
}
