//! Upgrading a cluster that an earlier release has set up.
//!
//! first-release/ holds what the oldest release left: its CRDs, its objects, its Nodes' annotations, and node1's state
//! and file. With `MCFGD_PREVIOUS_RELEASE` naming the previous release's binary, that binary sets the cluster up instead
//! and goes on running on node2.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{Cluster, WORKER, config, file, object, played, snippet};
use crate::harness::{BINARY, Lab, Node, source, wait_for};

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/50-team.conf";
const TEXT: &str = "[Service]\nEnvironment=TEAM=a\n";
const SETTINGS: &str = "settleTime: 1s\nsource: cluster\n";
const NODES: [&str; 2] = ["node1", "node2"];

fn fixture(name: &str) -> PathBuf {
    source("tests/lab/cluster/first-release").join(name)
}

fn read_fixture(name: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(fixture(name)).unwrap()).unwrap()
}

fn with_crds(lab: Lab, crds: &str) -> Cluster {
    lab.try_kubectl("apply -f -", crds).success();
    lab.kubectl("wait --for condition=Established crd --all");
    Cluster { lab }
}

struct Fleet {
    cluster: Cluster,
    upgraded: Node,
    /// `None` where node2 is only a Node object.
    left_behind: Option<Node>,
}

fn from_fixtures() -> Fleet {
    let cluster = with_crds(
        Lab::with_api(),
        &fs::read_to_string(fixture("crds.json")).unwrap(),
    );
    let lab = &cluster.lab;
    let objects = read_fixture("objects.json");
    cluster.apply(objects.as_array().unwrap());
    for object in objects
        .as_array()
        .unwrap()
        .iter()
        .filter(|object| object["status"].is_object())
    {
        let name = format!("{}/{}", object["kind"], object["metadata"]["name"]);
        let patch = json!({"status": object["status"]}).to_string();
        let command =
            format!("patch {name} --subresource status --type merge --patch-file /dev/stdin");
        lab.try_kubectl(&command, &patch).success();
    }
    let node = lab.create(1);
    node.copy_in(fixture("state"), "/var/lib/mcfgd");
    node.offline(&format!(
        "mkdir -p \"$(dirname {DROP_IN})\"; printf '{TEXT}' >{DROP_IN}"
    ));
    node.start();
    node.write("/etc/mcfgd/config.yaml", SETTINGS);
    cluster.apply(&[played::node("node2", &[])]);
    for name in NODES {
        let patch = json!({"metadata": {"labels": {WORKER: ""}, "annotations": read_fixture("annotations.json")[name]}});
        lab.kubectl(&format!("patch node {name} --type merge -p '{patch}'"));
    }
    Fleet {
        cluster,
        upgraded: node,
        left_behind: None,
    }
}

fn from_binary(binary: &str) -> Fleet {
    let lab = Lab::with_api();
    let crds = lab
        .hub(&format!("'{binary}' cluster manifests -o json"))
        .wait()
        .json()
        .to_string();
    let cluster = with_crds(lab, &crds);
    let restart = json!([{"type": "DaemonReload"}, {"type": "Restart", "restart": {"serviceName": "kubelet.service"}}]);
    let files = json!([{"path": DROP_IN, "actions": restart}]);
    cluster.apply(&[
        config("team", "worker", &[file(DROP_IN, TEXT)]),
        object(
            "MachineConfiguration",
            "cluster",
            json!({"nodeDisruptionPolicy": {"files": files}}),
        ),
    ]);
    let [first, second] = [1, 2].map(|n| {
        let node = cluster.lab.create(n);
        node.copy_in(binary, "/usr/bin/mcfgd");
        node.start();
        node.write("/etc/mcfgd/config.yaml", SETTINGS);
        node.install_daemon();
        cluster
            .lab
            .kubectl(&format!("label node node{n} {WORKER}="));
        node
    });
    let controller = cluster.start_controller_with(binary, "");
    cluster.converges_after("", 2);
    controller.signal("TERM");
    controller.wait().success();
    first.sh("systemctl stop mcfgd");
    first.copy_in(BINARY, "/usr/bin/mcfgd");
    Fleet {
        cluster,
        upgraded: first,
        left_behind: Some(second),
    }
}

