//! Each recipe in examples/ does what it says. The virtual machine tests those that change the kernel.
//!
//! The hosts that the recipes name are all the node itself, where stand-ins note the requests that arrive.

use serde_json::json;

use crate::harness::{Lab, Node, source, wait_for};

const HOSTS: &str =
    "127.0.0.1 registry.example.org mirror.example.org proxy.example.org ntp.example.org";
const SSH: &str =
    "ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";

fn boot() -> Node {
    let node = Lab::new().create(1);
    node.offline(&format!(
        "echo '{HOSTS}' >>/etc/hosts; sed -i '/^pool /d' /etc/chrony/chrony.conf"
    ));
    node.start();
    node
}

#[track_caller]
fn apply(node: &Node, recipe: &str) {
    let output = node
        .mcfgd(&format!("apply -f /examples/{recipe}.yaml"))
        .exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert_eq!(node.status()["verified"], true, "{recipe}");
}

#[track_caller]
fn delete(node: &Node, name: &str) {
    node.mcfgd(&format!("delete {name}")).exits(0);
}

/// Has the kubelet pull an image with the tag `tag`, and waits until `words` are in `log`.
#[track_caller]
fn pull(node: &Node, tag: &str, log: &str, words: &str) {
    let container = json!({"name": "a", "image": format!("registry.example.org/app:{tag}")});
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": tag},
        "spec": {"hostNetwork": true, "containers": [container]},
    });
    node.write("/srv/pod.json", &pod.to_string());
    node.sh("mv /srv/pod.json /etc/kubernetes/manifests/");
    wait_for(&format!("{words:?} from `{log}`"), || {
        node.try_sh(log).stdout.contains(words)
    });
    node.sh("rm /etc/kubernetes/manifests/pod.json");
}

#[test]
#[ignore = "needs the lab"]
fn the_recipes_for_registries_work() {
    let node = boot();
    node.copy_in(source("tests/lab/contents/registry"), "/usr/bin/registry");
    node.sh(r#"cd /srv
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out ca -subj /CN=lab \
          -addext 'subjectAltName=DNS:*.example.org'
        sed 's/^/              /' ca | sed -i -e '/BEGIN CERT/,/END CERT/{/END CERT/r /dev/stdin' -e 'd}' /examples/private-ca.yaml
        systemd-run -q systemd-socket-activate -l 127.0.0.1:3128 --accept --inetd registry /srv/proxied
        mkfifo answers
        systemd-run -q bash -c 'openssl s_server -quiet -accept 127.0.0.1:443 -cert /srv/ca -key /srv/key <>/srv/answers |
          while :; do registry /srv/requests; done >/srv/answers'"#);
    let containerd = "journalctl -q -u containerd";
    let requests = "cat /srv/requests";

    pull(&node, "untrusted", containerd, "unknown authority");
    apply(&node, "private-ca");
    pull(&node, "trusted", requests, "HEAD /v2/app/manifests/trusted");

    assert!(!node.sh(requests).contains("Authorization"));
    let auths = json!({"auths": {"registry.example.org": {"auth": "dXNlcjpwYXNzd29yZA=="}}});
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "pull-secret"},
        "stringData": {".dockerconfigjson": auths.to_string()},
    });
    node.apply(&secret.to_string()).exits(0);
    apply(&node, "pull-secret");
    pull(
        &node,
        "private",
        requests,
        "Authorization: Basic dXNlcjpwYXNzd29yZA==",
    );

    apply(&node, "registry-mirror");
    let at_the_mirror = "mirrored?ns=registry.example.org HTTP/1.1\nHost: mirror.example.org";
    pull(&node, "mirrored", requests, at_the_mirror);

    apply(&node, "proxy");
    pull(
        &node,
        "proxied",
        "cat /srv/proxied",
        "CONNECT mirror.example.org:443",
    );
}

#[test]
#[ignore = "needs the lab"]
fn the_recipes_for_the_host_work() {
    let node = boot();
    // Debian's unit needs devices and the right to set the clock, which a lab node lacks.
    node.write(
        "/etc/systemd/system/chrony.service",
        "[Service]\nType=forking\nExecStart=/usr/sbin/chronyd -x -u root\n",
    );
    node.sh("systemctl daemon-reload; systemctl restart chrony; systemctl start ssh");
    journald(&node);
    chrony(&node);
    ssh_keys(&node);
    containerd_limit(&node);
}

fn containerd_limit(node: &Node) {
    let limit =
        "prlimit --nofile --noheadings -o HARD --pid $(systemctl show -P MainPID containerd)";
    let stock = node.sh(limit);
    assert_ne!(stock.trim(), "16384");
    apply(node, "containerd-drop-in");
    assert_eq!(node.sh(limit).trim(), "16384");
    delete(node, "50-containerd-limits");
    assert_eq!(node.sh(limit), stock);
}

fn journald(node: &Node) {
    apply(node, "journald");
    wait_for("journald to report its limit", || {
        node.sh("journalctl --flush; journalctl -q -u systemd-journald")
            .contains("max 1.0G")
    });
}

fn chrony(node: &Node) {
    apply(node, "chrony");
    assert!(node.sh("chronyc -N sources").contains("ntp.example.org"));
    apply(node, "service-off");
    node.try_sh("pgrep chronyd").exits(1);
    delete(node, "50-chrony-off");
    node.sh("pgrep chronyd");
}

fn ssh_keys(node: &Node) {
    node.sh(r#"useradd -m core
        cd /srv
        for key in own managed; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        install -d -o core -m 700 ~core/.ssh
        install -o core -m 600 own.pub ~core/.ssh/authorized_keys
        sed -i "s|ssh-ed25519 .*|$(cat managed.pub)|" /examples/ssh-keys.yaml"#);
    let logs_in = |key: &str| {
        node.try_sh(&format!("{SSH} -i /srv/{key} core@127.0.0.1 whoami"))
            .stdout
            == "core\n"
    };
    assert!(logs_in("own") && !logs_in("managed"));
    node.mcfgd("apply -f /examples/ssh-keys.yaml")
        .exits(1)
        .says("would stop working");
    node.sh(r#"echo "            - $(cat /srv/own.pub)" >>/examples/ssh-keys.yaml"#);
    apply(node, "ssh-keys");
    assert!(logs_in("managed") && logs_in("own"));
    delete(node, "50-ssh-keys");
    assert!(logs_in("own") && !logs_in("managed"));
}
