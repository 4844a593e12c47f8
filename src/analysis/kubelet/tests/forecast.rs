//! Whether the node's pods survive a change.

use serde_json::{Value, json};

use super::*;

const GIB: u64 = 1 << 30;

fn pod(name: &str, spec: Value) -> Value {
    json!({"metadata": {"namespace": "ns", "name": name, "creationTimestamp": name}, "spec": spec})
}

fn cpu(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": amount}}})
}

/// Pods `a`, `b`, ... in the order of their creation, each with one container.
fn pods(cpus: &[&str]) -> Vec<Value> {
    let named = ('a'..).zip(cpus);
    named
        .map(|(name, amount)| pod(&name.to_string(), json!({"containers": [cpu(amount)]})))
        .collect()
}

fn parse(pods: &[Value]) -> Result<Vec<Pod>, String> {
    Ok(serde_json::from_value(pods.into()).unwrap())
}

/// Two CPUs, 8 GiB of memory of which half is available, and a disk of 100 GiB with 30 available.
fn node(pods: &[Value]) -> TestNode {
    let level = |available, capacity| Level {
        available,
        capacity,
    };
    let signals = [
        (Signal::Memory, level(4 * GIB, 8 * GIB)),
        (Signal::NodeFs, level(30 * GIB, 100 * GIB)),
        (Signal::NodeFsInodes, level(100, 1000)),
        (Signal::Pids, level(30_000, 32_768)),
    ];
    let mut node = TestNode::new();
    node.facts.workload = Some(Workload {
        capacity: Capacity {
            cpus: 2,
            memory_bytes: 8 * GIB,
            huge_page_bytes: GIB,
            storage_bytes: Some(100 * GIB),
        },
        pods: parse(pods),
        usage: Usage {
            signals: signals.into(),
            pods_memory_bytes: Some(3 * GIB),
        },
    });
    node
}

impl TestNode {
    fn after(mut self, body: &str) -> Self {
        self.before = vec![(SNIPPET, config(body))];
        self
    }
}

