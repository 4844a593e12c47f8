//! An object's name, labels and role.

use std::collections::BTreeMap;

use crate::{
    base::{Diagnostic, Diagnostics, Place, text},
    model::GROUP,
    yaml::Field,
};

const ROLE_GROUPS: [&str; 2] = [GROUP, "machineconfiguration.openshift.io"];
/// Accepted and ignored. All but `annotations` are set by the API server.
const UNREAD: &[&str] = &[
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub struct Metadata {
    pub name: String,
    /// Where the name stands.
    pub place: Place,
    pub labels: BTreeMap<String, String>,
    pub role: Option<String>,
}

/// Whether the `metadata` of a Kubernetes object has this field.
pub fn is_metadata_field(name: &str) -> bool {
    matches!(name, "name" | "labels") || UNREAD.contains(&name)
}

/// Kubernetes' rule for names, under which a name is safe in a file name. The error states the rule.
pub fn valid_name(name: &str) -> Result<(), &'static str> {
    let part =
        |part: &str| is_word(part, &['-']) && !part.contains(|c: char| c.is_ascii_uppercase());
    let rule = "use at most 253 lowercase letters, digits, `-` and `.`, with a letter or digit at each end";
    if name.len() <= 253 && name.split('.').all(part) {
        Ok(())
    } else {
        Err(rule)
    }
}

/// Kubernetes' rule for a label's value, which here must not be empty. The error states the rule.
pub fn valid_role(role: &str) -> Result<(), &'static str> {
    let rule = "use 1 to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
    if role.len() <= 63 && is_word(role, &['-', '_', '.']) {
        Ok(())
    } else {
        Err(rule)
    }
}

fn is_word(word: &str, inner: &[char]) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    word.starts_with(plain)
        && word.ends_with(plain)
        && word.chars().all(|c| plain(c) || inner.contains(&c))
}

pub fn read(field: &Field, found: &mut Diagnostics) -> Option<Metadata> {
    let mut fields = field.map(found)?;
    let name = fields.require("name", found);
    // Not `filled`, which would drop a map with a blank role, and so select every node.
    let labels = fields
        .take("labels")
        .filter(|field| field.node.as_map().is_some() || !field.node.is_blank())
        .map(|field| read_labels(&field, found))
        .unwrap_or_default();
    if labels.role.is_none() {
        found.extend(role_in_annotations(field));
    }
    fields.tolerate(UNREAD);
    fields.finish_allowing_blanks(found);
    let field = name?;
    let name = field.string(found)?;
    found.record(valid_name(name).map_err(|rule| breaks_rule(&field, name, rule)))?;
    Some(Metadata {
        name: name.to_owned(),
        place: field.node.place.clone(),
        labels: labels.all,
        role: labels.role,
    })
}

/// In a folder, such an object would go to the nodes of every role.
fn role_in_annotations(metadata: &Field) -> Option<Diagnostic> {
    let annotations = metadata.node.get("annotations")?.as_map()?;
    let role_keys = role_keys();
    let mut keys = annotations.iter().map(|(key, _)| key);
    let key = keys.find(|key| role_keys.contains(&key.name))?;
    let fault = Diagnostic::error("the role is under `annotations`, where it selects no nodes");
    Some(fault.at(&key.place).help("move it to `labels`").slip())
}

fn role_keys() -> [String; 2] {
    ROLE_GROUPS.map(|group| format!("{group}/role"))
}

#[derive(Default)]
struct Labels {
    all: BTreeMap<String, String>,
    role: Option<String>,
}

fn read_labels(field: &Field, found: &mut Diagnostics) -> Labels {
    let mut labels = Labels::default();
    let role_keys = role_keys();
    for (key, field) in field.pairs(found) {
        let value = if field.node.is_blank() {
            Some("")
        } else {
            field.string(found)
        };
        let Some(value) = value else { continue };
        labels.all.insert(key.to_owned(), value.to_owned());
        if !role_keys.iter().any(|known| known == key) {
            if let Some(meant) = role_keys.iter().find(|known| is_misspelling(key, known)) {
                let warning = field.warning("is not the role label");
                found.push(warning.help(format!("did you mean `{meant}`?")));
            }
        } else if let Err(rule) = valid_role(value) {
            found.push(breaks_rule(&field, value, rule));
        } else if let Some(other) = labels.role.replace(value.to_owned())
            && other != value
        {
            let fault = field.error(format!(
                "says {value}, but the other role label says {other}"
            ));
            found.push(fault.help("keep one"));
        }
    }
    labels
}

fn breaks_rule(field: &Field, value: &str, rule: &str) -> Diagnostic {
    field
        .error(format!("cannot be `{}`", text::brief(value)))
        .help(rule)
}

fn is_misspelling(key: &str, known: &str) -> bool {
    key.len().abs_diff(known.len()) <= 2
        && strsim::damerau_levenshtein(&key.to_lowercase(), known) <= 2
}
