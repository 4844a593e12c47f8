//! The node's own share. node1 is real, and the test plays `other`.

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, WORKER, config, file, object},
    harness::{Lab, Node, wait_for},
    objects::actions,
};

const DROP_IN: &str = "/etc/systemd/system/app.service.d/a.conf";

fn policy(name: &str, path: &str, list: &[&str]) -> Value {
    let files = json!([{"path": path, "actions": actions(list)}]);
    object(
        "MachineConfiguration",
        name,
        json!({"nodeDisruptionPolicy": {"files": files}}),
    )
}

impl Cluster {
    fn with_input(&self, command: &str, objects: &[Value]) -> crate::harness::Output {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.mcfgd(&format!("{command} - <<'END'\n{list}\nEND"))
    }

    /// Lets the played node follow, and returns the rendering.
    fn completes_after(&self, old: &str) -> String {
        let name = self.target_after(old);
        self.finish("other", &name);
        self.converges_after(old, 2)
    }
}

/// The controller cannot see this fault: the file only appends, and the node's own part has the same table.
fn a_first_rendering_with_a_fault_is_refused_unless_it_is_proven(
    cluster: &Cluster,
    node: &Node,
) -> String {
    const PATH: &str = "/etc/containerd/certs.d/a.invalid/hosts.toml";
    node.write(PATH, "[host.\"https://b.invalid\"]\n");
    let part = file(PATH, "[host.\"https://b.invalid\"]\n")["contents"].take();
    cluster.apply(&[config(
        "hosts",
        "worker",
        &[json!({"path": PATH, "append": [part]})],
    )]);
    cluster.wait_for_condition("mc/hosts", "Valid", "True", "");
    cluster.lab.kubectl(&format!("label node node1 {WORKER}="));
    cluster
        .mcfgd("cluster wait")
        .exits(1)
        .says("RefusedByNode")
        .says(PATH);

    cluster.lab.kubectl(&format!("label node node1 {WORKER}-"));
    cluster.add_node("other", &[WORKER]);
    // So that node1 is the canary from here on.
    cluster.annotate("other", "occupancy=Full");
    cluster.mcfgd("cluster retry worker").exits(0);
    let first = cluster.target_after("");
    cluster.finish("other", &first);
    cluster.wait_for_condition("mcp/worker", "Ready", "True", "1 of 1");
    cluster.lab.kubectl(&format!("label node node1 {WORKER}="));
    wait_for("node1 to take what is proven", || {
        cluster.annotation("node1", "currentConfig") == first
    });
    cluster.mcfgd("cluster retry worker").exits(0);
    cluster.wait_for_condition("mcp/worker", "Ready", "True", "2 of 2");
    first
}

fn a_file_that_nothing_reads_stays_at_the_canary(
    cluster: &Cluster,
    node: &Node,
    before: &str,
) -> String {
    let drop_in = |text: &str| {
        config(
            "drop-in",
            "worker",
            &[file(DROP_IN, &format!("[Service]\nEnvironment=A={text}\n"))],
        )
    };
    for command in ["validate --cluster", "cluster pools -f"] {
        cluster
            .with_input(command, &[drop_in("1")])
            .exits(0)
            .says("would stay at its canary");
    }
    cluster.apply(&[drop_in("1")]);
    cluster.mcfgd("cluster wait").exits(4).says(&format!(
        "give {DROP_IN} a policy that restarts app.service"
    ));
    assert!(node.exists(DROP_IN) && cluster.desired("other") == before);
    let untried = cluster.target_after(before);

    cluster.apply(&[policy("drop-in", DROP_IN, &["None"])]);
    let accepted = cluster.completes_after(&untried);
    assert_eq!(node.app_starts(), 1);
    accepted
}

fn so_does_a_patch(cluster: &Cluster, node: &Node, before: &str) -> String {
    const CONFIG: &str = "/etc/containerd/config.toml";
    let patch = json!({"type": "MergePatch", "content": "debug.level = 'info'"});
    let mut patches = config("patch", "worker", &[]);
    patches["spec"] = json!({"filePatches": [{"path": CONFIG, "patch": patch}]});
    let patches = [patches];
    cluster
        .with_input("validate --cluster", &patches)
        .exits(0)
        .says("would stay at its canary");
    cluster.apply(&patches);
    cluster.mcfgd("cluster wait").exits(4).says(&format!(
        "give {CONFIG} a policy that restarts containerd.service"
    ));
    assert!(node.read(CONFIG).contains("info") && cluster.desired("other") == before);
    let untried = cluster.target_after(before);

    cluster.apply(&[policy("patch", CONFIG, &["Restart containerd.service"])]);
    cluster.completes_after(&untried)
}