/// All that a rollout or a restart would change.
fn snapshot(fleet: &Fleet) -> Value {
    let cluster = &fleet.cluster;
    let status = cluster.get("mcp/worker")["status"].take();
    let nodes = [Some(&fleet.upgraded), fleet.left_behind.as_ref()];
    let kubelets = nodes
        .into_iter()
        .flatten()
        .map(|node| node.unit_property("kubelet.service", "InvocationID"));
    json!({
        "objects": cluster.lab.kubectl("get mc -o name"),
        "configuration": status["configuration"],
        "updated": status["conditions"][0],
        "assignments": NODES.map(|node| [cluster.desired(node), cluster.annotation(node, "assignedAt")]),
        "kubelets": Vec::from_iter(kubelets),
        "revisions": fleet.upgraded.history().len(),
        "file": fleet.upgraded.sh(&format!("stat -c '%i %y' {DROP_IN}")),
    })
}

fn a_change_reaches_both_nodes(fleet: &Fleet, before: &str) {
    let cluster = &fleet.cluster;
    cluster.apply(&[config("plain", "worker", &[file("/etc/plain", "")])]);
    let next = cluster.target_after(before);
    if fleet.left_behind.is_none() {
        cluster.finish("node2", &next);
    }
    cluster.mcfgd("cluster wait").exits(0).says("2 of 2");
    for node in fleet.left_behind.iter().chain([&fleet.upgraded]) {
        assert!(node.exists("/etc/plain"));
    }
}

fn the_last_step_takes_the_nodes_old_right_away(cluster: &Cluster) {
    let step = "delete clusterrolebinding,clusterrole mcfgd-node";
    let question = "auth can-i get mc --as system:node:node1 --as-group system:nodes";
    cluster.lab.kubectl(question);
    cluster.mcfgd("cluster wait").exits(0).says(step);
    cluster.lab.kubectl(step);
    wait_for("the warning to end", || {
        let status = cluster.get("machineconfiguration/cluster")["status"].take();
        !status.to_string().contains(step)
    });
    cluster.lab.try_kubectl(question, "").exits(1);
}

/// node2 plays a node that lacks a feature.
fn a_node_that_is_too_old_halts_the_pool(cluster: &Cluster) {
    let before = cluster.target_after("");
    cluster.apply(&[snippet("reserved", "systemReserved: {memory: 1%}")]);
    let next = cluster.target_after(&before);
    let refusal = r#"state=Degraded failed=true reason=too-old agent='{"refused":true}'"#;
    cluster.answer("node2", &next, refusal);
    // A node that knows no wrapper takes the stored JSON for a rendering, and refuses one that has no name.
    let unpack = format!("get mc {next} -o jsonpath={{.spec.rendered.data}} | base64 -d | gunzip");
    let stored: Value = serde_json::from_str(&cluster.lab.kubectl(&unpack)).unwrap();
    assert!(stored["name"].is_null() && stored["requires"].is_array());
    cluster
        .mcfgd("cluster wait")
        .exits(1)
        .says("failed on node2 (too-old)");
    let reason =
        r#"get mcp worker -o 'jsonpath={.status.conditions[?(@.type=="Stalled")].reason}'"#;
    assert_eq!(cluster.lab.kubectl(reason).trim(), "RefusedByNode");
}

#[test]
#[ignore = "needs the lab"]
fn an_upgrade_restarts_nothing_and_starts_no_rollout() {
    let fleet = match std::env::var("MCFGD_PREVIOUS_RELEASE") {
        Ok(binary) => from_binary(&binary),
        Err(_) => from_fixtures(),
    };
    let cluster = &fleet.cluster;
    let before = snapshot(&fleet);
    assert_eq!(before["updated"]["status"], "True");

    Cluster::new(cluster.lab.clone());
    let _controller = cluster.start_controller();
    fleet.upgraded.install_daemon();
    wait_for("node1 to report its version", || {
        cluster.annotation("node1", "version") == env!("CARGO_PKG_VERSION")
    });
    cluster.mcfgd("cluster wait").exits(0).says("2 of 2");
    assert_eq!(snapshot(&fleet), before);
    let rendering = before["configuration"]["name"].as_str().unwrap();
    cluster
        .mcfgd("cluster history worker")
        .exits(0)
        .says(rendering);
    cluster.mcfgd("cluster node node2").exits(0).says(rendering);

    a_change_reaches_both_nodes(&fleet, rendering);
    the_last_step_takes_the_nodes_old_right_away(cluster);
    if fleet.left_behind.is_none() {
        a_node_that_is_too_old_halts_the_pool(cluster);
    }
}
