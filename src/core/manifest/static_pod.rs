//! A MachineConfig's `spec.staticPodPatches`.

use super::{metadata::valid_name, patch};
use crate::{
    base::Diagnostics,
    model::{Origin, StaticPodPatch},
    yaml::{Field, Shape},
};

/// The static pods whose manifests kubeadm writes.
pub const KUBEADM_PODS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

pub fn target_shape() -> Shape {
    let name = Shape::string("The pod's `metadata.name` in its manifest.");
    Shape::map("A static pod other than etcd.").required("name", name.min(1).max(253))
}

pub fn shape() -> Shape {
    Shape::list(
        "Changes to static pods whose manifests the platform generates.",
        Shape::map("").required("target", target_shape()).required(
            "patch",
            patch::shape("The patch, as a string of YAML or JSON."),
        ),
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
        .and_then(|field| patch::read(&field, found))
        .and_then(|(patch_type, content)| {
            Some((
                patch_type,
                patch::yaml_content(&content, patch_type, found)?,
            ))
        });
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

pub fn target(field: &Field, found: &mut Diagnostics) -> Option<String> {
    let mut fields = field.map(found)?;
    let field = fields.require("name", found);
    fields.finish_allowing_blanks(found);
    let field = field?;
    let name = field.string(found)?;
    if let Err(rule) = valid_name(name) {
        found.push(field.error("is not a pod's name").help(rule));
        return None;
    }
    if name == "etcd" {
        let fault = field.error("names etcd, whose data no rollback could mend");
        found.push(fault.help("use kubeadm's own `patches`"));
        return None;
    }
    Some(name.to_owned())
}