fn a_failure_is_tried_again_from_outside(cluster: &Cluster, node: &Node, before: &str) -> String {
    let needs = "[Service]\nExecStartPre=/bin/sh -c 'test -e /run/mended'\n";
    cluster.apply(&[
        config("drop-in", "worker", &[file(DROP_IN, needs)]),
        policy("drop-in", DROP_IN, &["DaemonReload", "Restart app.service"]),
    ]);
    let failed = cluster
        .mcfgd("cluster wait")
        .exits(3)
        .says("retry with `mcfgd cluster retry worker`");
    assert!(!failed.stdout.contains("`mcfgd apply`"), "{failed}");
    cluster.mcfgd("cluster retry worker").exits(0).says("node1");
    cluster.mcfgd("cluster wait").exits(3);
    assert_eq!(node.status()["rollbacks"], 2);

    node.sh("touch /run/mended; mcfgd pause");
    wait_for("the pause to be told", || {
        cluster
            .annotation("node1", "reason")
            .to_string()
            .contains("`mcfgd cluster retry worker --node node1`")
    });
    cluster.mcfgd("cluster retry worker --node node1").exits(0);
    cluster.completes_after(before)
}

fn a_drain_names_the_data_that_it_deletes(cluster: &Cluster, node: &Node) {
    let mut pod: Value = serde_json::from_str(&crate::gate::pod(1, "cache", &json!({}))).unwrap();
    pod["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]);
    cluster.apply(&[pod]);
    let warning = "the drain of node1 deletes the emptyDir data of default/cache";
    let change = [
        config("drains", "worker", &[file("/etc/drains", "")]),
        policy("drains", "/etc/drains", &["Drain"]),
    ];
    cluster
        .with_input("cluster pools -f", &change)
        .exits(0)
        .says(warning);
    let mut nudges = 0;
    wait_for("node1 to tell of its pod", || {
        nudges += 1;
        cluster.annotate("node1", &format!("nudge={nudges}"));
        cluster.annotation("node1", "occupancy") == "Partial"
    });

    // The pod has no controller, so it blocks the drain.
    cluster.apply(&change);
    cluster.wait_for_condition("mcp/worker", "Updating", "True", "default/cache");
    node.mcfgd("plan").exits(0).says(warning);
    cluster
        .lab
        .kubectl("delete mc/drains machineconfiguration/drains");
    cluster.mcfgd("cluster wait").exits(0);
}

fn a_killed_daemon_is_reported(cluster: &Cluster, node: &Node) {
    node.write(
        "/run/systemd/system/mcfgd.service.d/once.conf",
        "[Service]\nRestart=no\n",
    );
    node.sh("systemctl daemon-reload; systemctl kill -s KILL --kill-whom main mcfgd");
    cluster.wait_for_condition(
        "mcp/worker",
        "NodeDegraded",
        "True",
        "node1: mcfgd is not running there",
    );
}

/// Its Node is assigned the empty rendering before the daemon has said what the node runs.
fn a_node_keeps_what_the_cluster_has_forgotten(cluster: &Cluster, node: &Node) {
    let lab = &cluster.lab;
    lab.kubectl("delete node other");
    cluster.annotate("node1", "state- desiredConfig-");
    lab.kubectl(&format!("label node node1 {WORKER}-"));
    cluster.reinstall_crds();
    lab.kubectl(&format!("label node node1 {WORKER}="));
    wait_for("the assignment", || {
        cluster.annotation("node1", "premise") == "RunsNothing"
    });
    node.sh("systemctl start mcfgd");
    cluster.wait_for_condition(
        "mcp/worker",
        "Stalled",
        "True",
        "no record of what runs on node1",
    );
    assert!(node.exists(DROP_IN));
    cluster.mcfgd("cluster release worker").exits(0);
    cluster.mcfgd("cluster wait").exits(0);
    assert!(!node.exists(DROP_IN));
}

#[test]
#[ignore = "needs the lab"]
fn a_node_does_its_share_of_a_safe_rollout() {
    let cluster = Cluster::new(Lab::with_api());
    let _controller = cluster.start_controller();
    let node = cluster.lab.boot(1);
    node.add_app("");
    node.write(
        "/etc/mcfgd/config.yaml",
        "settleTime: 1s\nsource: cluster\n",
    );
    node.install_daemon();
    let first = a_first_rendering_with_a_fault_is_refused_unless_it_is_proven(&cluster, &node);
    let second = a_file_that_nothing_reads_stays_at_the_canary(&cluster, &node, &first);
    let third = so_does_a_patch(&cluster, &node, &second);
    a_failure_is_tried_again_from_outside(&cluster, &node, &third);
    a_drain_names_the_data_that_it_deletes(&cluster, &node);
    a_killed_daemon_is_reported(&cluster, &node);
    a_node_keeps_what_the_cluster_has_forgotten(&cluster, &node);
}
