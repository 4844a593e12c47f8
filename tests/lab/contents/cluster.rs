//! The content checks, inline text and SSH keys in cluster mode.

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, WORKER, config},
    harness::{Lab, Node, wait_for},
};

const SYSCTL: &str = "/etc/sysctl.d/50-a.conf";
const BROKEN: &str = "vm.swappiness 1\n";
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDFQ1MrPc0eo/r9FUTowsQgA12v79zKeQh+9tK5q9GBE";

fn inline(name: &str, path: &str, text: &str) -> Value {
    config(
        name,
        "worker",
        &[json!({"path": path, "contents": {"inline": text}})],
    )
}

fn join(lab: &Lab, number: u8) -> Node {
    let node = lab.boot(number);
    lab.kubectl(&format!("label node node{number} {WORKER}="));
    node.write(
        "/etc/mcfgd/config.yaml",
        "settleTime: 2s\nsource: cluster\n",
    );
    node.install_daemon();
    node
}

#[test]
#[ignore = "needs the lab"]
fn a_pool_keeps_a_faulty_file_that_it_has_until_that_file_changes() {
    let cluster = Cluster::new(Lab::with_api());
    let first = join(&cluster.lab, 1);
    let _controller = cluster.start_controller();
    cluster.wait_for_condition("mcp/worker", "Updated", "True", "1 of 1");

    cluster.apply(&[inline("broken", SYSCTL, BROKEN)]);
    cluster.wait_for_condition("mcp/worker", "RenderDegraded", "True", "50-a.conf:1:1");

    let mut lifted = inline("broken", SYSCTL, BROKEN);
    lifted["spec"]["uncheckedPaths"] = json!([SYSCTL]);
    lifted["spec"]["config"]["passwd"] =
        json!({"users": [{"user": "root", "sshAuthorizedKeys": [KEY]}]});
    cluster.apply(&[lifted]);
    first.wait_for_file(SYSCTL, BROKEN);
    first.wait_for_file("/root/.ssh/authorized_keys", &format!("{KEY}\n"));

    // The pool is now as a release with no such check would have left it.
    cluster.apply(&[
        inline("broken", SYSCTL, BROKEN),
        inline("motd", "/etc/motd", "hello\n"),
    ]);
    first.wait_for_file("/etc/motd", "hello\n");
    wait_for("the keys to go", || {
        !first.exists("/root/.ssh/authorized_keys")
    });
    cluster.wait_for_condition("mcp/worker", "Updated", "True", "1 of 1");
    join(&cluster.lab, 2).wait_for_file(SYSCTL, BROKEN);
    cluster.wait_for_condition("mcp/worker", "Updated", "True", "2 of 2");

    cluster.apply(&[inline("broken", SYSCTL, &format!("# changed\n{BROKEN}"))]);
    cluster.wait_for_condition("mcp/worker", "RenderDegraded", "True", "50-a.conf:2:1");
}
