//! What an operator is told is true.

use serde_json::{Value, json};

use super::Pool;
use crate::{
    cluster::{Cluster, config, file, object},
    gate,
};

pub fn a_wait_names_what_it_does_not_reach(pool: &Pool) {
    let cluster = pool.cluster;
    cluster.add_node("stray", &[]);
    cluster.annotate("stray", "state=Done");
    cluster.add_node("plain", &[]);
    let mut doubtful = config("doubtful", "master", &[file("/etc/doubtful", "")]);
    doubtful["spec"]["uncheckedPaths"] = json!(["/etc/absent"]);
    cluster.apply(&[config("typo", "wroker", &[]), doubtful]);
    cluster
        .mcfgd("cluster wait")
        .exits(1)
        .says("MachineConfig/typo: no pool selects it");
    cluster.lab.kubectl("delete mc typo");
    let waited = cluster.mcfgd("cluster wait").exits(0);
    assert!(!waited.stderr.contains("plain"), "{waited}");
    waited
        .says("stray is selected by no pool")
        .says("warning: MachineConfig/doubtful: ")
        .says("There are no nodes in");
}

pub fn a_renamed_object_still_has_no_effect(pool: &Pool) {
    let cluster = pool.cluster;
    cluster.annotate(
        "zero1",
        &format!(
            "withoutEffect='{}'",
            json!({"zero-base": "idle:/etc/zero-base"})
        ),
    );
    let mut renamed = pool.config("base", "");
    renamed["metadata"]["name"] = json!("renamed");
    cluster.apply(&[renamed]);
    cluster.lab.kubectl("delete mc zero-base");
    cluster.wait_for_condition("mc/renamed", "Effective", "False", "on zero1, idle");
}

pub fn control_plane_nodes_go_one_at_a_time_and_say_what_they_wait_for(cluster: &Cluster) {
    cluster
        .lab
        .kubectl(r#"patch mcp master --type merge -p '{"spec": {"maxUnavailable": 3}}'"#);
    let nodes = ["cp1", "cp2", "cp3"];
    for node in nodes {
        cluster.add_node(node, &["node-role.kubernetes.io/control-plane"]);
    }
    let rendering = cluster.target_of("master", "");
    let blocked = "default/web-1:its-budget-allows-no-disruption";
    cluster.answer(
        "cp1",
        &rendering,
        &format!("state=Working reason={blocked}"),
    );
    cluster.wait_for_condition("mcp/master", "Updating", "True", blocked);
    let shown = cluster.lab.kubectl("get mcp master");
    assert!(
        shown.contains("Canary") && shown.contains(blocked),
        "{shown}"
    );
    let master = object("MachineConfigPool", "master", json!({}));
    cluster
        .mcfgd(&format!(
            "cluster wait --timeout 0 -f - <<'END'\n{master}\nEND"
        ))
        .exits(4)
        .says(blocked);

    cluster.finish("cp1", &rendering);
    cluster.answer("cp2", &rendering, "state=Working reason=second");
    cluster.wait_for_condition("mcp/master", "Updating", "True", "cp2: second");
    assert!(cluster.desired("cp3").is_null());
    cluster.finish("cp2", &rendering);
    cluster.finish("cp3", &rendering);
}

pub fn a_preview_names_the_data_that_a_drain_deletes(pool: &Pool) {
    let cluster = pool.cluster;
    let pod = |name: &str, volumes: Value| {
        let more = json!({"spec": {"nodeName": "zero1", "volumes": volumes}});
        serde_json::from_str(&gate::pod(1, name, &more)).unwrap()
    };
    cluster.apply(&[
        pod("cache", json!([{"name": "scratch", "emptyDir": {}}])),
        pod("web", json!([])),
    ]);
    let files = json!([{"path": "/etc/zero-drains", "actions": [{"type": "Drain"}]}]);
    let policy = object(
        "MachineConfiguration",
        "drains",
        json!({"nodeDisruptionPolicy": {"files": files}}),
    );
    let change = pool.config("drains", "");
    cluster
        .mcfgd(&format!(
            "cluster pools -f - <<'END'\n{change}\n---\n{policy}\nEND"
        ))
        .exits(0)
        .says("the drain of zero1 deletes the emptyDir data of default/cache\n");
}
