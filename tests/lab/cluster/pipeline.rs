//! What a pipeline and an operator are told, on a real API server. The test plays the nodes.

use std::process::Command;

use serde_json::{Value, json};

use super::{Cluster, GROUP, WORKER, config, file, played};
use crate::harness::{BINARY, Lab, Output, Process, source, wait_for};

fn motd(text: &str) -> Value {
    config("motd", "worker", &[file("/etc/motd", text)])
}

/// The JSON of a Kubernetes object, as a Lua table.
fn lua(value: &Value) -> String {
    let table = |items: Vec<String>| format!("{{{}}}", items.join(", "));
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => table(
            fields
                .iter()
                .map(|(name, value)| format!("[{name:?}] = {}", lua(value)))
                .collect(),
        ),
        plain => plain.to_string(),
    }
}

impl Cluster {
    fn start_mcfgd(&self, args: &str, manifest: &Value) -> Process {
        self.lab
            .hub(&format!("exec '{BINARY}' {args} <<'END'\n{manifest}\nEND"))
    }

    fn wait(&self) -> Output {
        self.mcfgd("cluster wait --timeout 2m")
    }

    /// What the packaged health check makes of the object.
    fn argo_health(&self, name: &str) -> String {
        let object = self.get(name);
        let patch = format!(
            "patch --local -f - --type merge -o json --patch-file '{}'",
            source("packaging/argocd.yaml").display()
        );
        let empty =
            r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}"#;
        let key = format!(
            "resource.customizations.health.{GROUP}_{}",
            object["kind"].as_str().unwrap()
        );
        let script = self.lab.try_kubectl(&patch, empty).json()["data"][&key].take();
        // Argo CD gives a script no library beyond the basic functions.
        let program = format!(
            "obj = {}\nstring, table = nil, nil\nprint((function()\n{}\nend)().status)",
            lua(&object),
            script.as_str().unwrap()
        );
        let mut command = Command::new("lua5.1");
        command.arg("-");
        Process::start(command, &program)
            .wait()
            .success()
            .trim()
            .to_owned()
    }

    #[track_caller]
    fn wait_for_health(&self, name: &str, expected: &str) {
        wait_for(&format!("{name} to be {expected}"), || {
            self.argo_health(name) == expected
        });
    }

    fn finish_all(&self, rendering: &str) {
        for node in ["a", "b"] {
            self.finish(node, rendering);
        }
    }
}

fn nothing_is_live_before_a_controller_has_seen_it(cluster: &Cluster) {
    cluster.apply(&[motd("1")]);
    assert_eq!(cluster.get("mc/motd")["status"]["observedGeneration"], -1);
    assert_eq!(cluster.argo_health("mc/motd"), "Progressing");
    cluster
        .mcfgd("cluster wait --timeout 0")
        .exits(4)
        .says("check that the controller runs");
}

/// Returns the new rendering.
fn a_wait_is_never_answered_by_the_commit_before(
    cluster: &Cluster,
    controller: &Process,
    first: &str,
) -> String {
    // It may start before the commit is applied, and while the controller is slow.
    let mut early = cluster.start_mcfgd("cluster wait -f -", &motd("2"));
    wait_for("the wait to begin", || {
        early.printed().contains("does not have it as given")
    });
    let phases = cluster.lab.hub(
        r#"exec kubectl get mcp/worker -w -o jsonpath='{.status.conditions[?(@.type=="Updated")].reason}{"\n"}'"#,
    );
    wait_for("the watch to start", || {
        phases.printed().contains("Complete")
    });
    controller.signal("STOP");
    cluster.apply(&[motd("2")]);
    let at_once = cluster.mcfgd("cluster wait --timeout 0");
    controller.signal("CONT");
    at_once.exits(4).says("has not rendered");

    let second = cluster.target_after(first);
    wait_for("the trial", || phases.printed().contains("Canary"));
    assert!(
        phases.printed().starts_with("Complete\nPending\n"),
        "{}",
        phases.printed()
    );
    cluster.wait_for_health("mc/motd", "Progressing");
    assert_eq!(
        cluster.argo_health("machineconfiguration/cluster"),
        "Healthy"
    );
    cluster.patch_pool(json!({"paused": true}));
    cluster.finish("a", &second);
    cluster.wait_for_health("mcp/worker", "Suspended");
    assert!(early.is_running());
    cluster.lab.restart_api();
    cluster.patch_pool(json!({"paused": false}));
    cluster.finish("b", &second);
    early.wait().exits(0).says("Live.");
    cluster.wait_for_health("mc/motd", "Healthy");
    second
}

