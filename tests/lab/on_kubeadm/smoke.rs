//! The harness itself.

use crate::harness::{Containerd, Kubeadm, wait_for};

#[test]
#[ignore = "needs the lab"]
fn a_cluster_pulls_schedules_and_serves_pods() {
    let cluster = Kubeadm::init(Containerd::V1);
    let worker = cluster.join(2, Containerd::V2);
    let runtimes = cluster
        .kubectl("get nodes -o jsonpath='{.items[*].status.nodeInfo.containerRuntimeVersion}'");
    assert!(
        runtimes.starts_with("containerd://1.") && runtimes.contains(" containerd://2."),
        "{runtimes}"
    );

    cluster.web(2, "shop", 2);
    let service = cluster.kubectl("get service shop -o jsonpath='{.spec.clusterIP}'");
    wait_for("the Service to answer on the other node", || {
        let fetch = format!("curl -sf -m 2 http://{service}");
        cluster.control_plane.try_sh(&fetch).stdout == "ok\n"
    });

    let private = "ctr images pull --snapshotter native private.lab.invalid/private/idle:1";
    cluster.control_plane.try_sh(private).exits(1);
    let with_password = private.replace("pull", "pull --user lab:secret");
    cluster.control_plane.sh(&with_password);

    let public = "curl -sf https://registry.lab.invalid/v2/public/idle/tags/list";
    cluster.without_registry(|| worker.try_sh(public).exits(7));
    worker.sh(public);
}
