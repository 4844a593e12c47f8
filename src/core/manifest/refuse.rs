//! Refusals that several parts of a manifest share, such as of a field that only other tools act on.

use crate::{
    base::{Diagnostic, Diagnostics},
    yaml::Fields,
};

pub const USE_THE_IMAGE: &str =
    "mcfgd changes single files only: remove it, and make this change in the OS image";

/// Refuses each of `keys` that is not blank.
pub fn refuse(fields: &mut Fields, keys: &[&'static str], remedy: &str, found: &mut Diagnostics) {
    for key in keys {
        refuse_unless(fields, key, &serde_json::Value::Null, remedy, found);
    }
}

/// Refuses `key`, unless it is blank or has the `harmless` value, which asks for no change.
pub fn refuse_unless(
    fields: &mut Fields,
    key: &'static str,
    harmless: &serde_json::Value,
    remedy: &str,
    found: &mut Diagnostics,
) {
    if let Some((place, field)) = fields.unsupported(key)
        && !field.node.is_blank()
        && field.node.to_json() != *harmless
    {
        let mut refusal = field.error("is not supported").help(remedy);
        refusal.places = vec![place.clone()];
        found.push(refusal);
    }
}

pub fn declared_twice(name: &str) -> Diagnostic {
    Diagnostic::error(format!("{name} is declared twice in one object"))
}
