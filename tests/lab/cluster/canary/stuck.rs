//! A pool goes on by itself, or with a command that needs only kubectl's credentials.

use std::{collections::BTreeSet, time::Instant};

use jiff::Timestamp;
use serde_json::json;

use super::Pool;
use crate::{
    cluster::{Cluster, config, file, object},
    harness::{Process, wait_for},
};

fn give_no_proof(pool: &Pool, n: usize, rendering: &str) {
    let report = format!(
        "state=Done verified=false passed=false currentConfig={rendering} reason=no-pod-starts"
    );
    pool.cluster.answer(&pool.node(n), rendering, &report);
}

pub fn a_canary_is_chosen_with_care_and_replaced_twice(cluster: &Cluster) {
    let pool = Pool::new(cluster, "choice", 4, json!({"progressDeadline": "1s"}));
    for (node, occupancy) in [
        ("choice1", "Full"),
        ("choice2", "Empty"),
        ("choice4", "Partial"),
    ] {
        cluster.annotate(node, &format!("occupancy={occupancy}"));
    }
    let next = pool.edit("next", &pool.first);
    pool.gives(&next, &[4]);
    give_no_proof(&pool, 4, &next);
    pool.gives(&next, &[3, 4]);
    pool.delete_node(3);
    give_no_proof(&pool, 2, &next);
    pool.wait_for(&pool.config("next", ""), "1m")
        .exits(4)
        .says("(choice4, choice3, choice2)")
        .says("`mcfgd cluster retry choice`");
    assert_eq!(pool.given(&next), [2, 4]);
    pool.run("retry");
    pool.gives(&next, &[1, 2, 4]);
}

pub fn a_revert_reaches_every_broken_node(cluster: &Cluster) {
    let pool = Pool::new(cluster, "revert", 2, json!({}));
    let bad = pool.edit("bad", &pool.first);
    pool.finish_all(&bad);
    pool.is("Ready", &bad);
    cluster.lab.kubectl("delete mc revert-bad");
    give_no_proof(&pool, 1, &pool.first);
    pool.gives(&pool.first, &[1, 2]);
}

/// Each of many pools renders the same large object, and is then refused for its fault.
pub fn a_long_rendering_does_not_cost_the_lease(cluster: &Cluster, controller: &Process) {
    const POOLS: usize = 20;
    let earlier = controller.printed().len();
    let setting = |n| format!("net.ipv4.conf.eth{n}.forwarding = 1\n");
    let files =
        Vec::from_iter((0..900).map(|n| file(&format!("/etc/sysctl.d/{n}.conf"), &setting(n))));
    let mut objects = Vec::from_iter((0..POOLS).map(|n| {
        object(
            "MachineConfigPool",
            &format!("slow{n}"),
            json!({"nodeNames": ["none"]}),
        )
    }));
    objects.push(config("large", "worker", &files));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    cluster
        .lab
        .try_kubectl("create -f -", &list.to_string())
        .success();

    let started = Instant::now();
    let mut renewals = BTreeSet::new();
    wait_for("the rendering", || {
        let lease = cluster.get("-n kube-system lease/mcfgd-controller");
        renewals.insert(
            lease["spec"]["renewTime"]
                .as_str()
                .unwrap()
                .parse::<Timestamp>()
                .unwrap(),
        );
        cluster.get("mc/large")["status"]["observedGeneration"] == 1
    });
    let renewals = Vec::from_iter(renewals);
    let longest = renewals
        .windows(2)
        .map(|pair| pair[1].duration_since(pair[0]).as_secs())
        .max();
    println!(
        "rendered in {:?}, with at most {longest:?} s between renewals",
        started.elapsed()
    );
    let log = controller.printed().split_off(earlier);
    assert!(longest < Some(8) && !log.contains("Lease"), "{log}");
}
