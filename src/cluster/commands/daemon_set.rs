//! The chart's DaemonSet, whose pods put the daemon on their hosts.

use serde_json::{Value, json};

const NAME: &str = "mcfgd-node";
const HOST: &str = "/host";

pub fn document(namespace: &str, image: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME});
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": NAME, "namespace": namespace, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            // A kubelet that restarts calls an unready pod Ready for a moment, and a reset often restarts it.
            "minReadySeconds": 10,
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}},
            "template": {"metadata": {"labels": labels}, "spec": pod(image)},
        },
    })
}

fn pod(image: &str) -> Value {
    json!({
        "automountServiceAccountToken": false,
        // A node may need its configuration before its pod network works.
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        // Enough to try a new binary and to put the previous one back.
        "terminationGracePeriodSeconds": 240,
        "containers": [{
            "name": "node",
            "image": image,
            "args": ["node-pod", "install", HOST],
            // Every health gate on the node waits until this has had time to fail.
            "readinessProbe": {
                "exec": {"command": ["/usr/bin/mcfgd", "node-pod", "probe"]},
                "periodSeconds": 5,
                "timeoutSeconds": 10,
                "failureThreshold": 2,
            },
            "resources": {"requests": {"cpu": "1m", "memory": "16Mi"}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"privileged": true, "runAsUser": 0, "runAsGroup": 0},
            // Without the propagation, this pod would keep other pods' volumes mounted.
            "volumeMounts": [{"name": "host", "mountPath": HOST, "mountPropagation": "HostToContainer"}],
        }],
        "volumes": [{"name": "host", "hostPath": {"path": "/", "type": "Directory"}}],
    })
}
