//! How kubelets before 1.32 read a snippet. They do not apply it as a merge patch: they decode it over their
//! configuration, and add no defaults afterwards.

use std::borrow::Cow;

use mcfgd_core::base::Diagnostics;
use serde_json::{Value, json};

use super::decode::{decode, fill, is_zero};
use crate::kubelet::{
    discovery::version::Release,
    schema::{fields::CONFIGURATION, key::Key, types::Type},
    startup::problem::{Consequence, Problem},
};

const FIRST_WITH_PATCHES: Release = 32;

/// These releases decode into their internal type, where `resolvConf` has another name.
fn is_ignored(key: &Key, value: &Value) -> bool {
    value.is_null() || key.top() == "resolvConf"
}

/// The part of a snippet's `settings` that `release` takes notice of.
pub fn effective(settings: &Value, release: Release) -> Cow<'_, Value> {
    if release >= FIRST_WITH_PATCHES {
        return Cow::Borrowed(settings);
    }
    let mut effective = json!({});
    for (key, value) in Key::default()
        .leaves(settings)
        .into_iter()
        .filter(|(key, value)| !is_ignored(key, value))
    {
        json_patch::merge(&mut effective, &key.wrap(value.clone()));
    }
    Cow::Owned(effective)
}

/// Finds the `settings` that `release` would understand differently from later releases.
pub fn check(settings: &Value, release: Release) -> Vec<Problem> {
    if release >= FIRST_WITH_PATCHES {
        return Vec::new();
    }
    let problem = |(key, value): (Key, &Value)| {
        let kind = key.kind()?;
        let (consequence, cause, remedy) = if is_ignored(&key, value) {
            let what = if value.is_null() { "a null for " } else { "" };
            (
                Consequence::Ignored,
                format!("the kubelet would ignore {what}`{key}` in a snippet"),
                "that works from 1.32",
            )
        } else if is_zero(kind, value) && stands_for_default(&key, kind, value, release) {
            (
                Consequence::Unusable,
                format!("an empty or zero `{key}` would not mean its default"),
                "write the value out",
            )
        } else {
            return None;
        };
        Some(Problem::new(consequence, vec![key], cause, remedy))
    };
    Key::default()
        .leaves(settings)
        .into_iter()
        .filter_map(problem)
        .take(Diagnostics::MOST)
        .collect()
}

fn stands_for_default(key: &Key, kind: Type, zero: &Value, release: Release) -> bool {
    let mut values = decode(CONFIGURATION, &key.wrap(zero.clone()), Type::field, release);
    fill(CONFIGURATION, &mut values, release);
    key.get(&values).is_some_and(|value| !is_zero(kind, value))
}
