//! An unproven change reaches one node.

use serde_json::{Value, json};

use super::Pool;
use crate::{
    cluster::{Cluster, WORKER, config, file},
    harness::wait_for,
};

const GUARDS: [&str; 2] = [
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
];

/// Returns a complete pool of two.
pub fn one_node_goes_first_from_zero(cluster: &Cluster) -> Pool<'_> {
    let mut pool = Pool::new(cluster, "zero", 0, json!({"maxUnavailable": 2}));
    pool.is("Ready", "it is untried");
    assert!(pool.status()["configuration"].is_null());
    let waited = pool.wait_for(&pool.config("base", ""), "1m").exits(0);
    assert!(!waited.stdout.contains("Live."), "{waited}");
    waited.says("There are no nodes in MachineConfigPool/zero");

    pool.size = 2;
    cluster.apply(&[pool.node_object(1), pool.node_object(2)]);
    pool.is("Updating", "zero1 tries");
    pool.gives(&pool.first, &[1]);
    assert!(cluster.annotation("zero1", "provenConfig").is_null());
    pool.finish_all(&pool.first);
    assert_eq!(cluster.annotation("zero2", "provenConfig"), pool.first);
    pool
}

pub fn a_rollback_outlasts_an_unrelated_edit(pool: &Pool) {
    let cluster = pool.cluster;
    let bad = pool.edit("harm", &pool.first);
    pool.finish_all(&bad);
    pool.is("Ready", &bad);
    pool.run("rollback");
    pool.finish_all(&pool.first);

    let other = pool.config("other", "");
    cluster.apply(std::slice::from_ref(&other));
    pool.wait_for(&other, "1m")
        .exits(3)
        .says("`mcfgd cluster release zero`");
    assert_eq!(pool.given(&pool.first), [1, 2]);
    pool.run("release").says("no longer held");
    pool.finish_all(&cluster.target_of(pool.name, &pool.first));
}

pub fn a_node_that_is_down_gets_nothing_untried(cluster: &Cluster) {
    let pool = Pool::new(cluster, "down", 2, json!({}));
    pool.set_ready(1, "Unknown");
    let bad = pool.edit("bad", &pool.first);
    pool.is("Stalled", "maxUnavailable is used up by down1");
    assert_eq!(pool.given(&pool.first), [1, 2]);

    // As an earlier release would have left it.
    cluster.annotate("down1", &format!("desiredConfig={bad}"));
    pool.gives(&pool.first, &[1, 2]);
    cluster
        .lab
        .kubectl(r#"patch mcp down --type merge -p '{"spec": {"maxUnavailable": 2}}'"#);
    cluster.fail("down2", &bad);
    pool.is("Stalled", "failed on down2");
    assert_eq!(pool.given(&bad), [2]);
}

pub fn a_failure_outlasts_its_node(cluster: &Cluster) {
    let pool = Pool::new(cluster, "scaled", 2, json!({}));
    let guards = |node: &str| {
        let annotations = cluster.get(&format!("node/{node}"))["metadata"]["annotations"].take();
        GUARDS.map(|key| annotations[key] == "true")
    };
    cluster
        .lab
        .kubectl(&format!("annotate node scaled2 {}=true", GUARDS[0]));
    let bad = pool.edit("bad", &pool.first);
    pool.gives(&bad, &[1]);
    assert_eq!(guards("scaled1"), [true, true]);
    cluster.fail("scaled1", &bad);
    pool.is("Stalled", "failed on scaled1");

    pool.delete_node(1);
    wait_for("the pool to shrink", || pool.status()["machineCount"] == 1);
    pool.wait_for(&pool.config("bad", ""), "1m")
        .exits(3)
        .says("failed on scaled1 (kubelet-died)")
        .says("`mcfgd cluster retry scaled`");
    assert_eq!(pool.given(&pool.first), [2]);

    pool.run("retry");
    pool.gives(&bad, &[2]);
    assert_eq!(guards("scaled2"), [true, true]);
    cluster.finish("scaled2", &bad);
    wait_for("only mcfgd's own guard to go", || {
        guards("scaled2") == [true, false]
    });
}

pub fn lost_objects_strip_no_node(cluster: &Cluster) {
    let objects =
        ["one", "two"].map(|name| config(name, "worker", &[file(&format!("/etc/{name}"), "")]));
    let empty = cluster.target_after("");
    cluster.apply(&objects);
    let full = cluster.target_after(&empty);
    cluster.add_node("w", &[WORKER]);
    cluster.finish("w", &full);
    let control_plane = cluster.desired("cp1");

    cluster.reinstall_crds();
    let is_held = |pool: &str| {
        let remedy = format!("`mcfgd cluster release {pool}`");
        cluster.wait_for_condition(&format!("mcp/{pool}"), "Stalled", "True", &remedy);
    };
    is_held("worker");
    is_held("master");
    cluster.add_node("new", &[WORKER]);
    cluster.apply(&objects[..1]);
    cluster.target_after(&empty);
    is_held("worker");
    assert_eq!(
        ["w", "new", "cp1"].map(|node| cluster.desired(node)),
        [json!(full), Value::Null, control_plane.clone()]
    );

    cluster.apply(&objects);
    cluster.finish("new", &full);
    cluster.wait_for_condition("mcp/worker", "Ready", "True", "2 of 2");
    cluster
        .mcfgd("cluster release master")
        .exits(0)
        .says(control_plane.as_str().unwrap());
    cluster.finish("cp1", &cluster.target_of("master", ""));
}
