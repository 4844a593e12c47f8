//! The Role of each pool, which lets its nodes read the renderings that they are assigned and nothing else.

use std::collections::BTreeSet;

use mcfgd_api::ApiError;
use serde_json::{Value, json};

use super::{node_edit::NodeEdit, pool_status::PoolFacts, writer::Writer};
use crate::{
    delivery,
    namespace::{Kind, Namespace, RBAC, Resource},
    node::NodeInfo,
    view::Update,
};

const ROLE_PREFIX: &str = "mcfgd-pool-";
/// The Node authorizer knows a kubelet by this and its Node's name.
const USER_PREFIX: &str = "system:node:";

/// The pool that a Role or a RoleBinding is for.
pub fn pool_of(resource: &Resource) -> Option<&str> {
    resource.metadata.name.strip_prefix(ROLE_PREFIX)
}

/// What the pool's nodes are assigned, now or by `edits`. A node that has come from another pool may still name that
/// pool's rendering, which must not become readable here.
pub fn renderings<'a>(
    pool: &PoolFacts<'a>,
    edits: &'a [(&NodeInfo, NodeEdit)],
    namespace: &Namespace,
) -> BTreeSet<&'a str> {
    let present = pool.nodes.iter().map(|node| &node.desired);
    let coming = edits.iter().filter_map(|(_, edit)| edit.assign.as_ref());
    let mut names = BTreeSet::new();
    names.extend(present.chain(coming).filter_map(Option::as_deref));
    names.retain(|name| {
        let outline = pool.outlines.get(name);
        outline.is_some_and(|outline| outline.rendering.role == pool.name)
            && delivery::is_delivered(namespace, name)
    });
    names
}

/// Writes what differs, and adds the server's answers to `answers`.
pub async fn grant(
    pool: &PoolFacts<'_>,
    renderings: &BTreeSet<&str>,
    namespace: &Namespace,
    writer: &Writer,
    answers: &mut Vec<Update>,
) -> Result<(), ApiError> {
    let name = format!("{ROLE_PREFIX}{}", pool.name);
    let secrets = renderings
        .iter()
        .filter_map(|rendering| delivery::secret_names(namespace, rendering));
    let rules = rules(&Vec::from_iter(secrets.flatten()));
    let role = namespace.get(Kind::Role, &name);
    if role.is_none_or(|role| role.rules != rules) {
        let body = json!({"rules": rules});
        answers.push(writer.put_rbac(Kind::Role, &name, role, body).await?);
    }

    let nodes = || pool.nodes.iter().map(|node| node.name.as_str());
    let has_the_nodes = |binding: &Resource| {
        let users = binding.subjects.iter();
        users
            .map(|user| user.name.strip_prefix(USER_PREFIX).unwrap_or_default())
            .eq(nodes())
    };
    let binding = namespace.get(Kind::RoleBinding, &name);
    if !binding.is_some_and(has_the_nodes) {
        let user = |node| json!({"apiGroup": RBAC, "kind": "User", "name": format!("{USER_PREFIX}{node}")});
        let body = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": Value::from_iter(nodes().map(user)),
        });
        answers.push(
            writer
                .put_rbac(Kind::RoleBinding, &name, binding, body)
                .await?,
        );
    }
    Ok(())
}

/// A rule with no `resourceNames` would grant every Secret, so with no names there is no rule.
fn rules(secrets: &[String]) -> Value {
    if secrets.is_empty() {
        return Value::Null;
    }
    json!([{"apiGroups": [""], "resources": ["secrets"], "resourceNames": secrets, "verbs": ["get"]}])
}
