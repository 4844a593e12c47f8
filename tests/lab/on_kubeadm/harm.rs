//! Changes that leave every service up, and still take the node's use away.

use std::time::Instant;

use super::{containers, drop_in, wait_until_verified, with_restart};
use crate::{
    harness::{Containerd, Kubeadm, Node, wait_for},
    objects::{SNIPPETS, files, policy, snippet},
};

const CNI: &str = "/etc/cni/net.d/00-first.conflist";
const OWN_CNI: &str = "/etc/cni/net.d/10-lab.conflist";
const CONFIG: &str = "/etc/containerd/config.toml";
const HOSTS: &str = "/etc/containerd/certs.d/registry.lab.invalid/hosts.toml";
const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

fn network(plugin: &str, subnet: &str) -> String {
    let ipam = format!(r#"{{"type": "host-local", "subnet": "{subnet}"}}"#);
    format!(
        r#"{{"cniVersion": "1.0.0", "name": "first", "plugins": [{{"type": "{plugin}", "bridge": "first0", "ipam": {ipam}}}]}}"#
    )
}

#[track_caller]
fn is_rolled_back(node: &Node, change: &str, words: &str) {
    let began = Instant::now();
    node.apply(change).exits(3).says(words);
    println!("rolled back in {} s: {words}", began.elapsed().as_secs());
    let status = node.status();
    assert_eq!(status["verified"], true, "{status}");
}

fn no_pod_would_start(node: &Node) {
    is_rolled_back(
        node,
        &files("change", &[(CNI, &network("brigde", "10.9.0.0/24"))]),
        "brigde",
    );
    // containerd must also notice that the node's own file is back.
    is_rolled_back(
        node,
        &files("change", &[(OWN_CNI, &network("bridge", "10.9.0.0/33"))]),
        "10.9.0.0/33",
    );
    is_rolled_back(
        node,
        &drop_in("kubelet", "PrivateMounts=yes"),
        "does not see the volume",
    );
}

fn pods_could_not_be_reached(node: &Node) {
    let only_nodes = "IPAddressDeny=any\nIPAddressAllow=localhost 192.0.2.0/24";
    is_rolled_back(
        node,
        &drop_in("kubelet", only_nodes),
        "3 pods stopped being Ready",
    );
    is_rolled_back(
        node,
        &snippet("change", "address: 127.0.0.1"),
        "`kubectl logs` and `exec` fail",
    );
    is_rolled_back(
        node,
        &snippet(
            "change",
            "authentication: {x509: {clientCAFile: /var/lib/kubelet/pki/kubelet.crt}}",
        ),
        "no longer accepts the cluster's certificates",
    );
}

fn the_kubelet_would_stop_later(node: &Node) {
    let limit = drop_in("kubelet", "RuntimeMaxSec=1h\nRestart=on-abort");
    is_rolled_back(node, &limit, "would be stopped for good after 3600 s");
}

/// The daemon runs under its packaged unit, which must let it into a pod's network.
fn new_pods_would_be_cut_off(node: &Node) {
    const FILE: &str = "/etc/sysctl.d/60-arp.conf";
    let change = files("arp", &[(FILE, "net.ipv4.conf.cni0.arp_ignore = 8\n")])
        + &policy("arp", FILE, &["Restart systemd-sysctl.service"]);
    node.drop_manifest("arp", &change);
    node.wait_for_status("Degraded", "a new pod does not reach the Service");
    node.sh("rm /etc/mcfgd/manifests/arp.yaml");
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);
    assert_eq!(node.sh("sysctl -n net.ipv4.conf.cni0.arp_ignore"), "0\n");
}

fn a_certificate_may_yet_be_approved(cluster: &Kubeadm, node: &Node) {
    let apply = node.feed(
        "mcfgd apply -f -",
        &snippet("change", "serverTLSBootstrap: true"),
    );
    apply
        .wait()
        .exits(0)
        .says("Not verified")
        .says("kubectl get csr");
    // A change that passes does not end the doubt about the one before it.
    node.apply(&files("note", &[("/etc/note", "1")])).exits(0);
    assert_eq!(node.status()["verified"], false);
    cluster
        .hub("kubectl get csr -o name | xargs kubectl certificate approve")
        .wait()
        .success();
    wait_until_verified(node);
    node.mcfgd("delete change").exits(0);
}

