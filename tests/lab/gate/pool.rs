//! Changes that leave the kubelet's process up, but the node unable to run pods, in a pool of three.

use serde_json::{Value, json};

use super::{CONTAINERD, DROP_IN, NO_RUNC, no_trial_remains, pod, pods, starts_a_pod};
use crate::{
    cluster::{Cluster, WORKER, config, file, object, snippet},
    harness::{Lab, Node, wait_for},
    objects::{SNIPPETS, actions},
};

const CRI: &str = "[plugins.\"io.containerd.grpc.v1.cri\"";
const NODES: [&str; 3] = ["node1", "node2", "node3"];

/// A network plugin that does nothing, but that containerd must be able to run.
const PLUGIN: &str = r#"#!/bin/sh
echo '{"cniVersion": "0.3.1", "interfaces": [{"name": "eth0"}], "ips": [{"version": "4", "address": "198.51.100.9/24", "interface": 0}]}'
"#;

fn start_node(lab: &Lab, n: u8) -> Node {
    let node = lab.create(n);
    std::fs::create_dir_all(node.path("/opt/cni/bin")).unwrap();
    std::fs::write(node.path("/opt/cni/bin/loopback"), PLUGIN).unwrap();
    node.offline(&format!(
        "chmod +x /opt/cni/bin/loopback; mkdir {SNIPPETS}
        echo KUBELET_EXTRA_ARGS=--config-dir={SNIPPETS} >/etc/default/kubelet
        printf 'source: cluster\\nsettleTime: 2s\\nstartTimeout: 20s\\n' >/etc/mcfgd/config.yaml"
    ));
    node.start();
    node.install_daemon();
    for index in 0..3 {
        let mut pod: Value =
            serde_json::from_str(&pod(n, &format!("work-{n}-{index}"), &json!({}))).unwrap();
        pod["metadata"]["labels"] = json!({"work": "yes"});
        pod["spec"]["hostNetwork"] = json!(index > 0);
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "400m"}});
        lab.try_kubectl("create -f -", &pod.to_string()).success();
    }
    node
}

/// Each with words of the node's reason.
fn bad_changes(stock: &str, cores: usize) -> Vec<(Value, &'static str)> {
    // Some of these could be known beforehand, but here the gate is to find them.
    let containerd = |text: String| {
        let mut object = config("bad", "worker", &[file(CONTAINERD, &text)]);
        object["spec"]["uncheckedPaths"] = json!([CONTAINERD]);
        object
    };
    let mirrors = format!(
        "{CRI}.registry]\nconfig_path = \"/etc/containerd/certs.d\"\n{CRI}.registry.mirrors.\"a.invalid\"]\nendpoint = [\"https://b.invalid\"]\n"
    );
    let binary = format!(
        "{CRI}.containerd.runtimes.runc]\nruntime_type = \"io.containerd.runc.v2\"\noptions = {{BinaryName = \"/missing\"}}\n"
    );
    vec![
        (
            containerd(format!("{stock}{mirrors}")),
            "does not serve the CRI",
        ),
        (
            containerd(format!(
                "disabled_plugins = [\"io.containerd.grpc.v1.cri\"]\n{stock}"
            )),
            "does not serve the CRI",
        ),
        (containerd(format!("{stock}{binary}")), "/missing"),
        (containerd(stock.replace("idle:1", "idel:1")), "idel:1"),
        (
            containerd(format!("{stock}{CRI}.cni]\nbin_dir = \"/nowhere\"\n")),
            "failed to find plugin",
        ),
        (
            config("bad", "worker", &[file(DROP_IN, NO_RUNC)]),
            "a trial pod did not start",
        ),
        (
            snippet(
                "bad",
                &format!("kubeReserved: {{cpu: {}m}}", cores * 1000 - 500),
            ),
            "default/work-",
        ),
        (snippet("bad", "maxPods: 2"), "default/work-"),
        (
            snippet(
                "bad",
                "localStorageCapacityIsolation: true\nevictionHard: {nodefs.available: 99.9%}",
            ),
            "nodefs.available",
        ),
    ]
}

#[test]
#[ignore = "needs the lab"]
fn a_change_that_stops_pods_reaches_one_node_and_costs_none() {
    let cluster = Cluster::new(Lab::with_api());
    let lab = &cluster.lab;
    let nodes = [1, 2, 3].map(|n| start_node(lab, n));
    let policies = [("/etc/containerd", "containerd"), (DROP_IN, "containerd"), (SNIPPETS, "kubelet")]
        .map(|(path, unit)| json!({"path": path, "actions": actions(&[&format!("Restart {unit}.service")])}));
    cluster.apply(&[object(
        "MachineConfiguration",
        "cluster",
        json!({"nodeDisruptionPolicy": {"files": policies}}),
    )]);
    lab.kubectl(&format!("label nodes --all {WORKER}="));
    nodes[0].write(
        "/etc/mcfgd/controller.kubeconfig",
        &lab.kubeconfig("mcfgd-controller"),
    );
    nodes[0].sh("systemctl start mcfgd-controller");
    lab.kubectl("wait --for=condition=Ready --timeout=3m pods --all");
    let good = cluster.target_after("");
    let is_at_rest = |node: &&str| {
        ["desiredConfig", "currentConfig", "state"].map(|name| cluster.annotation(node, name))
            == [good.as_str(), &good, "Done"]
    };
    wait_for("the pool", || NODES.iter().all(is_at_rest));
    let running = pods(lab, "work");

    let cores = nodes[0]
        .sh("grep -c ^processor /proc/cpuinfo")
        .trim()
        .parse()
        .unwrap();
    for (change, reason) in bad_changes(&nodes[0].read(CONTAINERD), cores) {
        println!("---- {reason}");
        cluster.apply(&[change]);
        let bad = cluster.target_after(&good);
        cluster.wait_for_condition("mcp/worker", "NodeDegraded", "True", reason);
        let reached = Vec::from_iter(
            (1..=3).filter(|n| cluster.annotation(&format!("node{n}"), "desiredConfig") == bad),
        );
        assert_eq!(reached.len(), 1);
        starts_a_pod(lab, reached[0]);
        assert_eq!(pods(lab, "work"), running);

        lab.kubectl("delete mc bad");
        wait_for("the pool to recover", || NODES.iter().all(is_at_rest));
    }
    nodes.iter().for_each(no_trial_remains);
}
