//! Whether running pods survive a start of the kubelet, or a new static pod.

use serde_json::{Value, json};

use super::*;

const CAPACITY: Capacity = Capacity {
    cpus: 2,
    memory_bytes: 8 << 30,
    huge_page_bytes: 0,
    storage_bytes: None,
};

fn pod(name: &str, more: Value) -> Pod {
    let mut pod = json!({"metadata": {"namespace": "ns", "name": name, "uid": name, "creationTimestamp": name}});
    json_patch::merge(&mut pod, &more);
    serde_json::from_value(pod).unwrap()
}

fn node() -> Node {
    let taints = json!([{"key": "soft", "effect": "NoSchedule"}]);
    node_with(taints)
}

fn node_with(taints: Value) -> Node {
    let node = json!({
        "metadata": {"name": "one", "labels": {"disk": "ssd", "cores": "8"}},
        "spec": {"taints": taints},
        "status": {"allocatable": {"cpu": "2", "pods": "3"}},
    });
    serde_json::from_value(node).unwrap()
}

/// The message, or nothing if every pod is admitted.
fn rejected(files: Files, node: &Node, pods: &[Pod]) -> String {
    let empty = Overlay::default();
    let tree = with(&empty, &[TestNode::new().own, files].concat());
    let view = View {
        tree: &tree,
        kubelet: &inspect(&tree),
    };
    let found = rejected_at_start(view, node, &CAPACITY, &Vec::from_iter(pods));
    found.map(|error| error.message).unwrap_or_default()
}

#[track_caller]
fn assert_rejects(message: &str, words: &str) {
    assert_eq!(message.is_empty(), words.is_empty(), "{message}");
    assert!(message.contains(words), "{words:?} in {message:?}");
}

#[test]
fn selectors_and_required_affinity_must_still_match() {
    let terms = |terms: Value| {
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        json!({"affinity": {"nodeAffinity": required}})
    };
    let term = |key: &str, operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let named = |name: &str| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    for (spec, words) in [
        (
            json!({"nodeSelector": {"disk": "ssd", "kubernetes.io/os": "linux"}}),
            "",
        ),
        (
            json!({"nodeSelector": {"disk": "hdd"}}),
            "ns/a (it selects the label disk=hdd",
        ),
        (json!({"nodeSelector": {"gone": ""}}), "gone="),
        (
            terms(json!([
                term("gone", "Exists", &[]),
                term("cores", "Gt", &["4"])
            ])),
            "",
        ),
        (terms(json!([term("gone", "NotIn", &["x"])])), ""),
        (terms(json!([named("one")])), ""),
        (terms(json!([named("two")])), "affinity"),
        (terms(json!([term("cores", "Lt", &["8"])])), "affinity"),
        (
            terms(json!([term("disk", "DoesNotExist", &[]), {}])),
            "affinity",
        ),
    ] {
        let pods = [pod("a", json!({ "spec": spec }))];
        assert_rejects(&rejected(vec![], &node(), &pods), words);
    }
}

#[test]
fn taints_and_the_os_label_count_but_not_for_a_pod_that_is_leaving() {
    let node = node_with(json!([{"key": "hard", "value": "x", "effect": "NoExecute"}]));
    let tolerating = |toleration: Value| json!({"spec": {"tolerations": [toleration]}});
    for (more, words) in [
        (json!({}), "the taint hard"),
        (
            tolerating(json!({"key": "hard", "value": "y"})),
            "the taint hard",
        ),
        (
            tolerating(json!({"operator": "Exists", "effect": "NoSchedule"})),
            "the taint hard",
        ),
        (tolerating(json!({"key": "hard", "value": "x"})), ""),
        (tolerating(json!({"operator": "Exists"})), ""),
        (
            json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}),
            "",
        ),
        (json!({"metadata": {"deletionTimestamp": "now"}}), ""),
        (
            json!({"metadata": {"labels": {"kubernetes.io/os": "windows"}}}),
            "is not linux",
        ),
    ] {
        assert_rejects(&rejected(vec![], &node, &[pod("a", more)]), words);
    }
}