fn no_pull_would_work(node: &Node) {
    let fails = "a pull from registry.lab.invalid fails";
    is_rolled_back(
        node,
        &drop_in("containerd", "Environment=HTTPS_PROXY=http://192.0.2.254:9"),
        fails,
    );
    is_rolled_back(
        node,
        &with_restart("/etc/resolv.conf", "nameserver 192.0.2.1\n", "containerd"),
        fails,
    );
    let stale = node.read("/etc/hosts") + "192.0.2.1 registry.lab.invalid\n";
    is_rolled_back(node, &files("change", &[("/etc/hosts", &stale)]), fails);

    let folder = "config_path = '/etc/containerd/certs.d'";
    node.sh(&format!("sed -i \"/images'.registry]/{{n; s#config_path.*#{folder}#}}\" {CONFIG}; systemctl restart containerd"));
    let empty = "[host.\"https://registry.lab.invalid/v2/empty\"]\noverride_path = true\n";
    let only_empty = format!(
        "server = \"https://registry.lab.invalid/v2/empty\"\noverride_path = true\n{empty}"
    );
    is_rolled_back(node, &files("change", &[(HOSTS, &only_empty)]), fails);
    let with_fallback = node.feed(
        "mcfgd apply -o json -f -",
        &files("hosts", &[(HOSTS, empty)]),
    );
    assert_eq!(with_fallback.wait().exits(0).json()["verified"], true);
}

fn an_outage_of_the_registry_blames_nothing(cluster: &Kubeadm, node: &Node) {
    let change = drop_in(
        "containerd",
        "ExecStartPre=/bin/sh -c 'while [ -e /run/wait ]; do sleep 0.1; done'",
    );
    node.sh("touch /run/wait");
    node.drop_manifest("outage", &change);
    wait_for("the restart", || {
        node.unit_property("containerd", "SubState") == "start-pre"
    });
    cluster.without_registry(|| {
        node.sh("rm /run/wait");
        let status = node.wait_for_status("Degraded", "tries again once the node is well");
        assert!(
            status["reason"]
                .to_string()
                .contains("the cause may lie elsewhere")
        );
    });
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);
    assert!(node.exists("/etc/systemd/system/containerd.service.d/50-change.conf"));
}

fn a_file_with_no_policy_is_judged_at_the_next_boot(node: &Node) {
    let stock = node.read(CONFIG);
    let missing = stock
        .replace("snapshotter = 'overlayfs'", "snapshotter = 'missing'")
        .replace("snapshotter = 'native'", "snapshotter = 'missing'");
    assert_ne!(missing, stock);
    node.drop_manifest("late", &files("late", &[(CONFIG, &missing)]));
    assert_eq!(
        node.wait_for_status("Done", "until containerd.service next starts")["verified"],
        false
    );
    node.crash();
    node.wait_for_status("Degraded", "at its next start");
    assert_eq!(node.read(CONFIG), stock);
    node.sh("rm /etc/mcfgd/manifests/late.yaml");
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);
}