fn a_refusal_and_a_halt_end_the_wait_and_their_fix_does_not(cluster: &Cluster, good: &str) {
    let unit = file("/etc/systemd/system/a.service.d/a.conf", "[Service");
    cluster.apply(&[config("broken", "worker", &[unit])]);
    cluster.wait().exits(1).says("a.conf").says("Refused.");
    cluster.wait_for_condition("mcp/worker", "Updated", "False", "a.conf");
    cluster.wait_for_health("mc/broken", "Degraded");
    assert_eq!(cluster.argo_health("mcp/worker"), "Degraded");
    assert_eq!(cluster.argo_health("mc/motd"), "Healthy");

    cluster.apply(&[config("broken", "worker", &[file("/etc/a", "")])]);
    let waiting = cluster.start_mcfgd("cluster wait", &Value::Null);
    let bad = cluster.target_after(good);
    cluster.fail("a", &bad);
    waiting.wait().exits(3).says("failed on a (kubelet-died)");
    let metrics = cluster
        .lab
        .hub("curl -sf http://127.0.0.1:9478/metrics")
        .wait();
    metrics
        .says("mcfgd_controller_leader 1")
        .says(r#"mcfgd_pool_nodes{pool="worker",state="degraded"} 1"#)
        .says(r#"mcfgd_pool_condition{pool="worker",condition="Stalled",reason="Halted"} 1"#);

    let preview = |more: &str| {
        cluster
            .start_mcfgd(&format!("cluster pools {more} -f -"), &motd("2"))
            .wait()
            .exits(0)
    };
    assert!(!preview("").stdout.contains("remove /etc/a"));
    preview("--prune")
        .says("remove /etc/a")
        .says("MachineConfig/broken");
    let pruned = cluster.start_mcfgd("cluster wait --prune -f -", &motd("2"));
    wait_for("the wait to begin", || {
        pruned.printed().contains("has not been deleted")
    });
    cluster.lab.kubectl("delete mc broken");
    cluster.finish("a", good);
    pruned.wait().exits(0);
}

/// Returns the rendering that ends the rollback.
fn a_rollback_holds_until_the_objects_change(
    cluster: &Cluster,
    first: &str,
    second: &str,
) -> String {
    let history = cluster.mcfgd("cluster history worker -o json").json()["history"].take();
    assert_eq!(history[0]["name"], second, "{history}");
    assert_eq!(history[0]["paths"], json!(["/etc/motd"]));
    assert_eq!(history[1]["name"], first);
    cluster
        .mcfgd("cluster rollback worker rendered-worker-0")
        .exits(1)
        .says("has not verified");
    cluster
        .mcfgd("cluster history wroker")
        .exits(1)
        .says("the pools are master, worker");

    cluster
        .mcfgd("cluster rollback worker")
        .exits(0)
        .says(first);
    cluster.finish_all(first);
    cluster.wait_for_condition("mcp/worker", "RolledBack", "True", first);
    cluster.wait().exits(3).says("is held at");
    cluster.wait_for_health("mc/motd", "Degraded");
    cluster
        .mcfgd("cluster history worker")
        .exits(0)
        .says("Rolled back");

    // Neither an edit that is refused nor one that leaves the rendering as it is ends the hold.
    let unit = file("/etc/systemd/system/a.service.d/a.conf", "[Service");
    cluster.apply(&[config("broken", "worker", &[unit])]);
    cluster.wait().exits(1);
    cluster.lab.kubectl("delete mc broken");
    cluster.wait().exits(3);
    assert_eq!(cluster.desired("a"), first);

    cluster.apply(&[motd("3")]);
    let third = cluster.target_after(first);
    cluster.finish_all(&third);
    cluster.wait().exits(0);
    assert!(
        !cluster.get("mcp/worker")["metadata"]
            .to_string()
            .contains("rollbackTo")
    );
    third
}

fn only_a_verified_node_loses_its_taint(cluster: &Cluster, rendering: &str) {
    let other = json!({"key": "gpu", "effect": "NoSchedule"});
    let mut node = played::node("c", &[WORKER, "topology.kubernetes.io/zone=east"]);
    node["spec"] = json!({"taints": [{"key": format!("{GROUP}/unconfigured"), "effect": "NoSchedule"}, other]});
    cluster.apply(&[node]);
    let taints = || cluster.get("node/c")["spec"]["taints"].take();
    cluster.answer(
        "c",
        rendering,
        &format!("state=Done verified=false currentConfig={rendering}"),
    );
    cluster.wait_for_condition("mcp/worker", "Updated", "False", "could not verify");
    assert!(taints().to_string().contains("unconfigured"));
    cluster.finish("c", rendering);
    wait_for("the taint to go", || {
        !taints().to_string().contains("unconfigured")
    });
    assert_eq!(taints()[0], other);
}

fn zones_take_turns(cluster: &Cluster, before: &str) {
    cluster
        .lab
        .kubectl("label node a topology.kubernetes.io/zone=east");
    cluster
        .lab
        .kubectl("label node b topology.kubernetes.io/zone=west");
    cluster.patch_pool(json!({"maxUnavailable": 3}));
    cluster.apply(&[motd("4")]);
    let next = cluster.target_after(before);
    cluster.finish("a", &next);
    wait_for("c's turn", || cluster.desired("c") == next);
    assert_eq!(cluster.get("mcp/worker")["status"]["zone"], "east");
    assert_eq!(cluster.desired("b"), before);
    cluster.finish("c", &next);
    cluster.finish("b", &next);
}

#[test]
#[ignore = "needs the lab"]
fn a_pipeline_is_told_the_truth_and_a_pool_can_go_back() {
    let mut install = Command::new(source("tests/install-packages"));
    install.arg("lua5.1");
    Process::start(install, "").wait().success();
    let cluster = Cluster::new(Lab::with_api());
    nothing_is_live_before_a_controller_has_seen_it(&cluster);
    cluster.add_node("a", &[WORKER]);
    cluster.add_node("b", &[WORKER]);
    let controller = cluster.start_controller_with(BINARY, "--metrics-address 127.0.0.1:9478");
    let first = cluster.target_after("");
    cluster.finish_all(&first);
    cluster.wait().exits(0);
    let second = a_wait_is_never_answered_by_the_commit_before(&cluster, &controller, &first);
    a_refusal_and_a_halt_end_the_wait_and_their_fix_does_not(&cluster, &second);
    let third = a_rollback_holds_until_the_objects_change(&cluster, &first, &second);
    only_a_verified_node_loses_its_taint(&cluster, &third);
    zones_take_turns(&cluster, &third);
    let log = controller.printed();
    assert!(!log.contains("out of date"), "{log}");
}
