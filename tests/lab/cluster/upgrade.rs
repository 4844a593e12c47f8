//! Upgrading a cluster that the first release has set up.
//!
//! first-release/ holds what that release left: its CRDs, its objects, its Nodes' annotations, and node1's state and
//! file. With `MCFGD_FIRST_RELEASE` naming its binary, that binary sets the cluster up instead and goes on running on
//! node2. If the folder is missing then, it is written.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{Cluster, WORKER, config, file, object, played, snippet};
use crate::harness::{BINARY, Lab, Node, source, wait_for};

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/50-team.conf";
const TEXT: &str = "[Service]\nEnvironment=TEAM=a\n";
const DRAINS: &str = "/etc/needs-a-drain";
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
    let files = json!([{"path": DROP_IN, "actions": restart}, {"path": DRAINS, "actions": [{"type": "Drain"}]}]);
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
    if !fixture("").exists() {
        write_fixtures(&cluster, &first, &crds);
    }
    first.copy_in(BINARY, "/usr/bin/mcfgd");
    Fleet {
        cluster,
        upgraded: first,
        left_behind: Some(second),
    }
}

fn write_fixtures(cluster: &Cluster, node: &Node, crds: &str) {
    let mut objects = cluster.get("mc,mcp,machineconfiguration")["items"].take();
    for object in objects.as_array_mut().unwrap() {
        object["metadata"] =
            json!({"name": object["metadata"]["name"], "labels": object["metadata"]["labels"]});
    }
    let annotations = NODES.map(|name| {
        (
            name,
            cluster.get(&format!("node/{name}"))["metadata"]["annotations"].take(),
        )
    });
    fs::create_dir_all(fixture("state/revisions")).unwrap();
    fs::write(fixture("crds.json"), crds).unwrap();
    fs::write(fixture("objects.json"), format!("{objects:#}\n")).unwrap();
    fs::write(
        fixture("annotations.json"),
        format!("{:#}\n", Value::from_iter(annotations)),
    )
    .unwrap();
    for name in node.sh("cd /var/lib/mcfgd; ls *.json revisions/*").lines() {
        fs::copy(
            node.path(&format!("/var/lib/mcfgd/{name}")),
            fixture("state").join(name),
        )
        .unwrap();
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

fn the_old_node_is_drained_only_in_a_window(fleet: &Fleet, before: &str) {
    let cluster = &fleet.cluster;
    let closed = json!({"maintenanceWindows": [{"days": [the_day_after_tomorrow()], "start": "01:00", "end": "02:00"}]});
    cluster.patch_pool(json!({"paused": true}));
    cluster.apply(&[config("disruptive", "worker", &[file(DRAINS, "")])]);
    let next = cluster.target_after(before);
    if fleet.left_behind.is_some() {
        cluster.lab.pod(2, "bare", &[]);
    }
    cluster.patch_pool(json!({"paused": false}));
    wait_for("node2's turn", || cluster.desired("node2") == next);
    let is_cordoned = || cluster.get("node/node2")["spec"]["unschedulable"] == true;
    if fleet.left_behind.is_some() {
        wait_for("node2's drain", is_cordoned);
    }

    cluster.patch_pool(closed);
    cluster.wait_for_condition(
        "mcp/worker",
        "Updating",
        "False",
        "the next maintenance window opens on",
    );
    assert_eq!(cluster.desired("node2"), Value::Null);
    wait_for("node2's drain to end", || !is_cordoned());
    if let Some(node) = &fleet.left_behind {
        cluster.lab.kubectl("delete pod bare --now");
        assert!(!node.exists(DRAINS));
    }
    cluster.patch_pool(json!({"maintenanceWindows": null}));
    if fleet.left_behind.is_none() {
        cluster.finish("node2", &next);
    }
    cluster.mcfgd("cluster wait").exits(0);
}

fn the_day_after_tomorrow() -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48))
        .strftime("%A")
        .to_string()
}

fn the_old_node_applies_no_part_of_what_it_cannot_understand(fleet: &Fleet) {
    let cluster = &fleet.cluster;
    let before = cluster.target_after("");
    cluster.apply(&[
        snippet("reserved", "systemReserved: {memory: 1%}"),
        config("plain", "worker", &[file("/etc/plain", "")]),
    ]);
    let next = cluster.target_after(&before);
    wait_for("node2's turn", || cluster.desired("node2") == next);
    assert!(fleet.upgraded.exists("/etc/plain"));
    // The first release takes the stored JSON for a rendering, and refuses one that has no name.
    let unpack = format!("get mc {next} -o jsonpath={{.spec.rendered.data}} | base64 -d | gunzip");
    let stored: Value = serde_json::from_str(&cluster.lab.kubectl(&unpack)).unwrap();
    assert!(stored["name"].is_null() && stored["requires"].is_array());
    match &fleet.left_behind {
        Some(node) => {
            node.wait_for_status("Degraded", "run one version of mcfgd");
            assert!(!node.exists("/etc/plain"));
        }
        None => cluster.fail("node2", &next),
    }
    cluster
        .mcfgd("cluster wait")
        .exits(1)
        .says("node2 runs the first release")
        .says("upgrade mcfgd there");
}

#[test]
#[ignore = "needs the lab"]
fn an_upgrade_restarts_nothing_and_keeps_an_old_node_safe() {
    let fleet = match std::env::var("MCFGD_FIRST_RELEASE") {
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
        cluster.annotation("node1", "version").is_string()
    });
    cluster.mcfgd("cluster wait").exits(0).says("2 of 2");
    assert_eq!(snapshot(&fleet), before);
    let rendering = before["configuration"]["name"].as_str().unwrap();
    cluster
        .mcfgd("cluster history worker")
        .exits(0)
        .says(rendering);
    cluster
        .mcfgd("cluster node node2")
        .exits(0)
        .says("the first release");

    the_old_node_is_drained_only_in_a_window(&fleet, rendering);
    the_old_node_applies_no_part_of_what_it_cannot_understand(&fleet);
}
