//! The controller as a Deployment, for a cluster with no control-plane host to run it on.

use mcfgd_analysis::settings;
use serde_json::{Value, json};

use super::install::CONTROLLER;
use crate::{controller::lease::NAMESPACE, node::UNCONFIGURED};

const METRICS_PORT: u16 = 9478;

/// The ServiceAccount and the Deployment. Its pods pass the restricted Pod Security level.
pub fn documents(image: &str) -> [Value; 2] {
    let labels = json!({"app.kubernetes.io/name": CONTROLLER});
    let metadata = json!({"name": CONTROLLER, "namespace": NAMESPACE, "labels": labels});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {
            // A rollout drains the leader's own node too.
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(image, &labels)},
        },
    });
    [account, deployment]
}

fn pod(image: &str, labels: &Value) -> Value {
    let credentials = json!([
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]);
    json!({
        "serviceAccountName": CONTROLLER,
        // The token is mounted below, so that it does not depend on a cluster's policy for automatic mounts.
        "automountServiceAccountToken": false,
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        // Only the controller removes this taint, and in a new cluster every node may have it.
        "tolerations": [{"key": UNCONFIGURED, "operator": "Exists"}],
        "topologySpreadConstraints": [{
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels},
        }],
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container(image)],
        "volumes": [
            {"name": "credentials", "projected": {"sources": credentials}},
            {"name": "settings", "configMap": {"name": CONTROLLER, "optional": true}},
        ],
    })
}

fn container(image: &str) -> Value {
    json!({
        "name": "controller",
        "image": image,
        "args": ["controller", "--metrics-address", format!("0.0.0.0:{METRICS_PORT}")],
        "ports": [{"name": "metrics", "containerPort": METRICS_PORT}],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "credentials", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
            {"name": "settings", "mountPath": settings::FOLDER, "readOnly": true},
        ],
    })
}
