//! The checks in `spec.healthChecks`.

use serde_json::{Value, json};

use crate::{
    cluster::{self, Cluster},
    harness::{Lab, Node, wait_for},
    objects::{files, object, policy},
};

/// Serves /etc/site on the port in /etc/app/port.
const SERVER: &str = "exec busybox httpd -f -p \"$(cat /etc/app/port)\" -h /etc/site\n";

fn checks(list: &Value) -> String {
    object(
        "MachineConfiguration",
        "checks",
        json!({"healthChecks": list}),
    )
}

fn site(port: &str, page: &str) -> String {
    let content = [
        ("/etc/app/start", SERVER),
        ("/etc/app/port", port),
        (page, "hello"),
    ];
    files("site", &content) + &policy("site", "/etc/app", &["Restart app.service"])
}

fn is_verified(node: &Node) -> bool {
    node.status()["verified"] == true
}

fn the_api_refuses_what_the_folder_refuses(cluster: &Cluster, node: &Node) {
    for (check, words) in [
        (json!({"name": "a"}), "exactly one of"),
        (
            json!({"name": "a", "exec": {"command": ["true"]}, "tcpSocket": {"port": 1}}),
            "exactly one of",
        ),
        (
            json!({"name": "a", "exec": {"command": [""]}}),
            "must name a program",
        ),
        (json!({"name": "a", "tcpSocket": {"port": 0}}), "port"),
        (
            json!({"name": "a", "httpGet": {"port": 80, "host": "http://a"}}),
            "host",
        ),
        (json!({"name": "A b", "tcpSocket": {"port": 1}}), "name"),
        (
            json!({"name": "a", "podsReady": {"namespace": "a", "selector": {}}}),
            "a selector needs",
        ),
    ] {
        let object = cluster::object(
            "MachineConfiguration",
            "checks",
            json!({"healthChecks": [check]}),
        )
        .to_string();
        cluster
            .lab
            .try_kubectl("apply -f -", &object)
            .exits(1)
            .says(words);
        node.apply(&object).exits(1);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_declared_check_that_passed_must_pass_again() {
    let cluster = Cluster::new(Lab::with_api());
    let lab = &cluster.lab;
    let node = lab.boot(1);
    the_api_refuses_what_the_folder_refuses(&cluster, &node);
    node.write(
        "/etc/mcfgd/config.yaml",
        "settleTime: 1s\nstartTimeout: 15s\n",
    );
    node.add_app("");
    lab.pod(1, "network", &["--labels", "app=network"]);

    let all = json!([
        {"name": "command", "exec": {"command": ["sh", "-c", "! test -e /etc/slow || sleep 1000"]}, "timeoutSeconds": 2},
        {"name": "page", "httpGet": {"port": 8080, "path": "/ready"}},
        {"name": "secure", "httpGet": {"port": 10250, "path": "/healthz", "scheme": "HTTPS"}},
        {"name": "port", "tcpSocket": {"port": 8080}},
        {"name": "pods", "podsReady": {"namespace": "default", "selector": {"matchLabels": {"app": "network"}}}},
    ]);
    cluster.apply(&[cluster::object(
        "MachineConfiguration",
        "checks",
        json!({"healthChecks": all}),
    )]);
    node.apply(&checks(&all))
        .exits(0)
        .says("Not verified: the health check page fails")
        .says("the health check port fails");
    assert!(!is_verified(&node));
    node.apply(&site("8080", "/etc/site/ready")).exits(0);
    assert!(is_verified(&node));

    node.apply(&site("8081", "/etc/site/ready"))
        .exits(3)
        .says("the health check page did not pass again")
        .says("refused");
    // A file with no policy can break a check too.
    node.apply(&site("8080", "/etc/site/other"))
        .exits(3)
        .says("404 Not Found");
    node.apply(&files("slow", &[("/etc/slow", "")]))
        .exits(3)
        .says("it took more than 2 s");
    wait_for("the command's children to be killed", || {
        node.try_sh("pgrep -xf 'sleep 1000'").code == 1
    });

    // The change stands in for one that breaks the pod.
    node.write(
        "/etc/mcfgd/config.yaml",
        "settleTime: 5s\nstartTimeout: 15s\n",
    );
    let apply = node.feed("mcfgd apply -f -", &files("any", &[("/etc/app/any", "")]));
    wait_for("the write", || node.exists("/etc/app/any"));
    lab.kubectl("label pod network app-");
    apply
        .wait()
        .exits(4)
        .says("the health check pods did not pass again")
        .says("no pod on this node matches it");
    node.install_daemon();
    lab.kubectl("label pod network app=network");
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);
}
