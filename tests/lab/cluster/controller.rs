//! What the controller checks before it works, and what it warns of.

use serde_json::{Value, json};

use super::{Cluster, GROUP};
use crate::harness::{BINARY, Lab, wait_for};

/// A CRD of the same name as mcfgd's, with another schema.
pub fn foreign_crd() -> String {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let crd: Value = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("machineconfigpools.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": "MachineConfigPool", "plural": "machineconfigpools"},
            "versions": [version],
        },
    });
    crd.to_string()
}

#[test]
#[ignore = "needs the lab"]
fn the_controller_leaves_foreign_crds_alone_and_warns_of_its_certificate() {
    let cluster = Cluster::new(Lab::with_api());
    let lab = &cluster.lab;
    lab.try_kubectl("apply -f -", &foreign_crd()).success();
    let kubeconfig = lab.expiring_kubeconfig("mcfgd-controller", 20);
    let controller = lab.hub(&format!(
        "cat >\"$KUBECONFIG.expiring\" <<'END'\n{kubeconfig}\nEND\n\
         exec '{BINARY}' controller --kubeconfig \"$KUBECONFIG.expiring\" --metrics-address '[::]:9478' 2>&1"
    ));
    let answer = |path: &str| {
        let curl =
            format!("curl -s --noproxy '*' -w '%{{http_code}}' http://127.0.0.1:9478/{path}");
        lab.hub(&curl).wait().stdout
    };
    wait_for("the refusal", || {
        controller.printed().contains("belongs to another operator")
    });
    assert_eq!(["healthz", "readyz"].map(answer), ["200", "503"]);
    assert_eq!(
        lab.kubectl("get machineconfigpools,machineconfigurations -o name"),
        ""
    );

    let events =
        "get events --field-selector reason=CertificateExpiring -o jsonpath={.items[*].message}";
    wait_for("the warning", || {
        lab.kubectl(events).contains("is valid only until")
    });
    let metrics = answer("metrics");
    let expiry = metrics.lines().find_map(|line| {
        line.strip_prefix("mcfgd_controller_certificate_expiry_timestamp_seconds ")
    });
    let left = expiry.unwrap().parse::<i64>().unwrap() - jiff::Timestamp::now().as_second();
    assert_eq!((left + 3600) / 86400, 20);

    Cluster::new(lab.clone());
    wait_for("the controller to be ready", || answer("readyz") == "200");
    cluster.target_after("");
    // These manifests were made with no --image.
    let account = "system:serviceaccount:kube-system:mcfgd-controller";
    lab.kubectl(&format!("auth can-i patch nodes --as {account}"));
}
