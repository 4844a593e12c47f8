//! The everyday jobs, each by its recipe. They share one cluster, with containerd 1 on node1 and 2 on node2.

use std::thread;

use serde_json::{Value, json};

use super::{control_plane, first_boot};
use crate::{
    harness::{Containerd, Kubeadm, Node, wait_for},
    objects::object,
};

#[test]
#[ignore = "needs the lab"]
fn the_everyday_jobs_work() {
    let cluster = Kubeadm::init(Containerd::V1);
    let worker = cluster.join_bare(2, Containerd::V2, first_boot::put_manifests_in_image);
    first_boot::has_joined_with_them(&cluster, &worker);
    let master = &cluster.control_plane;
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "crun"}, "handler": "crun"});
    master
        .feed("kubectl apply -f -", &class.to_string())
        .wait()
        .success();
    master.sh("sed -i 's/role: worker/role: master/' /examples/*.yaml");

    thread::scope(|scope| {
        scope.spawn(|| a_mirror_and_a_second_handler(&cluster, master, "node1"));
        a_mirror_and_a_second_handler(&cluster, &worker, "node2");
    });
    thread::scope(|scope| {
        scope.spawn(|| a_pod_with_a_fixed_uid_is_replaced(master));
        a_patch_with_no_restart_is_checked_at_the_next_start(&worker);
        the_firewall_keeps_other_tables(&worker);
    });
    control_plane::audit_logging(master);
}

#[track_caller]
pub fn apply(node: &Node, files: &str) {
    let output = node.mcfgd(&format!("apply -f {files}")).exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert_eq!(node.status()["verified"], true, "{files}");
}

fn a_mirror_and_a_second_handler(cluster: &Kubeadm, node: &Node, name: &str) {
    let unread =
        "echo '[host]' | mcfgd new a /etc/containerd/certs.d/a/hosts.toml=- | mcfgd plan -f -";
    assert!(node.try_sh(unread).stderr.contains("`config_path` is not"));
    // The lab's kubelets have the driver cgroupfs.
    let refusal = node
        .mcfgd("apply -f /examples/runtime-handler.yaml")
        .exits(1);
    assert!(
        refusal.stderr.contains("set `SystemdCgroup = false`"),
        "{}",
        refusal.stderr
    );

    node.write(
        "/usr/bin/crun",
        "#!/bin/sh\necho \"$@\" >>/srv/crun.log\nexec /usr/local/sbin/runc \"$@\"\n",
    );
    node.sh("chmod +x /usr/bin/crun
        sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /examples/runtime-handler.yaml
        sed -i s/mirror.example.org/registry.lab.invalid/ /examples/registry-mirror.yaml");
    apply(
        node,
        "/examples/registry-mirror.yaml -f /examples/runtime-handler.yaml",
    );

    // No name server knows this registry, so only the mirror can serve the image.
    let overrides = json!({"spec": {"nodeName": name, "runtimeClassName": "crun"}});
    cluster.kubectl(&format!(
        "run on-{name} --image registry.example.org/public/idle:1 --overrides '{overrides}'"
    ));
    cluster.kubectl(&format!(
        "wait --for=condition=Ready --timeout=120s pod/on-{name}"
    ));
    assert!(node.read("/srv/crun.log").contains(" create "));
}

fn a_patch_with_no_restart_is_checked_at_the_next_start(node: &Node) {
    node.write("/etc/app.toml", "works = true\n");
    node.write(
        "/run/systemd/system/app.service",
        "[Service]\nExecStart=/bin/sh -ec 'grep -q true $$0; exec sleep infinity' /etc/app.toml\n",
    );
    node.sh("systemctl start app");
    let patch = json!({"path": "/etc/app.toml", "patch": {"type": "MergePatch", "content": "works = false"}});
    let manifest = object("MachineConfig", "app", json!({"filePatches": [patch]}));
    node.feed("mcfgd apply -f -", &manifest.to_string())
        .wait()
        .success();
    assert_eq!(node.read("/etc/app.toml"), "works = false\n");
    node.sh("systemctl restart app");
    node.mcfgd("apply");
    wait_for("the patch to be taken back", || {
        node.read("/etc/app.toml") == "works = true\n"
    });
    node.mcfgd("delete app").exits(0);
}

fn the_firewall_keeps_other_tables(node: &Node) {
    let keeps_table = || node.sh("nft list table ip network");
    let is_open = || {
        node.try_sh("curl -sf -m 5 http://127.0.0.1:9100/hostname")
            .code
            == 0
    };
    node.sh("systemd-run -q busybox httpd -f -p 127.0.0.1:9100 -h /etc");
    wait_for("the server to answer", is_open);

    // Debian does not start the firewall, and neither does the recipe.
    node.sh("nft add table ip network");
    node.mcfgd("apply -f /examples/firewall-port.yaml").exits(0);
    node.mcfgd("delete 50-firewall-port").exits(0);
    keeps_table();

    node.sh(
        "sed -i '/hook input/a tcp dport 9100 reject' /etc/nftables.conf
        systemctl start nftables
        nft add table ip network",
    );
    assert!(!is_open());
    node.mcfgd("apply -f /examples/firewall-port.yaml").exits(0);
    assert!(is_open());
    // A reload does not run the recipe's ExecStartPost.
    let reason = node.status()["reason"].to_string();
    assert!(
        reason.contains("until nftables.service next starts"),
        "{reason}"
    );
    node.mcfgd("delete 50-firewall-port").exits(0);
    assert!(!is_open());
    keeps_table();
}

fn pod_patch(name: &str, pod: &str, operation: Value) -> String {
    let patch = json!({"type": "JSON", "content": [operation]});
    object(
        "MachineConfig",
        name,
        json!({"staticPodPatches": [{"target": {"name": pod}, "patch": patch}]}),
    )
}

pub fn flag_patch(name: &str, pod: &str, flag: &str) -> String {
    pod_patch(
        name,
        pod,
        json!({"op": "add", "path": "/spec/containers/0/command/-", "value": flag}),
    )
}

/// As RKE2 writes its manifests.
fn a_pod_with_a_fixed_uid_is_replaced(node: &Node) {
    let script = "trap exit TERM; /bin/busybox sleep 999999 & wait";
    let container = json!({"name": "a", "image": "registry.lab.invalid/public/idle:1", "command": ["/bin/busybox", "sh", "-c", script]});
    let metadata = json!({"name": "fixed", "uid": "0123456789abcdef0123456789abcdef"});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}});
    node.write("/etc/kubernetes/manifests/fixed.yaml", &pod.to_string());
    node.sh("kubectl wait --for=create --timeout=60s pod/fixed-node1; kubectl wait --for=condition=Ready --timeout=60s pod/fixed-node1");
    node.apply(&flag_patch("fixed", "fixed", "with-the-patch"))
        .exits(0);
    assert_eq!(node.status()["verified"], true);
    node.sh("pgrep -f '^/bin/busybox .* with-the-patch'");
}
