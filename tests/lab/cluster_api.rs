//! The CRDs and the controller on a real API server. The nodes here are only Node objects, played by the test.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, WORKER, config, file, object, snippet},
    harness::{BINARY, Lab, Output, Process, wait_for},
};

fn with_config(config: Value) -> Value {
    let mut spec = json!({"config": {"ignition": {"version": "3.4.0"}}});
    json_patch::merge(&mut spec["config"], &config);
    object("MachineConfig", "case", spec)
}

/// Objects that the server must refuse, each with words of the reason.
fn refused() -> Vec<(Value, &'static str)> {
    let with_file = |changes: Value| {
        let mut file = file("/etc/a", "x");
        json_patch::merge(&mut file, &changes);
        with_config(json!({"storage": {"files": [file]}}))
    };
    let unit = |unit| with_config(json!({"systemd": {"units": [unit]}}));
    let policies = |name, spec| object("MachineConfiguration", name, spec);
    let actions = |list| {
        policies(
            "case",
            json!({"nodeDisruptionPolicy": {"files": [{"path": "/a", "actions": list}]}}),
        )
    };
    let pool = |spec| object("MachineConfigPool", "case", spec);
    let expression = |expression| pool(json!({"nodeSelector": {"matchExpressions": [expression]}}));
    let (service, rendered) = (
        json!({"serviceName": "a.service"}),
        json!({"pool": "a", "data": ""}),
    );
    vec![
        (
            actions(json!([{"type": "RestartStaticPod"}])),
            "needs restartStaticPod",
        ),
        (with_file(json!({"path": "etc/a"})), "must be absolute"),
        (with_file(json!({"path": "/etc/../a"})), "must be absolute"),
        (with_file(json!({"path": "/etc/a/"})), "must be absolute"),
        (
            with_file(json!({"path": "/proc/sys/a"})),
            "does not write under",
        ),
        (
            with_file(json!({"path": "/etc/systemd/system/a.service"})),
            "a whole unit",
        ),
        (with_file(json!({"mode": 644})), "written in decimal"),
        (with_file(json!({"mode": 4096})), "between 0 and 07777"),
        (
            with_file(json!({"contents": null, "content": {"source": "data:,x"}})),
            "needs contents.source",
        ),
        (
            with_file(json!({"contents": {"source": null, "sauce": "data:,x"}})),
            "needs contents.source",
        ),
        (
            with_file(json!({"append": [{"sauce": "data:,x"}]})),
            "each part needs a source",
        ),
        (
            with_file(json!({"contents": {"source": ""}})),
            "must be a data: URL",
        ),
        (
            with_file(json!({"contents": {"source": "https://example.invalid/a"}})),
            "must be a data: URL",
        ),
        (
            with_file(json!({"user": {"id": 1, "name": "a"}})),
            "id and name exclude",
        ),
        (
            with_config(json!({"storage": {"files": [file("/a", "1"), file("/a", "2")]}})),
            "Duplicate value",
        ),
        (
            with_config(json!({"passwd": {"users": [{"name": "core"}]}})),
            "sshAuthorizedKeys: Required",
        ),
        (
            with_file(json!({"contents": null, "mode": 384})),
            "set only the mode or owner, write append",
        ),
        (
            with_config(json!({"passwd": {"groups": [{"name": "core"}]}})),
            "must have at most 0 items",
        ),
        (
            unit(json!({"name": "a.service", "contents": "[Unit]"})),
            "a whole unit",
        ),
        (
            unit(json!({"name": "a.service", "dropins": [{"name": "a.conf", "content": "x"}]})),
            "contents: Required",
        ),
        (
            object("MachineConfig", "rendered-a", json!({})),
            "belong together",
        ),
        (
            object("MachineConfig", "case", json!({"rendered": rendered})),
            "belong together",
        ),
        (
            object(
                "MachineConfig",
                "rendered-a",
                json!({"rendered": rendered, "config": {}}),
            ),
            "rendered excludes",
        ),
        (
            actions(json!([{"type": "Restart"}])),
            "Restart needs restart",
        ),
        (
            actions(json!([{"type": "Drain", "restart": service}])),
            "Restart needs restart",
        ),
        (actions(json!([{"type": "Reload"}])), "Reload needs reload"),
        (
            actions(json!([{"type": "None"}, {"type": "Drain"}])),
            "the only action",
        ),
        (
            actions(json!([{"type": "Drain"}, {"type": "Reboot"}])),
            "the only action",
        ),
        (
            actions(json!(vec![json!({"type": "Drain"}); 11])),
            "at most 10 items",
        ),
        (
            policies("case", json!({"drain": {"forceAfter": "1d"}})),
            "named 'cluster'",
        ),
        (
            policies(
                "case",
                json!({"defaultNodeDisruptionPolicySpecAction": {"files": [{"type": "Reboot"}]}}),
            ),
            "named 'cluster'",
        ),
        (
            policies("cluster", json!({"drain": {"forceAfter": "soon"}})),
            "should match",
        ),
        (
            pool(json!({"nodeNames": ["a"], "nodeSelector": {"matchLabels": {"a": ""}}})),
            "exclude each other",
        ),
        (pool(json!({"nodeNames": ["a", "a"]})), "Duplicate value"),
        (
            pool(json!({"nodeSelector": {"matchLabel": {"a": ""}}})),
            "needs matchLabels",
        ),
        (pool(json!({"maxUnavailable": 0})), "at least 1"),
        (pool(json!({"maxUnavailable": "101%"})), "at least 1"),
        (
            expression(json!({"key": "a", "operator": "In"})),
            "need values",
        ),
        (
            expression(json!({"key": "a", "operator": "Exists", "values": ["b"]})),
            "take none",
        ),
        (
            object("MachineConfigPool", &"a".repeat(64), json!({})),
            "at most 63 characters",
        ),
    ]
}

