//! The canary's verdict is asked for again when its soak ends.

use serde_json::json;

use crate::{
    cluster::{Cluster, WORKER, config, file, object},
    harness::{Lab, wait_for},
};

#[test]
#[ignore = "needs the lab"]
fn a_canary_that_breaks_during_its_soak_holds_the_pool() {
    let cluster = Cluster::new(Lab::with_api());
    let nodes = [1, 2].map(|n| cluster.lab.boot(n));
    for node in &nodes {
        node.write(
            "/etc/mcfgd/config.yaml",
            "source: cluster\nsettleTime: 1s\nstartTimeout: 3s\n",
        );
        node.install_daemon();
    }
    let check = json!({"name": "sound", "exec": {"command": ["test", "!", "-e", "/run/broken"]}});
    cluster.apply(&[object(
        "MachineConfiguration",
        "checks",
        json!({"healthChecks": [check]}),
    )]);
    cluster.lab.kubectl(&format!("label nodes --all {WORKER}="));
    nodes[0].write(
        "/etc/mcfgd/controller.kubeconfig",
        &cluster.lab.kubeconfig("mcfgd-controller"),
    );
    nodes[0].sh("systemctl start mcfgd-controller");
    cluster.mcfgd("cluster wait").exits(0);

    // The soak is cut short only once the canary is broken.
    cluster.patch_pool(json!({"soakTime": "1h"}));
    cluster.apply(&[config("a", "worker", &[file("/etc/a", "1")])]);
    cluster.wait_for_condition("mcp/worker", "Updating", "True", "must stay well");
    nodes[0].write("/run/broken", "");
    cluster.patch_pool(json!({"soakTime": "1s"}));
    cluster.wait_for_condition(
        "mcp/worker",
        "Stalled",
        "True",
        "at the end of the soak, the health check sound did not pass again",
    );
    assert_eq!(
        nodes.each_ref().map(|node| node.exists("/etc/a")),
        [true, false]
    );

    nodes[0].sh("rm /run/broken");
    wait_for("the second node", || nodes[1].exists("/etc/a"));
    cluster.mcfgd("cluster wait").exits(0);
}
