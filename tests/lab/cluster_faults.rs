//! What a node does when its word from the cluster is stale, its bus is away, or its name is in doubt.

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, WORKER, config, file, object},
    harness::{Lab, Node, wait_for},
    objects::{actions, files, policy},
};

const SETTINGS: &str = "/etc/mcfgd/config.yaml";

fn is_cordoned(lab: &Lab) -> bool {
    lab.kubectl("get node node1 -o jsonpath={.spec.unschedulable}") == "true"
}

fn policies() -> Value {
    let files = json!([
        {"path": "/etc/reboots", "actions": actions(&["Reboot"])},
        {"path": "/etc/app", "actions": actions(&["Restart app.service"])},
    ]);
    object(
        "MachineConfiguration",
        "cluster",
        json!({"nodeDisruptionPolicy": {"files": files}}),
    )
}

fn a_withdrawn_change_never_starts(cluster: &Cluster, node: &Node, stable: &str) {
    let lab = &cluster.lab;
    let (boot, history) = (node.boot_id(), node.history());
    lab.pod(1, "bare", &[]);
    cluster.apply(&[config("reboots", "worker", &[file("/etc/reboots", "1")])]);
    node.wait_for_status("Working", "default/bare");

    node.sh("systemctl stop mcfgd");
    lab.kubectl("delete mc reboots");
    wait_for("the controller to call it off", || {
        cluster.annotation("node1", "desiredConfig") == stable
    });
    lab.kubectl("delete pod bare");
    node.mcfgd("apply")
        .exits(1)
        .says("the cluster no longer asks for");
    lab.without_api(|| {
        node.sh("systemctl start mcfgd");
        node.wait_for_status("Working", "while the API server is away");
    });
    node.wait_for_status("Done", "");
    assert!(!node.exists("/etc/reboots") && !is_cordoned(lab));
    assert_eq!((node.boot_id(), node.history()), (boot, history));
}

fn a_missing_bus_blames_no_object(cluster: &Cluster, node: &Node, stable: &str) {
    node.sh("systemctl stop dbus.socket dbus.service");
    cluster.apply(&[config("app", "worker", &[file("/etc/app/start", "a=1\n")])]);
    wait_for("the node to tell of the bus", || {
        cluster
            .annotation("node1", "reason")
            .to_string()
            .contains("dbus.service")
    });
    assert_eq!(cluster.annotation("node1", "failed"), "false");
    assert!(
        !cluster
            .lab
            .kubectl("get mcp worker -o yaml")
            .contains("Halted")
    );

    // The wait ends long before the daemon's resync, so it is the backoff that retries.
    node.sh("systemctl start dbus.socket");
    let next = cluster.target_after(stable);
    wait_for("the change", || {
        cluster.annotation("node1", "currentConfig") == next
    });
    assert_eq!(
        (node.app_starts(), &node.status()["rollbacks"]),
        (2, &0.into())
    );
}

#[test]
#[ignore = "needs the lab"]
fn neither_a_stale_assignment_nor_a_missing_bus_does_harm() {
    let cluster = Cluster::new(Lab::with_api());
    let node = cluster.lab.boot(1);
    node.add_app("");
    node.write(SETTINGS, "settleTime: 1s\nsource: cluster\n");
    node.write(
        "/etc/mcfgd/controller.kubeconfig",
        &cluster.lab.kubeconfig("mcfgd-controller"),
    );
    cluster.apply(&[policies()]);
    cluster.lab.kubectl(&format!("label node node1 {WORKER}="));
    node.install_daemon();
    node.sh("systemctl start mcfgd-controller");
    let stable = cluster.target_after("");
    wait_for("the first rendering", || {
        cluster.annotation("node1", "currentConfig") == stable
    });

    a_withdrawn_change_never_starts(&cluster, &node, &stable);
    a_missing_bus_blames_no_object(&cluster, &node, &stable);
}

fn drains(text: &str) -> String {
    files("a", &[("/etc/a", text)]) + &policy("a", "/etc/a", &["Drain"])
}

#[test]
#[ignore = "needs the lab"]
fn a_node_whose_name_is_only_a_guess_is_not_taken_for_an_empty_one() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    lab.pod(1, "bare", &[]);
    node.write(
        "/etc/admin.conf",
        &lab.hub("cat $KUBECONFIG").wait().success(),
    );
    node.sh("echo other >/proc/sys/kernel/hostname || hostname other");
    let waits_for_the_pod = || {
        let apply = node.feed("exec mcfgd apply -f -", &drains("1"));
        wait_for("the drain", || apply.printed().contains("default/bare"));
        drop(apply);
        node.mcfgd("delete a").exits(0);
        assert!(!is_cordoned(&lab) && !node.exists("/etc/a"));
    };

    // The kubelet's credentials have the name, also where mcfgd uses others.
    node.write(SETTINGS, "kubeconfig: /etc/admin.conf\n");
    waits_for_the_pod();

    node.sh("cp /etc/admin.conf /etc/kubernetes/kubelet.conf");
    let boot = node.boot_id();
    let reboots = files("a", &[("/etc/a", "1")]) + &policy("a", "/etc/a", &["Reboot"]);
    node.apply(&reboots)
        .exits(1)
        .says("no Node named other")
        .says("nodeName");
    assert!(node.history().is_empty() && node.boot_id() == boot);

    node.write(SETTINGS, "nodeName: node1\n");
    waits_for_the_pod();

    // An uncordon that fails is in the daemon's log.
    let apply = node.feed("exec mcfgd apply -f -", &drains("1"));
    wait_for("the cordon", || is_cordoned(&lab));
    drop(apply);
    lab.without_api(|| {
        node.mcfgd("delete a").exits(0).says("still cordoned");
        node.install_daemon();
        wait_for("the log", || {
            node.sh("journalctl -u mcfgd").contains("still cordoned")
        });
    });
    wait_for("the uncordon", || !is_cordoned(&lab));
}

