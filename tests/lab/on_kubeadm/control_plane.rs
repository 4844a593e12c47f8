//! Patches to the only API server of a cluster, which is away in the middle of each.

use super::jobs::{apply, flag_patch};
use crate::harness::{Containerd, Kubeadm, Node, wait_for};

const LOG: &str = "/var/log/kubernetes/audit/audit.log";
const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const RECIPE: &str = "/examples/audit-log.yaml";

#[test]
#[ignore = "needs the lab"]
fn the_api_server_follows_its_files_and_outlives_a_typo_and_an_upgrade() {
    let cluster = Kubeadm::init(Containerd::V1);
    let node = &cluster.control_plane;
    audit_logging(node);
    another_audit_policy_restarts_it(node);
    a_misspelt_flag_is_rolled_back(node);
    the_patch_survives_kubeadm_upgrade(node);
    a_new_version_that_fails_with_the_patch_stays_unpatched(node);
}

/// The level at which the API server logs the creation of a ConfigMap.
fn audit_level(node: &Node, name: &str) -> String {
    node.sh(&format!("kubectl create configmap {name}"));
    let query = format!("jq -j 'select(.objectRef.name == \"{name}\").level' {LOG}");
    wait_for("the audit event", || !node.sh(&query).is_empty());
    node.sh(&query)
}

pub fn audit_logging(node: &Node) {
    apply(node, RECIPE);
    assert_eq!(audit_level(node, "first"), "Metadata");
}

fn another_audit_policy_restarts_it(node: &Node) {
    node.sh(&format!(
        "sed -i 's/level: Metadata/level: Request/' {RECIPE}"
    ));
    apply(node, RECIPE);
    assert_eq!(audit_level(node, "second"), "Request");
}

fn a_misspelt_flag_is_rolled_back(node: &Node) {
    node.apply(&flag_patch("typo", "kube-apiserver", "--audit-log-maxag=1"))
        .exits(3)
        .says("the static pod kube-apiserver keeps crashing");
    assert_eq!(audit_level(node, "third"), "Request");
}

/// To the same version, kubeadm writes the manifest that mcfgd had patched before, and waits for another pod.
fn the_patch_survives_kubeadm_upgrade(node: &Node) {
    node.install_daemon();
    let rollbacks = node.wait_for_status("Done", "")["rollbacks"].take();
    let server = || {
        node.try_sh("pgrep -f '^kube-apiserver .*--audit-log-path'")
            .stdout
    };
    let before = server();
    node.sh(
        "kubeadm upgrade apply $(kubeadm version -o short) --yes --etcd-upgrade=false --patches /root/patches \\
         --ignore-preflight-errors SystemVerification,CreateJob,CoreDNSUnsupportedPlugins,CoreDNSMigration",
    );
    assert_eq!(node.wait_for_status("Done", "")["rollbacks"], rollbacks);
    super::wait_until_verified(node);
    assert_ne!(server(), before);
    assert_eq!(audit_level(node, "fourth"), "Request");
}

/// The patched server cannot open its log. It stands for a release that has dropped one of the patch's flags.
fn a_new_version_that_fails_with_the_patch_stays_unpatched(node: &Node) {
    node.sh(&format!("rm {LOG}; mkdir {LOG}"));
    node.sh("kubeadm init phase control-plane apiserver --config /root/kubeadm.yaml");
    node.wait_for_status("Degraded", "the node may need this edit");
    node.sh("kubectl get --raw /readyz");
    assert!(!node.read(MANIFEST).contains("--audit-log-path"));
}
