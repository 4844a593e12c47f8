//! The API server's rules for every object, which no schema states.

use mcfgd_core::{
    base::Diagnostics,
    manifest::{is_metadata_field, valid_name, valid_role},
    yaml::Field,
};

use super::refusal;
use crate::object::api_version;

/// `kubectl apply` keeps a copy of the object in an annotation, and this is the limit for all annotations.
const LARGEST_FOR_CLIENT_SIDE_APPLY: usize = 256 << 10;
/// etcd's default limit.
const LARGEST_OBJECT: usize = 1536 << 10;

pub fn check(document: &Field, found: &mut Diagnostics) {
    for (name, field) in document.pairs(found) {
        match name {
            "apiVersion" if field.node.as_str() != Some(&api_version()) => {
                let error = field.error(format!("must be {}", api_version()));
                found.push(error.help("`mcfgd convert FILE` prints OpenShift's objects in the form that the API server takes"));
            }
            "metadata" => check_metadata(&field, found),
            _ => {}
        }
    }
    let size = document.node.to_json().to_string().len();
    if size > LARGEST_OBJECT {
        let error = document.error(format!("has {size} bytes, more than the API server stores"));
        found.push(error.help("split the object, or ship large files in the OS image"));
    } else if size > LARGEST_FOR_CLIENT_SIDE_APPLY {
        let warning = document.warning(format!(
            "has {size} bytes, more than `kubectl apply` can record"
        ));
        found.push(warning.help("apply it with --server-side, or split it"));
    }
}

fn check_metadata(metadata: &Field, found: &mut Diagnostics) {
    for (name, field) in metadata.pairs(found) {
        if !is_metadata_field(name) {
            found.push(refusal(&field, "is not a field of the API"));
        }
        if !matches!(name, "labels" | "annotations")
            || matches!(field.node.value, mcfgd_core::yaml::Value::Null)
        {
            continue;
        }
        for (key, value) in field.pairs(found) {
            if let Err(rule) = valid_key(key) {
                found.push(
                    value
                        .error("has a name that the API server refuses")
                        .help(rule),
                );
            }
            if value.node.is_blank() {
                continue;
            }
            // A label's value has the form of a role.
            if let (Some(text), "labels") = (value.string(found), name)
                && let Err(rule) = valid_role(text)
            {
                found.push(value.error("is not a label's value").help(rule));
            }
        }
    }
}

/// `NAME` or `PREFIX/NAME`.
fn valid_key(key: &str) -> Result<(), &'static str> {
    match key.split_once('/') {
        Some((prefix, name)) => valid_name(prefix).and(valid_role(name)),
        None => valid_role(key),
    }
}
