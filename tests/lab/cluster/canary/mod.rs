//! The ways round a canary, and the ways in which a pool can stick, on a real API server. The test plays the nodes,
//! and each case has a pool of its own.

mod real_node;
mod spreading;
mod stuck;
mod telling;

use serde_json::{Value, json};

use super::{Cluster, config, file, object, played};
use crate::harness::{BINARY, Lab, Output, wait_for};

impl Cluster {
    /// As in a restore, before the objects are back.
    fn reinstall_crds(&self) {
        let script =
            format!("kubectl delete crd --all; '{BINARY}' cluster manifests | kubectl apply -f -");
        self.lab.hub(&script).wait().success();
        wait_for("the default pools", || {
            self.get("mcp/worker")["status"]["desiredConfiguration"].is_object()
        });
    }
}

/// Its nodes are named after it, with a number from 1.
struct Pool<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    size: usize,
    first: String,
}

impl<'a> Pool<'a> {
    /// A pool whose nodes have all verified its first rendering.
    fn new(cluster: &'a Cluster, name: &'a str, size: usize, mut spec: Value) -> Self {
        spec["nodeSelector"] = json!({"matchLabels": {"pool": name}});
        let mut pool = Self {
            cluster,
            name,
            size,
            first: String::new(),
        };
        let mut objects = vec![
            object("MachineConfigPool", name, spec),
            pool.config("base", ""),
        ];
        objects.extend((1..=size).map(|n| pool.node_object(n)));
        cluster.apply(&objects);
        pool.first = cluster.target_of(name, "");
        pool.finish_all(&pool.first);
        pool
    }

    fn node(&self, n: usize) -> String {
        format!("{}{n}", self.name)
    }

    fn node_object(&self, n: usize) -> Value {
        played::node(&self.node(n), &[&format!("pool={}", self.name)])
    }

    /// One file, in an object of the same name. No other pool shares it.
    fn config(&self, name: &str, text: &str) -> Value {
        let name = format!("{}-{name}", self.name);
        config(&name, self.name, &[file(&format!("/etc/{name}"), text)])
    }

    /// Returns the new rendering.
    fn edit(&self, name: &str, old: &str) -> String {
        self.cluster.apply(&[self.config(name, "")]);
        self.cluster.target_of(self.name, old)
    }

    fn finish_all(&self, rendering: &str) {
        for n in 1..=self.size {
            self.cluster.finish(&self.node(n), rendering);
        }
    }

    fn status(&self) -> Value {
        self.cluster.get(&format!("mcp/{}", self.name))["status"].take()
    }

    #[track_caller]
    fn is(&self, condition: &str, words: &str) {
        self.cluster
            .wait_for_condition(&format!("mcp/{}", self.name), condition, "True", words);
    }

    /// The nodes that are assigned `rendering`, by their numbers.
    fn given(&self, rendering: &str) -> Vec<usize> {
        let nodes = self.cluster.get(&format!("nodes -l pool={}", self.name))["items"].take();
        let has_it = |node: &&Value| {
            node["metadata"]["annotations"][format!("{}/desiredConfig", super::GROUP)] == rendering
        };
        let number = |node: &Value| {
            node["metadata"]["name"].as_str().unwrap()[self.name.len()..]
                .parse()
                .unwrap()
        };
        nodes
            .as_array()
            .unwrap()
            .iter()
            .filter(has_it)
            .map(number)
            .collect()
    }

    #[track_caller]
    fn gives(&self, rendering: &str, nodes: &[usize]) {
        wait_for(
            &format!("{} to give {rendering} to {nodes:?}", self.name),
            || self.given(rendering) == nodes,
        );
    }

    fn delete_node(&self, n: usize) {
        self.cluster
            .lab
            .kubectl(&format!("delete --wait=false node {}", self.node(n)));
    }

    fn set_ready(&self, n: usize, status: &str) {
        let patch = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        self.cluster.lab.kubectl(&format!(
            "patch node {} --subresource status -p '{patch}'",
            self.node(n)
        ));
    }

    fn run(&self, verb: &str) -> Output {
        self.cluster
            .mcfgd(&format!("cluster {verb} {}", self.name))
            .exits(0)
    }

    fn wait_for(&self, object: &Value, timeout: &str) -> Output {
        self.cluster.mcfgd(&format!(
            "cluster wait --timeout {timeout} -f - <<'END'\n{object}\nEND"
        ))
    }
}

#[test]
#[ignore = "needs the lab"]
fn nothing_gets_round_the_canary_and_no_pool_needs_a_shell() {
    let cluster = Cluster::new(Lab::with_api());
    let controller = cluster.start_controller();
    let pool = spreading::one_node_goes_first_from_zero(&cluster);
    telling::a_wait_names_what_it_does_not_reach(&pool);
    telling::a_preview_names_the_data_that_a_drain_deletes(&pool);
    telling::a_renamed_object_still_has_no_effect(&pool);
    spreading::a_rollback_outlasts_an_unrelated_edit(&pool);
    spreading::a_node_that_is_down_gets_nothing_untried(&cluster);
    spreading::a_failure_outlasts_its_node(&cluster);
    stuck::a_canary_is_chosen_with_care_and_replaced_twice(&cluster);
    stuck::a_revert_reaches_every_broken_node(&cluster);
    telling::control_plane_nodes_go_one_at_a_time_and_say_what_they_wait_for(&cluster);
    let log = controller.printed();
    assert!(!log.contains("out of date"), "{log}");
    // They would inherit the objects of `worker`.
    cluster
        .lab
        .kubectl("delete mcp zero down scaled choice revert");
    spreading::lost_objects_strip_no_node(&cluster);
    stuck::a_long_rendering_does_not_cost_the_lease(&cluster, &controller);
}
