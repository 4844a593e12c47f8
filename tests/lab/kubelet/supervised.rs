//! A node laid out as RKE2's, where a script in place of `rke2` restarts the real kubelet whenever it dies.

use serde_json::json;

use crate::{
    harness::Lab,
    objects::{FATAL, files, policy},
};

const FOLDER: &str = "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d";
const UNIT: &str = "rke2-agent.service";
const LAY_OUT: &str = r#"
data=/var/lib/rancher/rke2
mkdir -p $data/{bin,agent/pod-manifests,agent/etc/kubelet.conf.d}
systemctl disable kubelet
rm -r /usr/lib/systemd/system/kubelet.service*
ln -s /usr/bin/kubelet $data/bin/kubelet
mv /etc/kubernetes/kubelet.conf $data/agent/kubelet.kubeconfig
sed "s|/etc/kubernetes/manifests|$data/agent/pod-manifests|" /var/lib/kubelet/config.yaml \
    >$data/agent/etc/kubelet.conf.d/00-rke2-defaults.conf
rm /var/lib/kubelet/config.yaml
. /var/lib/kubelet/kubeadm-flags.env
install -m755 /dev/stdin /usr/local/bin/rke2 <<SCRIPT
#!/bin/sh
mkdir -p /run/k3s; ln -sfn /run/containerd /run/k3s/containerd
while :; do
    $data/bin/kubelet $KUBELET_KUBEADM_ARGS --kubeconfig=$data/agent/kubelet.kubeconfig \
        --config-dir=$data/agent/etc/kubelet.conf.d --read-only-port=0
    sleep 1
done
SCRIPT
for role in agent server; do
    printf '%s\n' '[Unit]' 'After=containerd.service lab-sysctls.service' '[Service]' 'Restart=always' \
        "ExecStart=/usr/local/bin/rke2 $role" '[Install]' 'WantedBy=multi-user.target' \
        >/usr/lib/systemd/system/rke2-$role.service
done
systemctl enable rke2-agent
"#;

#[test]
#[ignore = "needs the lab"]
fn a_supervised_kubelet_is_drained_gated_and_rolled_back() {
    let lab = Lab::with_api();
    let node = lab.create(1);
    node.offline(LAY_OUT);
    node.start();
    assert_eq!(
        node.status()["host"],
        json!({"kind": "RKE2", "kubeletUnit": UNIT})
    );
    lab.pod(1, "app", &[]);
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": true});
    lab.kubectl(&format!(
        "patch pod app -p '{}'",
        json!({"metadata": {"ownerReferences": [owner]}})
    ));
    node.sh("mcfgd kubelet set --drain maxPods=200 | mcfgd apply -f -");
    assert_eq!(lab.kubectl("get pods -o name"), "");
    assert_eq!(
        lab.kubectl("get node node1 -o jsonpath={.spec.unschedulable}"),
        ""
    );
    assert_eq!(node.configz()["maxPods"], 200);
    let status = node.status();
    assert_eq!(status["verified"], true, "{status}");

    let path = format!("{FOLDER}/70-fatal.conf");
    let text =
        format!("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{FATAL}\n");
    let fatal =
        files("fatal", &[(&path, &text)]) + &policy("fatal", &path, &[&format!("Restart {UNIT}")]);
    node.apply(&fatal).exits(3).says("the kubelet keeps dying");
    assert!(!node.exists(&path) && node.kubelet_is_healthy());
    assert_eq!(node.unit_property(UNIT, "NRestarts"), "0");
    assert_eq!(node.configz()["maxPods"], 200);
}
