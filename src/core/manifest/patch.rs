//! The `patch` of an item of `spec.staticPodPatches` or `spec.filePatches`.

use json_patch::PatchOperation;
use serde::Deserialize;

use crate::{
    base::{Diagnostic, Diagnostics},
    model::PatchType,
    yaml::{self, Field, Shape},
};

const TYPES: [(&str, PatchType); 2] = [
    ("MergePatch", PatchType::MergePatch),
    ("JSON", PatchType::Json),
];

pub fn shape(content: &'static str) -> Shape {
    Shape::map("The change to make.")
        .required(
            "type",
            Shape::one_of("`MergePatch` (RFC 7386) or `JSON` (RFC 6902).", &TYPES),
        )
        .required("content", Shape::string(content))
}

/// The type, and the field `content`.
pub fn read<'a>(field: &Field<'a>, found: &mut Diagnostics) -> Option<(PatchType, Field<'a>)> {
    let mut fields = field.map(found)?;
    let patch_type = fields
        .require("type", found)
        .and_then(|field| field.one_of(&TYPES, found));
    let content = fields.require("content", found);
    fields.finish_allowing_blanks(found);
    patch_type.zip(content)
}

pub fn yaml_content(
    field: &Field,
    patch_type: PatchType,
    found: &mut Diagnostics,
) -> Option<serde_json::Value> {
    let content = content(field, found);
    let content = found.record(content)?;
    let faults = check_content(field, patch_type, &content);
    let content = faults.is_empty().then_some(content);
    found.extend(faults);
    content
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
fn content(field: &Field, found: &mut Diagnostics) -> Result<serde_json::Value, Diagnostic> {
    let Some(text) = field.node.as_str() else {
        return Ok(field.node.to_json());
    };
    match yaml::parse_embedded("the patch", text).as_deref() {
        Ok([document]) => {
            let mut slips = Diagnostics::default();
            document.report_overridden_keys(&mut slips);
            let at_field = |slip| field.error(format!("has a mistake: {slip}")).slip();
            found.extend(slips.into_iter().map(at_field));
            Ok(document.to_json())
        }
        Ok(documents) => Err(field
            .error(format!("holds {} documents", documents.len()))
            .help("give exactly one")),
        Err(fault) => Err(field.error(format!("does not parse: {fault}"))),
    }
}
