//! What a cluster needs before the controller starts: the CRDs, and the least access that does the job.

use serde_json::{Value, json};

use super::{controller::lease, crd, object::plural};
use crate::{base::Diagnostic, manifest::ObjectKind, model::GROUP, yaml};

/// The name of the controller's user and of its roles.
const CONTROLLER: &str = "mcfgd-controller";
const RBAC: &str = "rbac.authorization.k8s.io";

pub fn documents() -> Vec<Value> {
    ObjectKind::ALL
        .map(crd::definition)
        .into_iter()
        .chain(access().into_iter().flatten())
        .collect()
}

/// YAML for `kubectl apply`.
pub fn manifests() -> Result<String, Diagnostic> {
    let texts = documents()
        .iter()
        .map(yaml::to_string)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(format!(
        "# Made by `mcfgd cluster manifests`.\n{}",
        texts.join("---\n")
    ))
}

fn access() -> [[Value; 2]; 4] {
    let rule = |group: &str, resources: &[String], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let controller = json!({"apiGroup": RBAC, "kind": "User", "name": CONTROLLER});
    let nodes = json!({"apiGroup": RBAC, "kind": "Group", "name": "system:nodes"});
    let (all, configs) = (
        ObjectKind::ALL.map(plural),
        [plural(ObjectKind::MachineConfig)],
    );
    let statuses = all.clone().map(|plural| format!("{plural}/status"));
    let leases = |verbs| rule("coordination.k8s.io", &["leases".into()], verbs);
    let mut own_lease = leases(&["get", "patch"]);
    own_lease["resourceNames"] = json!([lease::NAME]);
    let cluster_wide = [
        rule(GROUP, &all, &["list", "watch", "create"]),
        rule(GROUP, &statuses, &["update"]),
        rule(GROUP, &configs, &["delete"]),
        rule("", &["nodes".into()], &["list", "watch", "patch"]),
    ];
    [
        grant(CONTROLLER, None, &controller, &cluster_wide),
        grant(
            CONTROLLER,
            Some(lease::NAMESPACE),
            &controller,
            &[leases(&["create"]), own_lease],
        ),
        grant(
            CONTROLLER,
            Some("default"),
            &controller,
            &[rule("", &["events".into()], &["create"])],
        ),
        // All else that a node does, the Node authorizer allows its kubelet already.
        grant(
            "mcfgd-node",
            None,
            &nodes,
            &[rule(GROUP, &configs, &["get"])],
        ),
    ]
}

/// A role and its binding.
fn grant(name: &str, namespace: Option<&str>, subject: &Value, rules: &[Value]) -> [Value; 2] {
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
            "subjects": [subject],
        }),
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_packaged_copy_is_current() {
        let current = super::manifests().unwrap() == include_str!("../../packaging/cluster.yaml");
        assert!(
            current,
            "run: cargo run -- cluster manifests > packaging/cluster.yaml"
        );
    }
}
