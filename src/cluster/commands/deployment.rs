//! The controller as a Deployment.

use mcfgd_analysis::settings;
use serde_json::{Value, json};

use super::install::CONTROLLER;
use crate::node::{CONTROL_PLANE, UNCONFIGURED};

const METRICS_PORT: u16 = 9478;

/// The ServiceAccount and the Deployment. Its pods pass the restricted Pod Security level.
pub fn documents(namespace: &str, image: &str, flags: &[&str]) -> [Value; 2] {
    let labels = json!({"app.kubernetes.io/name": CONTROLLER});
    let metadata = json!({"name": CONTROLLER, "namespace": namespace, "labels": labels});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {
            // A rollout drains the leader's own node too.
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(image, flags, &labels)},
        },
    });
    [account, deployment]
}

fn pod(image: &str, flags: &[&str], labels: &Value) -> Value {
    let on_control_plane =
        json!({"matchExpressions": [{"key": CONTROL_PLANE, "operator": "Exists"}]});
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
        "tolerations": [
            // Only the controller removes this taint, and in a new cluster every node may have it.
            {"key": UNCONFIGURED, "operator": "Exists"},
            {"key": CONTROL_PLANE, "operator": "Exists", "effect": "NoSchedule"},
        ],
        // A bad change may cut its canary off, and a controller must be left to render the revert.
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 100, "preference": on_control_plane},
        ]}},
        // Unlike an anti-affinity, this lets both pods run where only one node will take them.
        "topologySpreadConstraints": [{
            "topologyKey": "kubernetes.io/hostname",
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": labels},
            "matchLabelKeys": ["pod-template-hash"],
        }],
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container(image, flags)],
        "volumes": [
            {"name": "credentials", "projected": {"sources": credentials}},
            {"name": "settings", "configMap": {"name": CONTROLLER, "optional": true}},
        ],
    })
}

fn container(image: &str, flags: &[&str]) -> Value {
    let address = format!("[::]:{METRICS_PORT}");
    let args = [&["controller", "--metrics-address", &address][..], flags].concat();
    let probe = |path, period, failures| {
        json!({
            "httpGet": {"path": path, "port": "metrics"},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    json!({
        "name": "controller",
        "image": image,
        "args": args,
        "readinessProbe": probe("/readyz", 5, 3),
        // A large rendering keeps the one thread from answering for a while.
        "livenessProbe": probe("/healthz", 30, 10),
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
