//! Finds managed files and keys that would have no effect on the kubelet.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::Origin,
};
use serde_json::Value;

use super::owners::Owners;
use crate::kubelet::{
    config::{
        document::Document,
        effective::Config,
        merge::{Layers, Source},
    },
    schema::key::Key,
};

/// Refuses managed files in `folder` that the kubelet would skip. `snippets` has the physical paths that it reads.
pub fn misnamed_files(
    owners: Owners,
    folder: &HostPath,
    snippets: &BTreeSet<&HostPath>,
) -> Vec<Diagnostic> {
    let folder = owners
        .tree
        .resolve(folder)
        .unwrap_or_else(|_| folder.clone());
    let is_read = |path: &HostPath| path.name().ends_with(".conf") || snippets.contains(path);
    let inside = owners.managed.iter().filter(|(path, _)| {
        path.below(folder.as_str())
            .is_some_and(|rest| !rest.is_empty())
    });
    let error = |(path, origin): (&HostPath, &Origin)| {
        let stem = path
            .name()
            .rsplit_once('.')
            .map_or(path.name(), |(stem, _)| stem);
        let error = Diagnostic::error(format!(
            "the kubelet would ignore {path}: it reads only names that end in .conf"
        ));
        origin.blame(error.help(format!("name it {stem}.conf")))
    };
    inside
        .filter(|(path, _)| !is_read(path))
        .map(error)
        .collect()
}

/// Warns of each key of a managed snippet that something stronger hides.
pub fn hidden_keys(owners: Owners, layers: &Layers, config: &Config) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for snippet in layers
        .snippets()
        .iter()
        .filter(|snippet| owners.is_managed(&snippet.path))
    {
        let leaves = Key::default().leaves(&snippet.settings);
        for (key, value) in leaves.into_iter().filter(|(key, _)| key.kind().is_some()) {
            if found.len() > Diagnostics::MOST {
                return found;
            }
            if let Some((by, remedy)) = why_hidden(layers, config, snippet, &key, value) {
                let warning = Diagnostic::warning(format!("`{key}` has no effect: {by}"))
                    .help(remedy)
                    .without_effect(std::slice::from_ref(&snippet.physical));
                found.push(owners.blame(&snippet.path, warning.at(&snippet.place(&key))));
            }
        }
    }
    found
}

/// What keeps `value` at `key` of `snippet` from taking effect, and the remedy.
fn why_hidden(
    layers: &Layers,
    config: &Config,
    snippet: &Document,
    key: &Key,
    value: &Value,
) -> Option<(String, &'static str)> {
    let is_cpu = matches!(
        key.to_string().as_str(),
        "systemReserved.cpu" | "kubeReserved.cpu"
    );
    match layers.source(key) {
        Source::Flag(flag) => Some((
            format!(
                "the flag --{} from {} overrides it",
                flag.flag.name, flag.flag.file
            ),
            "remove the flag or the key",
        )),
        Source::Snippet(later) if later.path != snippet.path => {
            (later.value_at(key) != Some(value)).then(|| {
                (
                    format!("{} is read later and sets it too", later.path),
                    "remove it from one of the two",
                )
            })
        }
        _ if value.is_null() || *value == false => None,
        _ if is_cpu && config.is_set("reservedSystemCPUs") => Some((
            "`reservedSystemCPUs` takes its place".into(),
            "remove one of the two",
        )),
        _ if key.top() == "mergeDefaultEvictionSettings" => Some((
            "the kubelet heeds it only in the base file".into(),
            "remove it; a snippet's `evictionHard` keeps the other thresholds anyway",
        )),
        _ if key.parts().last().is_some_and(|name| name == "splitStream") => {
            Some(("the kubelet takes it only as a flag".into(), "remove it"))
        }
        _ => None,
    }
}
