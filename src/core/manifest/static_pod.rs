//! A MachineConfig's `spec.staticPodPatches`.

use json_patch::PatchOperation;
use serde::Deserialize;

use super::metadata::valid_name;
use crate::{
    base::{Diagnostic, Diagnostics},
    model::{Origin, PatchType, StaticPodPatch},
    yaml::{self, Field, Shape},
};

/// The static pods whose manifests kubeadm writes.
pub const KUBEADM_PODS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

const TYPES: [(&str, PatchType); 2] = [
    ("MergePatch", PatchType::MergePatch),
    ("JSON", PatchType::Json),
];

pub fn shape() -> Shape {
    let name = Shape::string("The pod's `metadata.name` in its manifest.");
    let target =
        Shape::map("The static pod to patch. etcd and the control-plane pods are refused.")
            .required("name", name.min(1).max(253));
    let patch = Shape::map("The change to the pod's manifest.")
        .required(
            "type",
            Shape::one_of("`MergePatch` (RFC 7386) or `JSON` (RFC 6902).", &TYPES),
        )
        .required(
            "content",
            Shape::string("The patch, as a string of YAML or JSON."),
        );
    Shape::list(
        "Changes to static pods whose manifests the platform generates.",
        Shape::map("")
            .required("target", target)
            .required("patch", patch),
    )
}

/// Reads one item.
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
    if let Err(rule) = valid_name(name) {
        found.push(field.error("is not a pod's name").help(rule));
        return None;
    }
    if KUBEADM_PODS.contains(&name) {
        let fault = field.error(format!("names {name}, which is kubeadm's to patch"));
        found.push(fault.help("use kubeadm's own `patches`"));
        return None;
    }
    Some(name.to_owned())
}

fn patch(field: &Field, found: &mut Diagnostics) -> Option<(PatchType, serde_json::Value)> {
    let mut fields = field.map(found)?;
    let patch_type = fields
        .require("type", found)
        .and_then(|field| field.one_of(&TYPES, found));
    let field = fields.require("content", found);
    fields.finish_allowing_blanks(found);
    let field = field?;
    let content = found.record(content(&field))?;
    let patch_type = patch_type?;
    let faults = check_content(&field, patch_type, &content);
    let patch = faults.is_empty().then_some((patch_type, content));
    found.extend(faults);
    patch
}

/// The messages of the json-patch crate are not used, because they quote the patch, which may hold a secret.
fn check_content(
    field: &Field,
    patch_type: PatchType,
    content: &serde_json::Value,
) -> Vec<Diagnostic> {
    if patch_type == PatchType::MergePatch {
        if content.is_object() {
            return Vec::new();
        }
        let remedy = "give the fields to change; a list of operations is `type: JSON`";
        return vec![field.error("must be a map").help(remedy)];
    }
    let Some(operations) = content.as_array() else {
        let remedy = "give a list of operations; a map is `type: MergePatch`";
        return vec![field.error("must be a list").help(remedy)];
    };
    let remedy = "each needs `op` and a `path` that starts with `/`; add, replace and test need \
                  `value`, and move and copy need `from`";
    (1..)
        .zip(operations)
        .filter(|(_, operation)| {
            !operation.is_object() || PatchOperation::deserialize(*operation).is_err()
        })
        .take(Diagnostics::MOST)
        .map(|(number, _)| {
            field
                .error(format!("has a malformed operation, number {number}"))
                .help(remedy)
        })
        .collect()
}

/// The patch, written in place or as a string of YAML or JSON.
fn content(field: &Field) -> Result<serde_json::Value, Diagnostic> {
    let Some(text) = field.node.as_str() else {
        return Ok(field.node.to_json());
    };
    match yaml::parse_embedded("the patch", text).as_deref() {
        Ok([document]) => Ok(document.to_json()),
        Ok(documents) => Err(field
            .error(format!("holds {} documents", documents.len()))
            .help("give exactly one")),
        Err(fault) => Err(field.error(format!("does not parse: {fault}"))),
    }
}
