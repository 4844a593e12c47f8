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

pub fn documents() -> BTreeMap<Key, Value> {
    let mut documents = BTreeMap::new();
    let mut add = |kind, name, spec| {
        let document = document(kind, json!({"name": name}), spec);
        documents.insert(Key::new(kind, name), document);
    };
    add(
        ObjectKind::MachineConfigPool,
        MASTER,
        pool(MASTER, CONTROL_PLANE),
    );
    add(
        ObjectKind::MachineConfigPool,
        WORKER,
        pool(WORKER, WORKER_LABEL),
    );
    add(ObjectKind::MachineConfiguration, CLUSTER, json!({}));
    documents
}

fn pool(role: &str, node_label: &str) -> Value {
    json!({
        "machineConfigSelector": {"matchLabels": {format!("{GROUP}/role"): role}},
        "nodeSelector": {"matchExpressions": [{"key": node_label, "operator": "Exists"}]},
    })
}