fn validate(object: &Value) -> Output {
    let mut command = Command::new(BINARY);
    command.args(["validate", "--cluster", "-"]);
    Process::start(command, &object.to_string()).wait()
}

/// A node's folder accepts these, so only `--cluster` stands between them and the server.
fn validate_refuses_what_only_the_server_does(cluster: &Cluster) {
    let with_file = |file| with_config(json!({"storage": {"files": [file]}}));
    let with_metadata = |metadata| {
        let mut object = with_file(file("/etc/a", "x"));
        json_patch::merge(&mut object["metadata"], &metadata);
        object
    };
    let long = format!(
        "/{}",
        ["a", "b", "c"].map(|name| name.repeat(200)).join("/")
    );
    let many = Vec::from_iter((0..1001).map(|number| file(&format!("/etc/{number}"), "")));
    let patch =
        json!({"target": {"name": "a"}, "patch": {"type": "MergePatch", "content": {"a": 1}}});
    for object in [
        with_file(file(&long, "")),
        with_file(json!({"path": "/etc/a", "contents": {"source": "data:,"}, "mode": "0644"})),
        with_file(json!({"path": "/etc/a", "contents": {"source": "data:,"}, "colour": ""})),
        with_config(json!({"storage": {"files": many}})),
        with_metadata(json!({"labels": {"team": "a b"}})),
        with_metadata(json!({"labels": {"a/b/c": "x"}})),
        with_metadata(json!({"annotations": {"reviewed": true}})),
        object(
            "MachineConfig",
            "case",
            json!({"staticPodPatches": [patch]}),
        ),
        object("MachineConfig", "case", Value::Null),
        object("MachineConfiguration", "case", json!({"drain": {}})),
        object("MachineConfigPool", "case", json!({"soakTime": 0})),
        object("MachineConfigPool", "case", json!({"soakTime": "+1m"})),
        object(
            "MachineConfigPool",
            "case",
            json!({"maxUnavailable": "010%"}),
        ),
    ] {
        cluster
            .lab
            .try_kubectl("create --dry-run=server -f -", &object.to_string())
            .exits(1);
        validate(&object).exits(1);
    }
}

