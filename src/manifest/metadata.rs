//! An object's name, labels and role.

use std::collections::BTreeMap;

use crate::{
    base::{Diagnostics, Place, text},
    model::GROUP,
    yaml::Field,
};

const ROLE_GROUPS: [&str; 2] = [GROUP, "machineconfiguration.openshift.io"];
/// Annotations are kept but not read; the rest is the API server's.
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
    /// Of the name.
    pub place: Place,
    pub labels: BTreeMap<String, String>,
    pub role: Option<String>,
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
    let mut labels = BTreeMap::new();
    let mut role: Option<&str> = None;
    let role_keys = ROLE_GROUPS.map(|group| format!("{group}/role"));
    // Not `filled`: a blank role must not turn into "every node".
    let given = fields
        .take("labels")
        .filter(|field| field.node.as_map().is_some() || !field.node.is_blank());
    for (key, field) in given.map(|field| field.pairs(found)).unwrap_or_default() {
        let Some(value) = (if field.node.is_blank() {
            Some("")
        } else {
            field.string(found)
        }) else {
            continue;
        };
        labels.insert(key.to_owned(), value.to_owned());
        if !role_keys.iter().any(|known| known == key) {
            if let Some(meant) = role_keys.iter().find(|known| is_misspelling(key, known)) {
                found.push(
                    field
                        .warning("is not the role label")
                        .help(format!("did you mean `{meant}`?")),
                );
            }
        } else if let Err(rule) = valid_role(value) {
            found.push(
                field
                    .error(format!("cannot be `{}`", text::brief(value)))
                    .help(rule),
            );
        } else if let Some(other) = role.replace(value).filter(|other| *other != value) {
            found.push(
                field
                    .error(format!(
                        "says {value}, but the other role label says {other}"
                    ))
                    .help("keep one"),
            );
        }
    }
    fields.tolerate(UNREAD);
    fields.finish_allowing_blanks(found);
    let field = name?;
    let name = field.string(found)?;
    valid_name(name)
        .map_err(|rule| {
            found.push(
                field
                    .error(format!("cannot be `{}`", text::brief(name)))
                    .help(rule),
            )
        })
        .ok()?;
    Some(Metadata {
        name: name.to_owned(),
        place: field.node.place.clone(),
        labels,
        role: role.map(str::to_owned),
    })
}

fn is_misspelling(key: &str, known: &str) -> bool {
    key.len().abs_diff(known.len()) <= 2
        && strsim::damerau_levenshtein(&key.to_lowercase(), known) <= 2
}
