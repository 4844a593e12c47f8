//! Rollouts across several pools on a real API server. The test plays the nodes.

use serde_json::json;

use super::{Cluster, WORKER, config, file, object};
use crate::harness::Lab;

/// Each pool's desired rendering.
struct Targets {
    master: String,
    worker: String,
    gpu: String,
}

impl Cluster {
    /// Gives all pools the same file, by one object for `master` and one for the rest.
    fn edit_all_pools(&self, text: &str, old: &Targets) -> Targets {
        let copy = |role| config(role, role, &[file("/etc/motd", text)]);
        self.apply(&[copy("master"), copy("worker")]);
        Targets {
            master: self.target_of("master", &old.master),
            worker: self.target_of("worker", &old.worker),
            gpu: self.target_of("gpu", &old.gpu),
        }
    }

    fn pool_says(&self, pool: &str, words: &str) {
        self.wait_for_condition(&format!("mcp/{pool}"), "Updating", "False", words);
    }

    fn set_paused(&self, pool: &str, paused: bool) {
        let patch = json!({"spec": {"paused": paused}});
        self.lab
            .kubectl(&format!("patch mcp {pool} --type merge -p '{patch}'"));
    }
}

fn three_pools(cluster: &Cluster) -> Targets {
    cluster.apply(&[object(
        "MachineConfigPool",
        "gpu",
        json!({"nodeNames": ["g"]}),
    )]);
    cluster.add_node("m", &["node-role.kubernetes.io/control-plane"]);
    for name in ["g", "w1", "w2"] {
        cluster.add_node(name, &[WORKER]);
    }
    let first = Targets {
        master: cluster.target_of("master", ""),
        worker: cluster.target_of("worker", ""),
        gpu: cluster.target_of("gpu", ""),
    };
    cluster.finish("m", &first.master);
    cluster.finish("g", &first.gpu);
    cluster.finish("w1", &first.worker);
    cluster.finish("w2", &first.worker);
    first
}

fn a_bad_edit_reaches_one_node_and_its_fix_reaches_master_last(
    cluster: &Cluster,
    first: &Targets,
) -> Targets {
    let bad = cluster.edit_all_pools("bad", first);
    cluster.pool_says("gpu", "w1 in the pool worker tries the edit first");
    cluster.fail("w1", &bad.worker);
    for pool in ["gpu", "master"] {
        cluster.pool_says(pool, "the edit failed on w1 in the pool worker");
    }
    assert_eq!(cluster.desired("g"), first.gpu);
    assert_eq!(cluster.desired("w2"), first.worker);

    let good = cluster.edit_all_pools("good", &bad);
    cluster.finish("w1", &good.worker);
    cluster.finish("g", &good.gpu);
    cluster.pool_says(
        "master",
        "master goes last, and the pool worker has not finished",
    );
    assert_eq!(cluster.desired("m"), first.master);
    cluster.finish("w2", &good.worker);
    cluster.finish("m", &good.master);
    good
}

fn a_paused_pool_keeps_no_other_waiting(cluster: &Cluster, before: &Targets) -> Targets {
    cluster.set_paused("worker", true);
    let next = cluster.edit_all_pools("next", before);
    cluster.finish("g", &next.gpu);
    cluster.finish("m", &next.master);
    assert_eq!(cluster.desired("w1"), before.worker);
    cluster.set_paused("worker", false);
    cluster.finish("w1", &next.worker);
    cluster.finish("w2", &next.worker);
    next
}

#[test]
#[ignore = "needs the lab"]
fn an_edit_is_tried_on_one_node_in_all_pools() {
    let cluster = Cluster::new(Lab::with_api());
    let _controller = cluster.start_controller();
    let first = three_pools(&cluster);
    let good = a_bad_edit_reaches_one_node_and_its_fix_reaches_master_last(&cluster, &first);
    a_paused_pool_keeps_no_other_waiting(&cluster, &good);
}