impl Verdict {
    fn rows(&self) -> Vec<String> {
        let forecast = self.review.forecast.as_ref().unwrap();
        forecast
            .allocatable
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[track_caller]
    fn needs_drain(&self, words: &str) -> &Self {
        assert_eq!(self.found.summary(), "");
        let errors = &self.review.unless_drained;
        assert!(
            matches!(errors.as_slice(), [error] if error.message.contains(words)),
            "{errors:#?}"
        );
        self
    }

    #[track_caller]
    fn passes(&self) -> &Self {
        assert_eq!(self.found.summary(), "");
        assert_eq!(self.review.unless_drained, []);
        self
    }
}

#[test]
fn allocatable_is_capacity_less_all_that_is_kept_back() {
    let rows = |body| node(&[]).snippet(body).rows();
    assert_eq!(
        rows("kubeReserved: {cpu: 100m}\nsystemReserved: {cpu: '0.25'}"),
        ["cpu: 2 → 1650m  (0 requested)"]
    );
    assert_eq!(
        rows("kubeReserved: {cpu: 100m}\nreservedSystemCPUs: '1'"),
        ["cpu: 2 → 1  (0 requested)"]
    );
    assert_eq!(
        rows("evictionHard: {memory.available: 25%}"),
        ["memory: 7068Mi → 5120Mi  (0 requested)"]
    );
    assert_eq!(
        rows("kubeReserved: {ephemeral-storage: 1Gi}"),
        ["ephemeral-storage: 92159Mi → 91135Mi  (0 requested)"]
    );
    assert_eq!(rows("podsPerCore: 20"), ["pods: 110 → 40  (0 requested)"]);
    assert_eq!(rows("podsPerCore: 200"), [""; 0]);
    let ignoring = node(&[]).flags("--experimental-allocatable-ignore-eviction");
    assert_eq!(
        ignoring
            .snippet("evictionHard: {memory.available: 1Gi}")
            .rows(),
        [""; 0]
    );
    assert!(
        node(&[])
            .snippet("seccompDefault: true")
            .review
            .forecast
            .is_none()
    );
}

#[test]
fn a_pods_request_is_its_peak_and_its_overhead() {
    let sidecar =
        |amount| json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": amount}}});
    let requested = |pod: Value| {
        node(&[pod])
            .snippet("kubeReserved: {cpu: 1m}")
            .review
            .forecast
            .unwrap()
            .allocatable[0]
            .requested
    };
    for (spec, expected) in [
        (json!({"containers": [cpu("100m"), cpu("0.2"), {}]}), 300),
        (
            json!({"containers": [cpu("100m")], "initContainers": [cpu("500m"), cpu("400m")]}),
            500,
        ),
        (
            json!({"containers": [cpu("400m")], "initContainers": [cpu("450m"), sidecar("100m")]}),
            500,
        ),
        (
            json!({"containers": [cpu("100m")], "initContainers": [sidecar("100m"), cpu("450m")]}),
            550,
        ),
        (
            json!({"containers": [cpu("100m")], "resources": {"requests": {"cpu": "1"}}, "overhead": {"cpu": "5m"}}),
            1005,
        ),
        (
            json!({"containers": [cpu("100m")], "resources": {"requests": {"memory": "1Gi"}}}),
            100,
        ),
    ] {
        assert_eq!(requested(pod("a", spec.clone())), Some(expected), "{spec}");
    }
    let with_status = |status: Value| {
        let mut pod = pods(&["900m"]).remove(0);
        pod["status"] = status;
        requested(pod)
    };
    assert_eq!(with_status(json!({"phase": "Succeeded"})), Some(0));
    assert_eq!(
        with_status(json!({"containerStatuses": [{"allocatedResources": {"cpu": "200m"}}]})),
        Some(200)
    );
}

#[test]
fn pods_that_would_be_rejected_are_named_and_the_changed_key_is_blamed() {
    let theirs = (
        "/etc/kubernetes/kubelet.conf.d/10-neighbour.conf",
        config("systemReserved: {cpu: 100m}"),
    );
    let mut node = node(&pods(&["400m", "400m", "100m", "400m"]));
    node.before = vec![theirs.clone()];
    let change = |body| node.change(vec![theirs.clone(), (SNIPPET, config(body))]);
    let verdict = change("kubeReserved: {cpu: 1400m}");
    verdict.needs_drain(
        "with `kubeReserved.cpu`, allocatable cpu falls to 500m while 1300m is requested",
    );
    verdict.needs_drain("2 running pods: ns/b, ns/d");
    assert_eq!(&*verdict.review.unless_drained[0].places[0].file, SNIPPET);
    change("kubeReserved: {cpu: 600m}").passes();
    change("maxPods: 3").needs_drain("1 running pod: ns/d");
}

#[test]
fn a_reservation_above_capacity_blames_the_changed_key_too() {
    let theirs = (
        "/etc/kubernetes/kubelet.conf.d/10-neighbour.conf",
        config("systemReserved: {cpu: 100m}"),
    );
    let mut node = TestNode::new();
    node.facts.cpus = Some(2);
    node.before = vec![theirs.clone()];
    node.change(vec![theirs, (SNIPPET, config("kubeReserved: {cpu: '2'}"))])
        .refuses("50-ours.conf");
}

#[test]
fn daemon_set_and_static_pods_must_fit_even_with_a_drain() {
    let mut pods = pods(&["400m", "400m", "400m"]);
    pods[1]["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet", "controller": true}]);
    pods[2]["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "x"});
    node(&pods)
        .snippet("kubeReserved: {cpu: 1200m}")
        .needs_drain("ns/b");
    node(&pods)
        .snippet("kubeReserved: {cpu: 1500m}")
        .refuses("1 DaemonSet or static pod: ns/b");
}

#[test]
fn an_overcommitted_node_refuses_only_what_makes_it_worse() {
    let full = || node(&pods(&["400m", "400m", "400m"])).after("kubeReserved: {cpu: 1100m}");
    full()
        .snippet("kubeReserved: {cpu: 1100m}\nseccompDefault: true")
        .is_clean();
    full()
        .snippet("kubeReserved: {cpu: 1100m, memory: 1Gi}")
        .passes()
        .warns("overcommitted already");
    full().snippet("kubeReserved: {cpu: 1000m}").passes();
    full()
        .snippet("kubeReserved: {cpu: 1500m}")
        .needs_drain("1 running pod: ns/b");
}

#[test]
fn a_threshold_that_the_node_is_past_is_refused_and_a_close_one_warned_of() {
    let check = |body| node(&[]).snippet(body);
    check("evictionHard: {nodefs.available: 95%}")
        .refuses("`evictionHard.nodefs.available` comes to 97279Mi");
    check("evictionHard: {nodefs.available: 28%}").warns("close to evicting");
    check("evictionHard: {nodefs.available: 20%}").is_clean();
    check("evictionHard: {nodefs.available: 100%}").is_clean();
    check("evictionHard: {nodefs.inodesFree: '101'}").refuses("100 of 1000 available");
    check("evictionHard: {pid.available: 99%}").refuses("pid.available");
    check("evictionSoft: {memory.available: 5Gi}\nevictionSoftGracePeriod: {memory.available: 1m}")
        .refuses("evictionSoft");
    check("evictionHard: {imagefs.available: 50%}").warns("could not be measured");
}