#[test]
fn settings_that_the_kubelet_has_yet_to_load_count() {
    let setting = |name: &str| json!({"spec": {"securityContext": {"sysctls": [{"name": name}]}}});
    let pods = [
        pod("a", setting("net.ipv4.tcp_syncookies")),
        pod("b", setting("net/core/somaxconn")),
    ];
    for (body, words) in [
        ("allowedUnsafeSysctls: [net.core.*]", ""),
        ("allowedUnsafeSysctls: [net.core.somaxconn]", ""),
        (
            "allowedUnsafeSysctls: [kernel.msg*]",
            "1 running pod: ns/b (the sysctl",
        ),
        (
            "allowedUnsafeSysctls: [net.*]\nmaxPods: 1",
            "1 running pod: ns/b (allocatable pods",
        ),
    ] {
        assert_rejects(
            &rejected(vec![(SNIPPET, config(body))], &node(), &pods),
            words,
        );
    }
}

#[test]
fn an_init_container_needs_pinned_memory_again() {
    let with_init = |name, policy| {
        let init = json!({"name": "init", "restartPolicy": policy, "resources": {"requests": {"memory": "600"}}});
        pod(name, json!({"spec": {"initContainers": [init]}}))
    };
    let pods = [
        with_init("a", ""),
        with_init("b", ""),
        with_init("c", "Always"),
        with_init("unpinned", ""),
    ];
    for (free, of_b, words) in [
        (1200, "main", ""),
        (1000, "main", "1 running pod: ns/b (too little memory"),
        (1000, "init", ""),
        (500, "main", "2 running pods: ns/a"),
    ] {
        let state = json!({
            "policyName": "Static",
            "machineState": {"0": {"memoryMap": {"memory": {"free": free}}}},
            "entries": {"a": {"main": []}, "b": {of_b: []}, "c": {"main": []}},
        });
        let files = vec![("/var/lib/kubelet/memory_manager_state", state.to_string())];
        assert_rejects(&rejected(files, &node(), &pods), words);
    }
}

#[test]
fn a_static_pod_must_fit_beside_the_others() {
    let resources =
        |kind: &str, cpu: Value| json!({"containers": [{"resources": {kind: {"cpu": cpu}}}]});
    let fixed = |name: &str, kind, cpu| Pod::of_manifest("ns", name.into(), &resources(kind, cpu));
    let old = fixed("old", "requests", json!("500m"));
    let web = pod("web", json!({"spec": resources("requests", json!("1"))}));
    let idle = pod("idle", json!({}));
    let verdict = |pods: &[&Pod], old: &[Pod], new| {
        let replacement = Replacement {
            old: old.to_vec(),
            new: vec![new],
        };
        match replacement.shortage(pods, &node().allocatable()) {
            None => String::new(),
            Some(Shortage::UnlessDrained(error) | Shortage::Lasting(error)) => error.message,
        }
    };
    let same = std::slice::from_ref(&old);
    for (found, words) in [
        (
            verdict(&[&old, &web], &[], fixed("new", "requests", json!(0.5))),
            "",
        ),
        (
            verdict(&[&old, &web], &[], fixed("new", "limits", json!(1))),
            "preempt the running pod ns/web",
        ),
        (
            verdict(&[&old, &web], &[], fixed("new", "requests", json!(2))),
            "even on a drained node",
        ),
        (
            verdict(
                &[&old, &web, &idle],
                same,
                fixed("old", "requests", json!(1)),
            ),
            "",
        ),
        (
            verdict(
                &[&old, &web, &web],
                same,
                fixed("old", "requests", json!("500m")),
            ),
            "",
        ),
        (
            verdict(
                &[&old, &web, &idle],
                &[],
                fixed("new", "requests", json!(0)),
            ),
            "pods ns/web, ns/idle",
        ),
    ] {
        assert_rejects(&found, words);
    }
}
