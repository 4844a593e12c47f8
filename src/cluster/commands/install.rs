//! What a cluster needs before the controller starts: the CRDs, and the least access that does the job.

use mcfgd_core::{base::Diagnostic, manifest::ObjectKind, model::GROUP, yaml};
use serde::Serialize;
use serde_json::{Value, json};

use super::deployment;
use crate::{controller::lease, crd, object::plural};

/// The name of the controller's user, roles, ServiceAccount and Deployment.
pub const CONTROLLER: &str = "mcfgd-controller";
const RBAC: &str = "rbac.authorization.k8s.io";

/// With an `image`, they include a Deployment that runs the controller from it.
pub fn documents(image: Option<&str>) -> Vec<Value> {
    let mut subjects = vec![json!({"apiGroup": RBAC, "kind": "User", "name": CONTROLLER})];
    if image.is_some() {
        subjects.push(
            json!({"kind": "ServiceAccount", "namespace": lease::NAMESPACE, "name": CONTROLLER}),
        );
    }
    let mut documents = Vec::from(ObjectKind::ALL.map(crd::definition));
    documents.extend(controller_access(&subjects));
    documents.extend(node_access());
    documents.extend(image.into_iter().flat_map(deployment::documents));
    documents
}

/// YAML for `kubectl apply`.
pub fn manifests(image: Option<&str>) -> Result<String, Diagnostic> {
    let texts = documents(image)
        .iter()
        .map(yaml::to_string)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(format!(
        "# Made by `mcfgd cluster manifests`.\n{}",
        texts.join("---\n")
    ))
}

fn rule(group: &str, resources: &[impl Serialize], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn controller_access(subjects: &[Value]) -> Vec<Value> {
    let kinds = ObjectKind::ALL.map(plural);
    let statuses = kinds.clone().map(|plural| format!("{plural}/status"));
    let cluster_wide = [
        rule(GROUP, &kinds, &["list", "watch", "create"]),
        rule(GROUP, &statuses, &["update"]),
        rule(GROUP, &[plural(ObjectKind::MachineConfig)], &["delete"]),
        rule(GROUP, &[plural(ObjectKind::MachineConfigPool)], &["patch"]),
        rule("", &["nodes"], &["list", "watch", "patch"]),
    ];
    let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
    let mut own_lease = leases(&["get", "patch"]);
    own_lease["resourceNames"] = json!([lease::NAME]);
    let leases = [leases(&["create"]), own_lease];
    let events = [rule("", &["events"], &["create"])];
    [
        grant(CONTROLLER, None, subjects, &cluster_wide),
        grant(CONTROLLER, Some(lease::NAMESPACE), subjects, &leases),
        grant(CONTROLLER, Some("default"), subjects, &events),
    ]
    .concat()
}

/// The Node authorizer already allows a kubelet everything else that the node does.
fn node_access() -> [Value; 2] {
    let nodes = json!({"apiGroup": RBAC, "kind": "Group", "name": "system:nodes"});
    let fetch = rule(GROUP, &[plural(ObjectKind::MachineConfig)], &["get"]);
    grant("mcfgd-node", None, &[nodes], &[fetch])
}

/// A role and its binding. With no namespace, they are for the whole cluster.
fn grant(name: &str, namespace: Option<&str>, subjects: &[Value], rules: &[Value]) -> [Value; 2] {
    let (kind, metadata) = match namespace {
        Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
        None => ("ClusterRole", json!({"name": name})),
    };
    let version = format!("{RBAC}/v1");
    [
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": subjects,
        }),
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_packaged_copy_is_current() {
        let current =
            super::manifests(None).unwrap() == include_str!("../../../packaging/cluster.yaml");
        assert!(
            current,
            "run: cargo run -- cluster manifests > packaging/cluster.yaml"
        );
    }
}