/// Logs each request's head to /run/proxied, and then passes the bytes on.
const PROXY: &str = r#"#!/bin/bash
read -r _ server _
while read -r header && [[ $header != $'\r' ]]; do echo "$server $header" >>/run/proxied; done
printf 'HTTP/1.1 200 OK\r\n\r\n'
exec busybox nc "${server%:*}" "${server#*:}"
"#;

/// Counts its runs in /run/plugin, and prints the token in /etc/token. It hangs while /run/hang exists.
const PLUGIN: &str = r#"#!/bin/sh
echo >>/run/plugin
while [ -e /run/hang ]; do sleep 0.1; done
echo "{\"kind\": \"ExecCredential\", \"status\": {\"token\": \"$(cat /etc/token)\"}}"
"#;

#[test]
#[ignore = "needs the lab"]
fn the_api_server_is_reached_through_a_proxy_and_with_credentials_that_change() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.write("/usr/local/bin/proxy", PROXY);
    node.write("/usr/local/bin/plugin", PLUGIN);
    node.sh(
        "chmod +x /usr/local/bin/*; systemd-run busybox nc -ll -p 3128 -e /usr/local/bin/proxy",
    );
    let apply_with = |variables: &str, text| {
        node.feed(&format!("{variables} exec mcfgd apply -f -"), &drains(text))
    };

    let dead_proxy = "HTTPS_PROXY=http://me:hunter2@192.0.2.1:9";
    apply_with(
        &format!("{dead_proxy} no_proxy='<local>,192.0.2.0/24,'"),
        "1",
    )
    .wait()
    .exits(0);
    apply_with("https_proxy=me:hunter2@192.0.2.1:3128", "2")
        .wait()
        .exits(0);
    assert!(
        node.read("/run/proxied")
            .contains("192.0.2.254:6443 Proxy-Authorization: Basic bWU6aHVudGVyMg==")
    );
    let blocked = apply_with(dead_proxy, "3");
    wait_for("the failure", || {
        blocked.printed().contains("waiting: cannot")
    });
    assert!(!(blocked.printed() + &node.status().to_string()).contains("hunter2"));
    drop(blocked);
    node.mcfgd("apply").exits(0);

    // One daemon, and so one client, drains with each kind of credential.
    let use_user = |user: &str| {
        node.sh(&format!("sed 's|user: {{token.*}}}}|user: {user}}}|' /etc/kubernetes/kubelet.conf >/etc/other.conf"))
    };
    node.sh("grep -oP 'token: \\K\\w+' /etc/kubernetes/kubelet.conf >/etc/token");
    use_user(
        "{exec: {apiVersion: client.authentication.k8s.io/v1, command: /usr/local/bin/plugin}}",
    );
    node.write(SETTINGS, "settleTime: 2s\nunattendedDisruption: true\nkubeconfig: /etc/other.conf\nmetricsAddress: 127.0.0.1:9477\n");
    node.sh("mcfgd delete a; rm /run/plugin; touch /run/hang");
    node.install_daemon();
    let change = |text| {
        files("a", &[("/etc/a", text)])
            + &policy("a", "/etc/a", &["Drain", "Restart containerd.service"])
    };
    node.drop_manifest("a", &change("4"));
    wait_for("the plugin", || node.exists("/run/plugin"));
    node.sh("curl -sf 127.0.0.1:9477/metrics; rm /run/hang");
    node.wait_for_file("/etc/a", "4");
    node.wait_for_status("Done", "");
    assert_eq!(node.read("/run/plugin"), "\n");

    node.write("/etc/client.pem", &lab.certificate("/CN=nobody"));
    use_user("{client-certificate: /etc/client.pem, client-key: /etc/client.pem}");
    node.drop_manifest("a", &change("5"));
    node.wait_for_status("Working", "forbidden");
    node.write(
        "/etc/rotated.pem",
        &lab.certificate("/O=system:nodes/CN=system:node:node1"),
    );
    node.sh("ln -sf rotated.pem /etc/client.pem");
    node.wait_for_file("/etc/a", "5");
    node.wait_for_status("Done", "");
}
