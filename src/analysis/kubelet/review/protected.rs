//! Refuses a change to the effective value of a platform-managed key, by whatever route it comes.

use mcfgd_core::base::{Diagnostic, HostPath};
use serde_json::Value;

use super::{command_warnings::blame_command, view::Comparison};
use crate::kubelet::{
    config::{
        merge::{Base, Source},
        merged_view::Merged,
    },
    schema::key::Key,
    startup::run::Checker,
};

pub fn check(checker: Checker, merged: &Comparison<Merged>) -> Vec<Diagnostic> {
    let Checker { owners, rules } = checker;
    let Comparison {
        stock,
        before,
        after,
    } = merged;
    let mut found = Vec::new();
    for key in rules.protected() {
        let new = value(after, &key);
        let source = after.layers.source(&key);
        let is_managed = owners.of_source(source).is_some();
        let differs_from = |earlier: &Merged| match value(earlier, &key) {
            // Where nothing is known of the old value, only a flag or a file of mcfgd's is sure to be a change.
            None if earlier.kubelet.command.is_err() => is_managed,
            old => old != new,
        };
        // A managed snippet that names the key is refused by the check of snippets.
        let is_reported = is_managed && matches!(source, Source::Snippet(_));
        if is_reported || !differs_from(stock) {
            continue;
        }
        let route = match source {
            Source::Flag(flag) => format!("the flag --{} sets it", flag.flag.name),
            Source::Snippet(file) | Source::Base(file) => format!("{} sets it", file.path),
            Source::Default => {
                "the kubelet is no longer given the flag or file that sets it".to_owned()
            }
        };
        let diagnostic = if differs_from(before) {
            Diagnostic::error(format!(
                "`{key}` is managed by the platform, and this would change it: {route}"
            ))
        } else {
            Diagnostic::warning(format!(
                "`{key}` is managed by the platform, and mcfgd's files now change it: {route}"
            ))
        };
        let diagnostic = owners.locate(
            after.layers,
            &[key],
            diagnostic.help("keep the node's own value"),
        );
        found.push(blame_command(owners, after.kubelet, diagnostic));
    }
    found
}

/// The key's value in a form that can be compared. `None` if it would come from a base file that is not there.
fn value(merged: &Merged, key: &Key) -> Option<Value> {
    let layers = merged.layers;
    if matches!(layers.base, Base::Unknown) && matches!(layers.source(key), Source::Default) {
        return None;
    }
    let value = key
        .get(&merged.config.values)
        .filter(|value| **value != "" && **value != Value::Array(Vec::new()));
    Some(match value {
        Some(Value::String(path)) if key.top() == "staticPodPath" => {
            HostPath::clean(path).as_str().into()
        }
        value => value.cloned().unwrap_or_default(),
    })
}