/// The node's net.* sysctls are its own, and the daemon runs under its packaged unit.
fn sysctls_are_set_back_or_left_alone(node: &Node) {
    const FILE: &str = "/etc/sysctl.d/60-change.conf";
    let change = |line| {
        files("sysctl", &[(FILE, line)])
            + &policy("sysctl", FILE, &["Restart systemd-sysctl.service"])
    };
    let live = |key| node.sh(&format!("sysctl -n {key}")).trim().to_owned();
    node.apply(&change("net.ipv4.ip_forward = 0\n"))
        .exits(1)
        .says("forward no traffic");

    // Writing this one takes CAP_NET_ADMIN. The other stands for a value that a network plugin has set.
    node.write(
        "/etc/sysctl.d/10-stock.conf",
        "net.ipv4.conf.eth0.rp_filter = 2\n",
    );
    node.sh("sysctl -w net.ipv4.conf.eth0.rp_filter=0 net.ipv4.conf.lo.forwarding=1");
    node.drop_manifest("sysctl", &change("net.ipv4.conf.lo.forwarding = 0\n"));
    node.wait_for_file("/proc/sys/net/ipv4/conf/lo/forwarding", "0\n");
    node.wait_for_status("Done", "");
    assert_eq!(live("net.ipv4.conf.eth0.rp_filter"), "0");
    node.sh("rm /etc/mcfgd/manifests/sysctl.yaml");
    node.wait_for_file("/proc/sys/net/ipv4/conf/lo/forwarding", "1\n");
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);
}

#[test]
#[ignore = "needs the lab"]
fn the_api_server_comes_back_and_keeps_a_persons_cure() {
    let cluster = Kubeadm::init(Containerd::V1);
    let node = &cluster.control_plane;
    let stock = node.read(API_SERVER);
    let with_flag = |flag| {
        stock.replace(
            "    - kube-apiserver\n",
            &format!("    - kube-apiserver\n    - {flag}\n"),
        )
    };
    let typo = files("api", &[(API_SERVER, &with_flag("--audit-log-maxagee=3"))]);
    is_rolled_back(node, &typo, "the static pod kube-apiserver keeps crashing");
    cluster.kubectl("get --raw /readyz");

    // This flag works until its file goes. A person then takes it out by hand.
    const TOKENS: &str = "/etc/kubernetes/pki/tokens.csv";
    node.write(TOKENS, "");
    let fragile = files(
        "api",
        &[(
            API_SERVER,
            &with_flag(&format!("--token-auth-file={TOKENS}")),
        )],
    );
    assert_eq!(
        node.feed("mcfgd apply -o json -f -", &fragile)
            .wait()
            .exits(0)
            .json()["verified"],
        true
    );
    node.install_daemon();
    node.sh(&format!("rm {TOKENS}; pkill -KILL -x kube-apiserver"));
    node.write("/root/cured.yaml", &stock);
    node.sh(&format!("mv /root/cured.yaml {API_SERVER}"));
    node.wait_for_status("Degraded", "the node may need this edit");
    wait_for("the API server", || {
        cluster.try_kubectl("get --raw /readyz", "").code == 0
    });
    node.mcfgd("apply").exits(0);
    assert_eq!(node.read(API_SERVER), stock);
}

#[test]
#[ignore = "needs the lab"]
fn harm_is_rolled_back_or_reported_and_costs_no_pod() {
    let cluster = Kubeadm::init(Containerd::V1);
    let node = cluster.join(2, Containerd::V2);
    node.sh(&format!("mkdir {SNIPPETS}; echo KUBELET_EXTRA_ARGS=--config-dir={SNIPPETS} >/etc/default/kubelet; systemctl restart kubelet"));
    node.mcfgd("apply -f /examples/kubelet/policy.yaml")
        .exits(0);
    // No pod uses the pod network yet.
    is_rolled_back(
        &node,
        &with_restart(CNI, &network("brigde", "10.9.0.0/24"), "containerd"),
        "brigde",
    );

    cluster.web(2, "shop", 3);
    let running = containers(&cluster, "shop");
    no_pod_would_start(&node);
    pods_could_not_be_reached(&node);
    the_kubelet_would_stop_later(&node);
    no_pull_would_work(&node);
    a_certificate_may_yet_be_approved(&cluster, &node);
    node.install_daemon();
    an_outage_of_the_registry_blames_nothing(&cluster, &node);
    sysctls_are_set_back_or_left_alone(&node);
    new_pods_would_be_cut_off(&node);
    assert_eq!(containers(&cluster, "shop"), running);

    a_file_with_no_policy_is_judged_at_the_next_boot(&node);
}
