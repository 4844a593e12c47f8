//! One item of `spec.staticPodPatches`.

use json_patch::PatchOperation;
use serde::Deserialize;

use super::valid_name;
use crate::{
    base::Diagnostics,
    model::{Origin, PatchType, StaticPodPatch},
    yaml::{self, Field},
};

const KUBEADM_PODS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

pub fn read(field: &Field, object: &str, found: &mut Diagnostics) -> Option<StaticPodPatch> {
    let mut fields = field.map(found)?;
    let target = fields
        .require("target", found)
        .and_then(|field| target(&field, found));
    let patch = fields
        .require("patch", found)
        .and_then(|field| patch(&field, found));
    fields.finish_allowing_blanks(found);
    let (patch_type, content) = patch?;
    let origin = Origin {
        object: object.to_owned(),
        place: Some(field.node.place.clone()),
    };
    Some(StaticPodPatch {
        target: target?,
        patch_type,
        content,
        origin,
    })
}

fn target(field: &Field, found: &mut Diagnostics) -> Option<String> {
    let mut fields = field.map(found)?;
    let field = fields.require("name", found);
    fields.finish_allowing_blanks(found);
    let field = field?;
    let name = field.string(found)?;
    found.push(match valid_name(name) {
        Err(rule) => field.error("is not a pod's name").help(rule),
        Ok(()) if KUBEADM_PODS.contains(&name) => field
            .error(format!("names {name}, which is kubeadm's to patch"))
            .help("use kubeadm's own `patches`"),
        Ok(()) => return Some(name.to_owned()),
    });
    None
}

fn patch(field: &Field, found: &mut Diagnostics) -> Option<(PatchType, serde_json::Value)> {
    let mut fields = field.map(found)?;
    let types = [
        ("MergePatch", PatchType::MergePatch),
        ("JSON", PatchType::Json),
    ];
    let patch_type = fields
        .require("type", found)
        .and_then(|field| field.one_of(&types, found));
    let field = fields.require("content", found);
    fields.finish_allowing_blanks(found);
    let field = field?;
    let (content, patch_type) = (content(&field, found)?, patch_type?);
    // The library's own messages would quote the patch, which may hold a secret.
    let faults = match (patch_type, content.as_array()) {
        (PatchType::MergePatch, _) if content.is_object() => Vec::new(),
        (PatchType::MergePatch, _) => {
            vec![field.error("must be a map").help("give the fields to change; a list of operations is `type: JSON`")]
        }
        (PatchType::Json, None) => {
            vec![field.error("must be a list").help("give a list of operations; a map is `type: MergePatch`")]
        }
        (PatchType::Json, Some(operations)) => (1..)
            .zip(operations)
            .filter(|(_, operation)| !operation.is_object() || PatchOperation::deserialize(*operation).is_err())
            .take(Diagnostics::MOST)
            .map(|(number, _)| {
                field.error(format!("has a malformed operation, number {number}")).help(
                    "each needs `op` and a `path` that starts with `/`; add, replace and test need `value`, and move \
                     and copy need `from`",
                )
            })
            .collect(),
    };
    let patch = faults.is_empty().then_some((patch_type, content));
    found.extend(faults);
    patch
}

/// The patch, written in place or as a string of YAML or JSON.
fn content(field: &Field, found: &mut Diagnostics) -> Option<serde_json::Value> {
    let Some(text) = field.node.as_str() else {
        return Some(field.node.to_json());
    };
    found.push(match yaml::parse_embedded("the patch", text).as_deref() {
        Ok([document]) => return Some(document.to_json()),
        Ok(documents) => field
            .error(format!("holds {} documents", documents.len()))
            .help("give exactly one"),
        Err(fault) => field.error(format!("does not parse: {fault}")),
    });
    None
}
