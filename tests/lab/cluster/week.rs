//! A team's week, from a kustomize repository and with the commands of docs/pipelines.md. The nodes are real, and the
//! controller runs as a pod from the image.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Cluster, GROUP, SNIPPETS, WORKER, config, file, object, snippet};
use crate::harness::{BINARY, IMAGE, Lab, Node, Output, Process, source, wait_for};

const DRAINS: &str = "/etc/needs-a-drain";

/// A cluster, and two checkouts of its repository: `main`, and `branch` with the commit under way.
struct Team {
    cluster: Cluster,
    checkouts: TempDir,
}

impl Team {
    fn write(&self, name: &str, manifests: &str) {
        let folder = self.checkouts.path().join("branch");
        fs::write(folder.join(format!("{name}.yaml")), manifests).unwrap();
        self.write_kustomization();
    }

    fn put(&self, object: &Value) {
        self.write(
            object["metadata"]["name"].as_str().unwrap(),
            &object.to_string(),
        );
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.checkouts.path().join(format!("branch/{name}.yaml"))).unwrap();
        self.write_kustomization();
    }

    fn write_kustomization(&self) {
        let folder = self.checkouts.path().join("branch");
        let names = fs::read_dir(&folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let resources = Vec::from_iter(names.filter(|name| name != "kustomization.yaml"));
        let kustomization =
            json!({"resources": resources, "labels": [{"pairs": {"app": "nodes"}}]});
        fs::write(folder.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    }

    /// Runs the commands of one section of the page, in the checkout.
    fn start(&self, heading: &str) -> Process {
        let page = fs::read_to_string(source("docs/pipelines.md")).unwrap();
        let section = page
            .split("\n## ")
            .find(|section| section.starts_with(heading))
            .unwrap();
        let commands = String::from_iter(
            section
                .split("```")
                .filter_map(|block| block.strip_prefix("sh\n")),
        );
        let checkouts = self.checkouts.path().display();
        self.cluster.lab.hub(&format!(
            "mcfgd() {{ '{BINARY}' \"$@\"; }}\ncd '{checkouts}/branch'\n{commands}"
        ))
    }

    fn run(&self, heading: &str) -> Output {
        self.start(heading).wait()
    }

    /// Merges the branch, and starts the pipeline that applies it and waits.
    fn merge(&self) -> Process {
        let checkouts = self.checkouts.path().display();
        let copy = format!("cd '{checkouts}'; rm -r main; cp -r branch main");
        self.cluster.lab.hub(&copy).wait().success();
        self.start("Applying")
    }

    fn is_cordoned(&self, node: &str) -> bool {
        self.cluster.get(&format!("node/{node}"))["spec"]["unschedulable"] == true
    }

    /// Sets the pool's one window to last from and until so many hours from now.
    fn set_window(&self, from: i64, until: i64) {
        let time = |hours| {
            let at = Timestamp::now() + SignedDuration::from_hours(hours);
            at.in_tz("Asia/Kathmandu")
                .unwrap()
                .strftime("%H:%M")
                .to_string()
        };
        let window = json!({"start": time(from), "end": time(until), "timeZone": "Asia/Kathmandu"});
        self.cluster
            .patch_pool(json!({"maintenanceWindows": [window]}));
    }

    fn close_window(&self) {
        self.set_window(2, 3);
    }

    fn open_window(&self) {
        self.set_window(-1, 1);
    }
}

fn join(cluster: &Cluster, node: &Node, name: &str, settings: &str) {
    node.write(
        "/etc/mcfgd/config.yaml",
        &format!("settleTime: 1s\nsource: cluster\n{settings}"),
    );
    node.install_daemon();
    cluster.lab.kubectl(&format!("label node {name} {WORKER}="));
}

/// Returns the scheduler and the controllers that a Deployment needs, which the lab does not run by itself.
fn deploy_the_controller(cluster: &Cluster, nodes: &[Node]) -> [Process; 2] {
    let lab = &cluster.lab;
    let common = "--kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0";
    let controllers = "--controllers deployment,replicaset,root-ca-cert-publisher";
    let manager = lab.hub(&format!(
        "exec kube-controller-manager {common} {controllers}"
    ));
    let level = "pod-security.kubernetes.io/enforce";
    lab.kubectl(&format!("label namespace kube-system {level}=restricted"));
    let manifests = cluster
        .mcfgd(&format!("cluster manifests --image {IMAGE}"))
        .success();
    lab.try_kubectl("apply -f -", &manifests).success();
    wait_for("two pods to be admitted", || {
        lab.kubectl("get pods -n kube-system -o name")
            .lines()
            .count()
            == 2
    });

    // The lab has no Services, so the pods must reach the API server from their hosts' network.
    lab.kubectl(&format!("label namespace kube-system {level}-"));
    let server = json!([
        {"name": "KUBERNETES_SERVICE_HOST", "value": "192.0.2.254"},
        {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
    ]);
    let pod = json!({"hostNetwork": true, "containers": [{"name": "controller", "env": server}]});
    let patch = json!({"spec": {"strategy": {"$retainKeys": ["type"], "type": "Recreate"}, "template": {"spec": pod}}});
    lab.kubectl(&format!(
        "patch -n kube-system deployment mcfgd-controller -p '{patch}'"
    ));
    lab.kubectl("taint nodes --all node.kubernetes.io/not-ready-");
    for node in nodes {
        node.import_image();
    }
    [manager, lab.hub(&format!("exec kube-scheduler {common}"))]
}

fn a_setting_is_reviewed_and_goes_live(team: &Team, nodes: &[Node]) {
    team.put(&snippet("max-pods", "maxPods: 200"));
    team.run("On a pull request")
        .exits(1)
        .says("would stay at its canary");
    team.run("Before applying")
        .exits(0)
        .says("maxPods: 110 → 200")
        .says("No policy");
    team.merge()
        .wait()
        .exits(4)
        .says("a policy that restarts kubelet.service");
    team.cluster.wait_for_condition(
        "mc/max-pods",
        "Effective",
        "False",
        "the kubelet has no --config-dir",
    );
    team.cluster
        .wait_for_condition("mcp/worker", "Effective", "False", "max-pods: on node");

    team.write(
        "enable",
        &nodes[0].mcfgd("kubelet enable --role worker").success(),
    );
    team.run("On a pull request")
        .exits(0)
        .says("Restart kubelet.service");
    team.run("Before applying")
        .exits(0)
        .says("It would reach 2 of 2 nodes");
    team.merge().wait().exits(0).says("Live.");
    for node in nodes {
        assert_eq!(node.configz()["maxPods"], 200);
    }
    team.cluster
        .wait_for_condition("mc/max-pods", "Effective", "True", "");
}

fn a_bad_commit_is_refused_or_halted_and_then_reverted(team: &Team, nodes: &[Node]) {
    team.put(&snippet("bad", "clusterDomain: example.invalid"));
    team.run("On a pull request").exits(1).says("clusterDomain");
    team.merge().wait().exits(1).says("clusterDomain");

    // Only a node can tell that it has no such user.
    let mut foreign = file("/etc/foreign", "");
    foreign["user"] = json!({"name": "stranger"});
    team.put(&config("bad", "worker", &[foreign]));
    team.merge()
        .wait()
        .exits(1)
        .says("RefusedByNode")
        .says("stranger");

    let crash = "[Service]\nExecStartPre=/bin/sh -c 'echo secret-words; exit 1'\n";
    let path = "/etc/systemd/system/kubelet.service.d/crash.conf";
    team.put(&config("bad", "worker", &[file(path, crash)]));
    team.put(&policy("crash", path, json!([{"type": "DaemonReload"}, {"type": "Restart", "restart": {"serviceName": "kubelet.service"}}])));
    team.merge()
        .wait()
        .exits(3)
        .says("failed on node1")
        .says(&format!("{path}, from bad"));
    let shown = team
        .run("When a node fails")
        .exits(4)
        .says(path)
        .says("from     bad")
        .says("unit     kubelet.service");
    assert!(!shown.stdout.contains("secret-words"));
    assert!(
        !team
            .cluster
            .get("node/node1")
            .to_string()
            .contains("secret-words")
    );
    nodes[0].sh("echo 'publishLogs: true' >>/etc/mcfgd/config.yaml; systemctl reload mcfgd");
    wait_for("the log", || {
        team.run("When a node fails")
            .stdout
            .contains("secret-words")
    });

    team.remove("bad");
    team.remove("crash");
    team.run("Before applying")
        .exits(0)
        .says("MachineConfig/bad")
        .says(&format!("remove {path}"));
    team.merge().wait().exits(0);
    assert!(
        nodes[1]
            .history()
            .iter()
            .all(|entry| entry["result"] != "rolledBack")
    );
}

fn policy(name: &str, path: &str, actions: Value) -> Value {
    let files = json!([{"path": path, "actions": actions}]);
    object(
        "MachineConfiguration",
        name,
        json!({"nodeDisruptionPolicy": {"files": files}}),
    )
}

fn a_drain_keeps_to_its_window(team: &Team, nodes: &[Node]) {
    let cluster = &team.cluster;
    let rendering = cluster.desired("node1");
    team.close_window();
    cluster.mcfgd("cluster wait").exits(0);
    assert_eq!(cluster.desired("node1"), rendering);
    team.put(&config("motd", "worker", &[file("/etc/motd", "hello")]));
    team.put(&policy("drains", DRAINS, json!([{"type": "Drain"}])));
    team.merge().wait().exits(0);

    cluster.lab.pod(1, "bare", &[]);
    team.put(&config("disruptive", "worker", &[file(DRAINS, "")]));
    let pipeline = team.merge();
    cluster.wait_for_condition(
        "mcp/worker",
        "Updating",
        "False",
        "the next maintenance window opens on",
    );
    let opens = cluster.get("mcp/worker")["status"]["nextWindow"].take();
    assert!(opens.is_string() && nodes[0].status()["nextWindow"] == opens);
    assert!(!team.is_cordoned("node1"));

    // A pod with no controller blocks the drain.
    let wait_for_cordon = |expected| {
        wait_for("node1's cordon to change", || {
            team.is_cordoned("node1") == expected
        })
    };
    team.open_window();
    wait_for_cordon(true);
    team.close_window();
    wait_for_cordon(false);
    team.open_window();
    wait_for_cordon(true);
    cluster.patch_pool(json!({"paused": true}));
    wait_for_cordon(false);
    cluster.lab.kubectl("delete pod bare --now");
    nodes[0].wait_for_status("Working", "the pool's rollout stands still");
    assert!(!nodes[0].exists(DRAINS));
    cluster.patch_pool(json!({"paused": false}));
    pipeline.wait().exits(0);
    assert!(nodes.iter().all(|node| node.exists(DRAINS)));
}

fn a_rollback_waits_for_no_window(team: &Team, nodes: &[Node]) {
    team.close_window();
    team.cluster.mcfgd("cluster wait").exits(0);
    team.run("Going back").exits(0).says(DRAINS);
    assert!(nodes.iter().all(|node| !node.exists(DRAINS)));
    team.remove("disruptive");
    team.merge().wait().exits(0);
}

fn a_new_node_stays_empty_until_it_is_configured(cluster: &Cluster) -> Node {
    let node = cluster.lab.create(3);
    node.offline(&format!("echo 'KUBELET_EXTRA_ARGS=--register-with-taints={GROUP}/unconfigured:NoSchedule' >/etc/default/kubelet"));
    node.start();
    let is_tainted = || {
        cluster.get("node/node3")["spec"]
            .to_string()
            .contains("unconfigured")
    };
    assert!(is_tainted());
    join(cluster, &node, "node3", "");
    wait_for("the taint to go", || !is_tainted());
    assert_eq!(node.configz()["maxPods"], 200);
    node
}

fn drift_and_a_killed_daemon_are_seen_from_outside(cluster: &Cluster, node: &Node) {
    node.write("/etc/motd", "drifted");
    wait_for("the event", || {
        let events = cluster
            .lab
            .kubectl("get events --field-selector reason=ConfigDriftRepaired");
        events.contains("restored /etc/motd")
    });
    cluster
        .mcfgd("cluster node node3")
        .exits(0)
        .says(env!("CARGO_PKG_VERSION"))
        .says("repair, applied");

    // A reconcile that finds nothing to do writes nothing.
    let annotations = || cluster.get("node/node3")["metadata"]["annotations"].take();
    let before = annotations();
    assert!(cluster.annotation("node3", "occupancy").is_string());
    node.write(
        "/run/systemd/system/mcfgd.service.d/once.conf",
        "[Service]\nRestart=no\n",
    );
    node.sh("mcfgd apply; systemctl daemon-reload; systemctl kill -s KILL --kill-whom main mcfgd");
    cluster.wait_for_condition(
        "mcp/worker",
        "NodeDegraded",
        "True",
        "node3: mcfgd is not running there",
    );
    assert_eq!(cluster.get("mcp/worker")["status"]["readyMachineCount"], 2);
    cluster
        .mcfgd("cluster node node3")
        .exits(4)
        .says("mcfgd is not running");
    node.sh("systemctl start mcfgd");
    wait_for("the same report as before", || annotations() == before);
}

/// As docs/cluster.md describes it.
fn a_node_leaves_cluster_mode(team: &Team, node: &Node) {
    let checkout = team.checkouts.path().join("main");
    let objects = team
        .cluster
        .lab
        .kubectl(&format!("kustomize '{}'", checkout.display()));
    let kubelet = node.unit_property("kubelet.service", "InvocationID");
    node.write("/etc/mcfgd/manifests/all.yaml", &objects);
    node.sh("echo 'source: directory' >/etc/mcfgd/config.yaml; systemctl restart mcfgd");
    team.cluster
        .lab
        .kubectl(&format!("label node node3 {WORKER}-"));
    team.put(&config("motd", "worker", &[file("/etc/motd", "goodbye")]));
    team.merge().wait().exits(0).says("2 of 2");
    node.wait_for_status("Done", "");
    assert_eq!(node.read("/etc/motd"), "hello");
    assert!(node.exists(&format!("{SNIPPETS}/max-pods.conf")));
    assert_eq!(
        node.unit_property("kubelet.service", "InvocationID"),
        kubelet
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_team_runs_its_fleet_from_a_repository_for_a_week() {
    let team = Team {
        cluster: Cluster::new(Lab::with_api()),
        checkouts: tempfile::tempdir().unwrap(),
    };
    for checkout in ["main", "branch"] {
        let folder = team.checkouts.path().join(checkout);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("kustomization.yaml"), "resources: []\n").unwrap();
    }
    let nodes = [1, 2].map(|n| team.cluster.lab.boot(n));
    let _control_plane = deploy_the_controller(&team.cluster, &nodes);
    join(&team.cluster, &nodes[0], "node1", "");
    join(&team.cluster, &nodes[1], "node2", "");
    team.cluster.converges_after("", 2);

    a_setting_is_reviewed_and_goes_live(&team, &nodes);
    a_bad_commit_is_refused_or_halted_and_then_reverted(&team, &nodes);
    a_drain_keeps_to_its_window(&team, &nodes);
    a_rollback_waits_for_no_window(&team, &nodes);
    let third = a_new_node_stays_empty_until_it_is_configured(&team.cluster);
    drift_and_a_killed_daemon_are_seen_from_outside(&team.cluster, &third);
    a_node_leaves_cluster_mode(&team, &third);
}
