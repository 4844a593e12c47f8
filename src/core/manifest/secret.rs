//! A Secret in a node's manifest folder, and the `secretKeyRef` that names a Secret.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::metadata::valid_name;
use crate::{
    base::{Content, Diagnostic, Diagnostics},
    model::{SecretData, SecretRef},
    yaml::{Element, Field, Fields, Shape},
};

const FIELDS: [&str; 7] = [
    "apiVersion",
    "kind",
    "metadata",
    "data",
    "stringData",
    "type",
    "immutable",
];
const KEY_RULE: &str = "use 1 to 253 letters, digits, `-`, `_` and `.`";

pub fn reference_shape() -> Shape {
    let name = Shape::string("A Secret in the namespace `mcfgd`.");
    let key = Shape::string("One of its keys.");
    Shape::map("Takes the contents from a Secret. The file's mode is then 0600 by default.")
        .required("name", name.min(1).max(253))
        .required("key", key.min(1).max(253))
}

pub fn read_reference(field: &Field, found: &mut Diagnostics) -> Option<SecretRef> {
    let mut fields = field.map(found)?;
    let mut word = |name, check: fn(&str) -> Result<(), &'static str>| {
        let field = fields.require(name, found)?;
        let text = field.string(found)?;
        found.record(check(text).map_err(|rule| field.error("is not valid").help(rule)))?;
        Some(text.to_owned())
    };
    let name = word("name", valid_name);
    let key = word("key", valid_key);
    fields.finish(found);
    Some(SecretRef {
        name: name?,
        key: key?,
        version: String::new(),
    })
}

fn valid_key(key: &str) -> Result<(), &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_valid = (1..=253).contains(&key.len()) && key.chars().all(is_allowed);
    is_valid.then_some(()).ok_or(KEY_RULE)
}

/// A slip in the indentation turns a value into a key, so no message names a key that is not in order.
pub fn read(document: &Element, fields: &mut Fields, found: &mut Diagnostics) -> SecretData {
    for (key, _) in document.as_map().unwrap_or_default() {
        if !FIELDS.contains(&key.name.as_str()) {
            let fault = Diagnostic::error("a Secret has no such field").at(&key.place);
            found.push(fault.help("put each value below `data` or `stringData`"));
        }
    }
    let mut data = SecretData::new();
    // As in Kubernetes, `stringData` wins.
    for (section, is_encoded) in [("data", true), ("stringData", false)] {
        let Some(section) = fields.take(section) else {
            continue;
        };
        for (key, field) in section.pairs(found) {
            let value = value(key, field.node, is_encoded).map_err(|(fault, remedy)| {
                let fault = Diagnostic::error(format!("{section} has {fault}"));
                fault.at(&field.node.place).help(remedy)
            });
            data.extend(found.record(value).map(|value| (key.to_owned(), value)));
        }
    }
    data
}

/// The error is the fault and its remedy.
fn value(
    key: &str,
    node: &Element,
    is_encoded: bool,
) -> Result<Content, (&'static str, &'static str)> {
    valid_key(key).map_err(|rule| ("a key that is not valid", rule))?;
    let text = node.as_str().ok_or((
        "a value that is not a string",
        "put it in quotes, or write `|` and the text indented below it",
    ))?;
    if !is_encoded {
        return Ok(text.into());
    }
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
    bytes.map(Content::from).map_err(|_| {
        (
            "a value that is not base64",
            "encode it, or put it below `stringData`",
        )
    })
}
