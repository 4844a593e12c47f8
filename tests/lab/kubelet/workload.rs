//! Changes that would cost running pods, and reservations that follow the node's size, on a real node.

use serde_json::{Value, json};

use crate::{
    cluster::Cluster,
    harness::{BINARY, Lab, Node, Output, wait_for},
    objects::{SNIPPETS, actions, object, policy, snippet},
};

/// Runs three pods that together request 60% of the node's CPU. A controller would make them again.
fn start_pods(lab: &Lab, node: &Node) {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": true});
    let requests = json!({"cpu": format!("{}m", cpus(node) * 200)});
    let container = json!({"name": "idle", "image": "lab.invalid/idle:1", "imagePullPolicy": "Never", "resources": {"requests": requests}});
    let pods = ["a", "b", "c"].map(|name| {
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"nodeName": "node1", "hostNetwork": true, "containers": [container]},
        })
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": pods});
    lab.try_kubectl("create -f -", &list.to_string()).success();
    wait_for("three running pods", || {
        phases(lab) == "Running Running Running"
    });
}

fn cpus(node: &Node) -> u64 {
    node.sh("getconf _NPROCESSORS_ONLN").trim().parse().unwrap()
}

fn phases(lab: &Lab) -> String {
    lab.kubectl("get pods -o jsonpath='{.items[*].status.phase}'")
}

/// A node whose kubelet reads snippets and measures its disk, with no threshold that this machine may be past.
fn boot(lab: &Lab) -> Node {
    let node = lab.create(1);
    node.offline(
        "cd /var/lib/kubelet; sed -i /localStorageCapacityIsolation/d config.yaml
        echo 'evictionHard: {memory.available: 100Mi, nodefs.available: 1%}' >>config.yaml",
    );
    node.start();
    node.sh("mcfgd kubelet enable | mcfgd apply -f -");
    node
}

fn set(node: &Node, arguments: &str) -> Output {
    node.try_sh(&format!("mcfgd kubelet set {arguments} | mcfgd apply -f -"))
}

#[test]
#[ignore = "needs the lab"]
fn a_change_that_would_cost_pods_is_refused_until_its_policy_drains() {
    let lab = Lab::with_api();
    let node = boot(&lab);
    start_pods(&lab, &node);
    let invocation = node.invocation("kubelet");
    let most_cpu = format!("kubeReserved.cpu={}m", cpus(&node) * 750);
    let refusals = [
        (
            most_cpu.as_str(),
            "reject 2 running pods: default/b, default/c",
        ),
        ("maxPods=2", "reject 1 running pod: default/c"),
        (
            "evictionHard.nodefs.available=99.9%",
            "would evict pods: `evictionHard.nodefs.available` comes to",
        ),
    ];
    for (setting, words) in refusals {
        set(&node, setting).exits(1).says(words);
    }
    let plan = node.sh("mcfgd kubelet set maxPods=50 | mcfgd plan -f -");
    assert!(plan.contains("pods: 110 → 50  (3 requested)"), "{plan}");
    assert_eq!(node.invocation("kubelet"), invocation);
    assert_eq!(phases(&lab), "Running Running Running");

    // The preview for a cluster comes to the same verdicts.
    let cluster = Cluster::new(lab);
    let lab = &cluster.lab;
    let preview = |arguments: &str| {
        let objects = node.sh(&format!("mcfgd kubelet set {arguments}"));
        let pool = object(
            "MachineConfigPool",
            "worker",
            json!({"nodeNames": ["node1"]}),
        );
        node.write("/root/preview.yaml", &(objects + &pool));
        let file = node.path("/root/preview.yaml");
        lab.hub(&format!("'{BINARY}' cluster pools -f '{}'", file.display()))
            .wait()
    };
    for (setting, words) in refusals {
        preview(setting).exits(1).says("on node1, ").says(words);
    }
    preview("--drain maxPods=2")
        .exits(0)
        .says("pods: 110 → 2  (3 requested)");

    // The policy that the refusal prints allows the change.
    let change = snippet("few", "maxPods: 2");
    let refusal = node
        .feed("mcfgd apply -f - -o json", &change)
        .wait()
        .exits(1)
        .json();
    let mut errors = refusal["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|found| found["severity"] == "error");
    let help = errors.next().unwrap()["help"].as_str().unwrap();
    let (_, policy) = help.split_once('\n').unwrap();
    let header = "---\napiVersion: machineconfiguration.alauda.io/v1alpha1\nkind: MachineConfiguration\nmetadata: {name: few}";
    node.apply(&format!("{change}{header}\nspec:\n{policy}\n"))
        .exits(0);
    assert_eq!(phases(lab), "");
    assert_eq!(node.configz()["maxPods"], 2);
}

#[test]
#[ignore = "needs the lab"]
fn a_limit_with_no_restart_is_taken_back_when_more_pods_arrive() {
    let lab = Lab::with_api();
    let node = boot(&lab);
    node.install_daemon();
    let invocation = node.invocation("kubelet");
    let path = format!("{SNIPPETS}/few.conf");
    let change = snippet("few", "maxPods: 2") + &policy("few", &path, &["None"]);
    node.drop_manifest("few", &change);
    node.wait_for_status("Done", "until the kubelet next starts");

    start_pods(&lab, &node);
    node.wait_for_status("Degraded", "reject 1 running pod: default/c");
    let reason = node.history().pop().unwrap()["reason"].to_string();
    assert!(reason.contains("more pods have arrived since"), "{reason}");
    assert!(!node.exists(&path));
    assert_eq!(node.invocation("kubelet"), invocation);
    node.sh("systemctl restart kubelet");
    wait_for("the kubelet", || node.kubelet_is_healthy());
    assert_eq!(node.configz()["maxPods"], 110);
    assert_eq!(phases(&lab), "Running Running Running");
}

/// In thousandths of a CPU, bytes or pods, as in `plan -o json`.
fn real_allocatable(lab: &Lab, resource: &str) -> u64 {
    let text = lab.kubectl(&format!(
        "get node node1 -o jsonpath={{.status.allocatable.{resource}}}"
    ));
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let factor = match suffix {
        "" if resource == "cpu" => 1000,
        "" | "m" => 1,
        "k" => 1000,
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        _ => panic!("{text}"),
    };
    number.parse::<u64>().unwrap() * factor
}

/// Applies `manifests`, and waits for the Node to report what was forecast for each of the `resources`.
#[track_caller]
fn apply_and_compare(lab: &Lab, node: &Node, manifests: &str, resources: &[&str]) {
    let report = node
        .feed("mcfgd apply -f - -o json", manifests)
        .wait()
        .exits(0)
        .json();
    let rows = report["forecast"]["allocatable"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row["resource"])),
        resources
    );
    let is_real =
        |row: &Value| row["new"] == real_allocatable(lab, row["resource"].as_str().unwrap());
    wait_for(&format!("the Node to report {rows:?}"), || {
        rows.iter().all(is_real)
    });
}