fn each_rule_refuses_its_case(cluster: &Cluster) {
    let cases = refused();
    // With no validation the server drops a misspelt field and says nothing.
    let try_create = |objects: Vec<&Value>| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        cluster
            .lab
            .try_kubectl("create --dry-run=server --validate=false -f -", &list)
    };
    let output = try_create(cases.iter().map(|(object, _)| object).collect()).exits(1);
    let refusals = Vec::from_iter(output.stderr.split("Error from server").skip(1));
    assert_eq!(refusals.len(), cases.len(), "{output}");
    for ((object, words), refusal) in cases.iter().zip(refusals) {
        assert!(refusal.contains(words), "{object}: {refusal}");
        validate(object).exits(1);
    }

    let mut blanks = with_config(json!({
        "ignition": {"config": {}, "security": {"tls": {}}, "timeouts": {}},
        "networkd": {},
        "passwd": {},
        "storage": {"files": [{
            "path": "/etc/.a", "filesystem": "root", "mode": 420, "user": {}, "group": {},
            "contents": {"source": "data:,", "compression": "", "verification": {}},
        }]},
    }));
    json_patch::merge(
        &mut blanks["spec"],
        &json!({"osImageURL": "", "fips": false, "kernelArguments": []}),
    );
    cluster
        .lab
        .try_kubectl("create --dry-run=server -f -", &blanks.to_string())
        .success();
    validate(&blanks).success();
    assert!(
        cluster
            .lab
            .kubectl("explain mc.spec.config.storage.files.mode")
            .contains("octal")
    );
}

impl Cluster {
    fn pools(&self, args: &str) -> Output {
        self.mcfgd(&format!("cluster pools {args}"))
    }
}

fn doubtful_targets_are_named_and_left_alone(cluster: &Cluster) {
    let pool =
        |name, nodes: &[&str]| object("MachineConfigPool", name, json!({"nodeNames": nodes}));
    cluster.apply(&[
        pool("db", &["both", "ghost"]),
        pool("gpu", &["both"]),
        config("stray", "nobody", &[]),
    ]);
    cluster.wait_for_condition("mcp/db", "TargetsDegraded", "True", "both is listed");
    cluster.add_node("both", &[WORKER]);
    cluster.add_node("plain", &[]);
    cluster.add_node("head", &[WORKER, "node-role.kubernetes.io/control-plane"]);
    cluster.wait_for_condition(
        "mcp/gpu",
        "Degraded",
        "True",
        "both is listed in more than one pool (db, gpu)",
    );
    cluster.wait_for_condition(
        "mcp/db",
        "Degraded",
        "True",
        "ghost is listed, but there is no such Node",
    );
    cluster.wait_for_condition(
        "machineconfiguration/cluster",
        "NodesInPools",
        "False",
        "plain is selected by no pool",
    );
    cluster.wait_for_condition("mc/stray", "Selected", "False", "no pool selects it");
    wait_for("head to be a master", || {
        cluster
            .desired("head")
            .as_str()
            .is_some_and(|name| name.starts_with("rendered-master-"))
    });
    assert_eq!(
        (cluster.desired("both"), cluster.desired("plain")),
        (Value::Null, Value::Null)
    );
    let shown = cluster.pools("-o json").exits(1).json();
    let pools = Vec::from_iter(
        shown["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|node| node["pool"].as_str()),
    );
    assert_eq!(pools, [None, Some("master"), None], "{shown}");
    cluster
        .lab
        .kubectl("delete --wait=false node/both node/plain node/head mcp/db mcp/gpu mc/stray");
}

/// Returns the rendering that the nodes a and b end on.
fn a_rollout_pauses_soaks_serves_joiners_and_tidies_up(cluster: &Cluster) -> String {
    let first = cluster.target_after("");
    for node in ["a", "b"] {
        cluster.add_node(node, &[WORKER]);
        cluster.finish(node, &first);
    }
    cluster.patch_pool(json!({"paused": true, "soakTime": "1h", "maxUnavailable": "100%", "progressDeadline": "1s"}));
    let policy = json!({"nodeDisruptionPolicy": {"files": [{"path": "/etc", "actions": [{"type": "Reboot"}]}]}});
    let change = [
        config("motd", "worker", &[file("/etc/motd", "x")]),
        object("MachineConfiguration", "etc", policy),
    ];
    let preview = cluster
        .pools(&format!(
            "-o json -f - <<'END'\n{}\n---\n{}\nEND",
            change[0], change[1]
        ))
        .exits(0)
        .json();
    assert_eq!(
        preview["nodes"][1]["change"]["actions"],
        json!(["Drain", "Reboot"]),
        "{preview}"
    );
    cluster.apply(&change);
    let second = preview["nodes"][1]["change"]["config"].as_str().unwrap();
    cluster.wait_for_condition(
        "mcp/worker",
        "Updating",
        "False",
        &format!("{second} is on 0 of 2"),
    );
    cluster.add_node("joiner", &[WORKER]);
    cluster.finish("joiner", &first);
    assert_eq!(cluster.desired("a"), first);

    // What is withdrawn just before the pause ends reaches nobody.
    cluster.apply(&[config("slip", "worker", &[file("/etc/slip", "x")])]);
    let withdrawn = cluster.target_after(second);
    cluster.lab.kubectl("delete --wait=false mc slip");
    cluster.patch_pool(json!({"paused": false}));
    let mut given = Value::Null;
    wait_for("a's turn", || {
        given = cluster.desired("a");
        given != first
    });
    assert_eq!(given, second);
    cluster.wait_for_condition(
        "mcp/worker",
        "Stalled",
        "True",
        "a is past the progressDeadline: it has not answered",
    );
    cluster.finish("a", second);
    cluster.wait_for_condition("mcp/worker", "Updating", "True", "a must stay well");
    assert_eq!(cluster.desired("b"), first);
    cluster.patch_pool(json!({"soakTime": "1s"}));
    cluster.pass_soak("a");
    let mut edits = 0;
    wait_for("b's turn, in spite of steady edits", || {
        edits += 1;
        cluster.apply(&[config(
            "restless",
            "master",
            &[file("/etc/restless", &edits.to_string())],
        )]);
        cluster.desired("b") == second
    });
    cluster.finish("b", second);
    cluster.finish("joiner", second);
    cluster.wait_for_condition("mcp/worker", "Updated", "True", "3 of 3");
    wait_for("the rendering that never passed to go", || {
        !cluster.lab.kubectl("get mc -o name").contains(&withdrawn)
    });
    assert!(cluster.lab.kubectl("get mc -o name").contains(&first));

    let edit = format!(
        r#"patch mc {second} --type merge -p '{{"spec": {{"rendered": {{"data": ""}}}}}}'"#
    );
    assert!(
        cluster
            .lab
            .try_kubectl(&edit, "")
            .exits(1)
            .stderr
            .contains("cannot be changed")
    );
    cluster
        .lab
        .kubectl(&format!("delete --wait=false mc {second}"));
    wait_for("the rendering to be made again", || {
        cluster.lab.kubectl("get mc -o name").contains(second)
    });
    second.to_owned()
}

fn a_preview_says_which_settings_it_goes_by(cluster: &Cluster) {
    let preview = |more: &str| {
        cluster.pools(&format!(
            "{more} -f - <<'END'\n{}\nEND",
            snippet("new", "someNewField: 1")
        ))
    };
    preview("").exits(1).says("someNewField").says("--settings");
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, "extraKubeletKeys: [someNewField]").unwrap();
    preview(&format!("--settings {}", settings.path().display())).exits(0);
}

