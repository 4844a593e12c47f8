//! Before 1.32 a snippet is no merge patch: the kubelet decodes it over its configuration, and adds no defaults after.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{
    fault::{Fault, Harm},
    fields::CONFIGURATION,
    schema::{Key, Type},
    values::{decode, fill, is_zero},
    version::Release,
};
use crate::base::Diagnostics;

const FIRST_WITH_PATCHES: Release = 32;

/// `resolvConf` has another name inside the kubelet.
fn is_ignored(key: &Key, value: &Value) -> bool {
    value.is_null() || key.top() == "resolvConf"
}

/// The part of a snippet's `settings` that `release` takes notice of.
pub fn heeded(settings: &Value, release: Release) -> Cow<'_, Value> {
    if release >= FIRST_WITH_PATCHES {
        return Cow::Borrowed(settings);
    }
    let mut heeded = json!({});
    for (key, value) in Key::default()
        .leaves(settings)
        .into_iter()
        .filter(|(key, value)| !is_ignored(key, value))
    {
        json_patch::merge(&mut heeded, &key.wrap(value.clone()));
    }
    Cow::Owned(heeded)
}

/// What in a snippet's `settings` does not mean to `release` what it means to later ones.
pub fn check(settings: &Value, release: Release) -> Vec<Fault> {
    if release >= FIRST_WITH_PATCHES {
        return Vec::new();
    }
    let fault = |(key, value): (Key, &Value)| {
        let kind = key.kind()?;
        let (harm, cause, remedy) = if is_ignored(&key, value) {
            let what = if value.is_null() { "a null for " } else { "" };
            (
                Harm::Ignored,
                format!("the kubelet would ignore {what}`{key}` in a snippet"),
                "that works from 1.32",
            )
        } else if is_zero(kind, value) && stands_for_default(&key, kind, value, release) {
            (
                Harm::Unusable,
                format!("an empty or zero `{key}` would not mean its default"),
                "write the value out",
            )
        } else {
            return None;
        };
        Some(Fault::new(harm, vec![key], cause, remedy))
    };
    Key::default()
        .leaves(settings)
        .into_iter()
        .filter_map(fault)
        .take(Diagnostics::MOST)
        .collect()
}

fn stands_for_default(key: &Key, kind: Type, zero: &Value, release: Release) -> bool {
    let mut values = decode(CONFIGURATION, &key.wrap(zero.clone()), Type::field, release);
    fill(CONFIGURATION, &mut values, release);
    key.get(&values).is_some_and(|value| !is_zero(kind, value))
}