#[test]
#[ignore = "needs the lab"]
fn the_forecast_allocatable_is_the_nodes_also_for_auto_and_percentages() {
    let lab = Lab::with_api();
    let node = boot(&lab);
    let restart = json!([{"path": format!("{SNIPPETS}/a.conf"), "actions": actions(&["Restart kubelet.service"])}]);
    let policy = object(
        "MachineConfiguration",
        "a",
        json!({"nodeDisruptionPolicy": {"files": restart}}),
    );
    for settings in [
        "kubeReserved: {cpu: 150m, memory: 1.5Gi, ephemeral-storage: 1G}\n\
         systemReserved: {cpu: '0.1', memory: 333M}\nmaxPods: 90",
        "reservedSystemCPUs: '0'\nkubeReserved: {cpu: 150m}\npodsPerCore: 1\n\
         evictionHard: {memory.available: 1.7%, nodefs.available: 0.3%}",
        "kubeReserved: {cpu: auto, memory: auto}\nsystemReserved: {cpu: 5%, memory: 2.5%}\n\
         evictionHard: {memory.available: null, nodefs.available: 100%}",
    ] {
        let manifests = snippet("a", settings) + &policy;
        apply_and_compare(
            &lab,
            &node,
            &manifests,
            &["cpu", "memory", "ephemeral-storage", "pods"],
        );
    }
    assert_eq!(
        node.configz()["systemReserved"]["cpu"],
        format!("{}m", cpus(&node) * 50)
    );

    // The machine shrinks to 8 GiB. The next reconcile follows it, and calls that no drift.
    node.sh("sed 's/^MemTotal:.*/MemTotal: 8388608 kB/' /proc/meminfo >/run/meminfo; mount --bind /run/meminfo /proc/meminfo");

    assert_eq!(node.status()["drift"], json!([]));
    let report = node.mcfgd("apply -o json").exits(0).json();
    assert_eq!(report["files"][0]["cause"], "resized");
    let real = node.configz();
    assert_eq!(
        [
            &real["kubeReserved"]["memory"],
            &real["systemReserved"]["memory"]
        ],
        ["1844Mi", "205Mi"]
    );
}