fn a_rendering_that_is_too_large_is_a_condition(cluster: &Cluster, last_good: &str) {
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["large-1", "large-2"] {
        let noise = String::from_iter((0..900_000).map(|_| random.alphanumeric()));
        let large = config(name, "worker", &[file(&format!("/etc/{name}"), &noise)]);
        cluster
            .lab
            .try_kubectl("create -f -", &large.to_string())
            .success();
    }
    cluster.wait_for_condition(
        "mcp/worker",
        "RenderDegraded",
        "True",
        "too large for the API server",
    );
    cluster
        .lab
        .kubectl("delete --wait=false mc large-1 large-2");
    cluster.wait_for_condition("mcp/worker", "Updated", "True", last_good);
}

#[test]
#[ignore = "needs the lab"]
fn the_api_refuses_what_it_can_see_and_the_controller_the_rest() {
    let cluster = Cluster::new(Lab::with_api());
    each_rule_refuses_its_case(&cluster);
    validate_refuses_what_only_the_server_does(&cluster);
    let leader = cluster.start_controller();
    wait_for("a leader", || leader.printed().contains("leading"));
    let standby = cluster.start_controller();
    doubtful_targets_are_named_and_left_alone(&cluster);
    assert!(!standby.printed().contains("leading"));
    leader.signal("TERM");
    leader.wait().success();
    let last_good = a_rollout_pauses_soaks_serves_joiners_and_tidies_up(&cluster);
    a_preview_says_which_settings_it_goes_by(&cluster);
    a_rendering_that_is_too_large_is_a_condition(&cluster, &last_good);
    assert!(
        !standby.printed().contains("forbidden"),
        "{}",
        standby.printed()
    );
}