#[test]
fn a_node_that_is_past_a_threshold_can_be_relieved() {
    let pressed = || node(&[]).after("evictionHard: {nodefs.available: 50%}");
    pressed()
        .snippet("evictionHard: {nodefs.available: 50%}\nmaxPods: 200")
        .is_clean();
    pressed()
        .snippet("evictionHard: {nodefs.available: 40%}")
        .is_clean();
    pressed()
        .snippet("evictionHard: {nodefs.available: 60%}")
        .refuses("would evict");
}

#[test]
fn an_enforced_reservation_must_leave_the_memory_that_pods_use() {
    let body = "kubeReserved: {memory: 5Gi}";
    node(&[])
        .snippet(body)
        .needs_drain("together they use 3072Mi of memory, and could use only 2972Mi");
    node(&[])
        .snippet(&format!("{body}\nenforceNodeAllocatable: [none]"))
        .passes();
}

#[test]
fn a_sysctl_that_a_pod_sets_must_stay_allowed() {
    let sysctls = json!({"securityContext": {"sysctls": [{"name": "net.core.somaxconn"}]}});
    let node = node(&[pod("a", sysctls)]).after("allowedUnsafeSysctls: [net.*]");
    node.snippet("allowedUnsafeSysctls: [net.core.*]").passes();
    node.snippet("allowedUnsafeSysctls: [net.ipv4.*]")
        .needs_drain("reject 1 running pod: ns/a (net.core.somaxconn)");
}

#[test]
fn unknown_pods_are_told_only_where_they_matter() {
    let mut node = node(&[]);
    node.facts.workload.as_mut().unwrap().pods = Err("there is no API server".into());
    node.snippet("maxPods: 50")
        .warns("still fit is not known: there is no API server");
    assert_eq!(
        node.snippet("maxPods: 200").is_clean().rows(),
        ["pods: 110 → 200  (requests not known)"]
    );
}

fn remote(old: &str, new: &str, configz: Result<Value, String>) -> RemoteForecast {
    let empty = Overlay::default();
    let [old, new] = [old, new].map(|body| vec![(SNIPPET, config(body))]);
    let capacity = json!({"cpu": "2", "memory": "8Gi", "pods": "250"});
    let node = RemoteNode {
        status: json!({"capacity": capacity, "allocatable": capacity}),
        pods: parse(&pods(&["400m", "400m", "400m"])),
        configz: configz.map(|config| json!({"kubeletconfig": config})),
        summary: Some(json!({"node": {"fs": {"availableBytes": 30, "capacityBytes": 100}}})),
    };
    forecast_remote(
        &RenderedSnippets::of(&with(&empty, &old), &managed(&old)),
        &RenderedSnippets::of(&with(&empty, &new), &managed(&new)),
        node,
    )
}

#[test]
fn a_remote_node_is_forecast_from_its_running_configuration_or_an_estimate() {
    let running = || Ok(json!({"maxPods": 250, "systemReserved": {"cpu": "500m"}}));
    let result = remote("", "kubeReserved: {cpu: 25%}", running());
    assert_eq!(
        result.forecast.allocatable[0].to_string(),
        "cpu: 1500m → 1  (1200m requested)"
    );
    assert!(
        result.unless_drained[0].message.contains("ns/c")
            && result.unless_drained[0].object.is_some()
    );
    assert_eq!(result.forecast.unknown, [""; 0]);
    assert!(
        remote("", "evictionHard: {nodefs.available: 95%}", running()).diagnostics[0].is_error()
    );

    let unset = remote("maxPods: 250", "", running()).forecast;
    assert_eq!(unset.allocatable[0].new, Some(110));
    assert!(unset.unknown[0].contains("`maxPods` is taken to return to its default"));

    let estimated = remote("", "maxPods: 2", Err("it is forbidden".into()));
    assert_eq!(
        estimated.forecast.allocatable[0].to_string(),
        "pods: 250 → 2  (3 requested)"
    );
    assert!(estimated.forecast.unknown[0].contains("it is forbidden"));
    assert_eq!(estimated.unless_drained.len(), 1);
}
