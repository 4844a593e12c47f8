//! What a cluster needs before the controller starts: the CRDs, and the least access that does the job.

use mcfgd_core::{base::Diagnostic, manifest::ObjectKind, model::GROUP, yaml};
use serde::Serialize;
use serde_json::{Value, json};

use super::deployment;
use crate::{
    controller::lease,
    crd,
    namespace::{NAMESPACE, OLD_BINDING, RBAC},
    object::plural,
};

/// The name of the controller's user, roles, ServiceAccount and Deployment.
pub const CONTROLLER: &str = "mcfgd-controller";

/// With an `image`, they include a Deployment that runs the controller from it.
pub fn documents(image: Option<&str>) -> Vec<Value> {
    // With no `image` too, or applying these would take its rights from a controller that runs as a pod.
    let subjects = [
        json!({"apiGroup": RBAC, "kind": "User", "name": CONTROLLER}),
        json!({"kind": "ServiceAccount", "namespace": lease::NAMESPACE, "name": CONTROLLER}),
    ];
    let mut documents = Vec::from(ObjectKind::ALL.map(crd::definition));
    documents
        .push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}));
    documents.extend(controller_access(&subjects));
    if let Some(image) = image {
        documents.extend(deployment::documents(lease::NAMESPACE, image, &[]));
    }
    documents
}

/// YAML for `kubectl apply`.
pub fn manifests(image: Option<&str>) -> Result<String, Diagnostic> {
    to_yaml("cluster manifests", &documents(image))
}

pub(super) fn to_yaml(command: &str, documents: &[Value]) -> Result<String, Diagnostic> {
    let texts = documents
        .iter()
        .map(yaml::to_string)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(format!(
        "# Made by `mcfgd {command}`.\n{}",
        texts.join("---\n")
    ))
}

fn rule(group: &str, resources: &[impl Serialize], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn controller_access(subjects: &[Value]) -> Vec<Value> {
    let kinds = ObjectKind::ALL.map(plural);
    let statuses = kinds.clone().map(|plural| format!("{plural}/status"));
    let mut own_crds = rule(
        "apiextensions.k8s.io",
        &["customresourcedefinitions"],
        &["get"],
    );
    own_crds["resourceNames"] = json!(ObjectKind::ALL.map(crd::name));
    // Only to tell whether the binding from before 0.2.0 is still there.
    let mut old_binding = rule(RBAC, &["clusterrolebindings"], &["list", "watch"]);
    old_binding["resourceNames"] = json!([OLD_BINDING]);
    let cluster_wide = [
        own_crds,
        rule(GROUP, &kinds, &["list", "watch", "create"]),
        rule(GROUP, &statuses, &["update"]),
        rule(GROUP, &[plural(ObjectKind::MachineConfig)], &["delete"]),
        rule(GROUP, &[plural(ObjectKind::MachineConfigPool)], &["patch"]),
        rule("", &["nodes"], &["list", "watch", "patch"]),
        old_binding,
    ];
    let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
    let mut own_lease = leases(&["get", "patch"]);
    own_lease["resourceNames"] = json!([lease::NAME]);
    let leases = [leases(&["create"]), own_lease];
    let events = [rule("", &["events"], &["create"])];
    // It grants only `get` on these Secrets, which it has itself, so it needs neither `escalate` nor `bind`.
    let delivery = [
        rule(
            "",
            &["secrets"],
            &["get", "list", "watch", "create", "delete"],
        ),
        rule(
            RBAC,
            &["roles", "rolebindings"],
            &["list", "watch", "create", "patch", "delete"],
        ),
    ];
    [
        grant(CONTROLLER, None, subjects, &cluster_wide),
        grant(CONTROLLER, Some(lease::NAMESPACE), subjects, &leases),
        grant(CONTROLLER, Some("default"), subjects, &events),
        grant(CONTROLLER, Some(NAMESPACE), subjects, &delivery),
    ]
    .concat()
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
        assert!(current, "run packaging/generate");
    }
}
