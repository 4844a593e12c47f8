//! The objects that the controller creates whenever they are missing.

use std::collections::BTreeMap;

use mcfgd_core::{
    manifest::{CLUSTER, ObjectKind},
    model::{GROUP, MASTER, WORKER},
};
use serde_json::{Value, json};

use super::{
    node::CONTROL_PLANE,
    object::{Key, document},
};

const WORKER_LABEL: &str = "node-role.kubernetes.io/worker";

/// Which nodes a new `worker` pool selects.
#[derive(Clone, Copy, Default)]
pub enum Workers {
    /// Where a person installs mcfgd, other nodes may lack it, and would hold a rollout up.
    #[default]
    Labelled,
    /// Every Linux node outside the control plane.
    All,
}

pub fn documents(workers: Workers) -> BTreeMap<Key, Value> {
    let has = |label| json!({"key": label, "operator": "Exists"});
    let workers = match workers {
        Workers::Labelled => json!([has(WORKER_LABEL)]),
        Workers::All => json!([
            {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]},
            {"key": CONTROL_PLANE, "operator": "DoesNotExist"},
        ]),
    };
    let mut documents = BTreeMap::new();
    let mut add = |kind, name, spec| {
        let document = document(kind, json!({"name": name}), spec);
        documents.insert(Key::new(kind, name), document);
    };
    add(
        ObjectKind::MachineConfigPool,
        MASTER,
        pool(MASTER, json!([has(CONTROL_PLANE)])),
    );
    add(ObjectKind::MachineConfigPool, WORKER, pool(WORKER, workers));
    add(ObjectKind::MachineConfiguration, CLUSTER, json!({}));
    documents
}

fn pool(role: &str, requirements: Value) -> Value {
    json!({
        "machineConfigSelector": {"matchLabels": {format!("{GROUP}/role"): role}},
        "nodeSelector": {"matchExpressions": requirements},
    })
}
