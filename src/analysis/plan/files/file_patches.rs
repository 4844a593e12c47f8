//! Patches to the node's own TOML, YAML and JSON files.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Kind, Tree},
    model::{FileEdit, FilePatch, Rendering},
    yaml::{self, Repeats},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use toml_edit::DocumentMut;

use super::{
    disk::unreadable,
    layout::{Layout, Site},
    patches::{edit, put},
    toml_merge,
};
use crate::{kubelet::Kubelet, plan::refusals::paths::PathRules};

/// Adds the patched files to `layout`. A fault of a patch that is applied already goes to `standing`.
pub fn place(
    site: &Site,
    layout: &mut Layout,
    desired: &Rendering,
    standing: &mut Diagnostics,
    found: &mut Diagnostics,
) {
    let applied = &site.context.ledger.rendering;
    for path in desired.patched_files() {
        let patches = desired.patches_of(path);
        let (Err(mut fault), Some(last)) = (
            patch_one(site, layout, path, &patches, found),
            patches.last(),
        ) else {
            continue;
        };
        if fault.object.is_none() {
            fault = last.origin.blame(fault);
        }
        let is_applied = applied.edits_of(path) == desired.edits_of(path)
            && applied.entries.get(path) == desired.entries.get(path);
        if is_applied {
            standing.push(fault);
        } else {
            found.push(fault);
        }
    }
}

/// The physical path, if a patch may change the file there.
pub fn admit(
    rules: &PathRules,
    tree: &dyn Tree,
    kubelet: &Kubelet,
    path: &HostPath,
) -> Result<HostPath, Diagnostic> {
    let refuse = |why: &str, remedy: &str| {
        Err(Diagnostic::error(format!("{path} cannot be patched: {why}")).help(remedy))
    };
    let physical = tree.locate(path).map_err(unreadable(path))?;
    if rules.check(path, &Kind::File)?.is_some() || rules.check(&physical, &Kind::File)?.is_some() {
        return refuse("it is a drop-in", "add a drop-in whose name sorts later");
    }
    let pods = kubelet.static_pod_path();
    let pods = pods.and_then(|folder| tree.resolve(&folder).ok());
    if pods.is_some_and(|folder| physical == folder || physical.parent() == folder) {
        return refuse(
            "it is a static pod's manifest",
            "use `spec.staticPodPatches`",
        );
    }
    match tree.kind(&physical).map_err(unreadable(path))? {
        None | Some(Kind::File) => Ok(physical),
        Some(Kind::Link(_)) => refuse("it is a symbolic link", "name the file that it leads to"),
        Some(_) => refuse("it is no regular file", "correct the path"),
    }
}

fn patch_one(
    site: &Site,
    layout: &mut Layout,
    path: &HostPath,
    patches: &[&FilePatch],
    found: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let tree = layout.tree();
    let physical = admit(site.rules, tree, site.context.kubelet, path)?;
    if let Some(other) = layout.wanted.get(&physical)
        && other.claim.declared != *path
    {
        let same = format!("{path} and {} are both {physical}", other.claim.declared);
        return Err(Diagnostic::error(same).help("spell the path one way"));
    }
    let Some(bytes) = tree.read(&physical).map_err(unreadable(path))? else {
        let missing = Diagnostic::warning(format!("the node has no {path}, so it is not patched"))
            .help("it is patched when it appears; to create it, use `storage.files`")
            .without_effect(std::slice::from_ref(path));
        found.extend(patches.last().map(|last| last.origin.blame(missing)));
        return Ok(());
    };
    let text = String::from_utf8(bytes.to_vec()).map_err(|_| is_not(path, "UTF-8 text"))?;
    let mut patched = text.clone();
    let mut origins = Vec::new();
    for patch in patches {
        if let Some(text) = apply(patch, &patched).map_err(|fault| patch.origin.blame(fault))? {
            patched = text;
            origins.push(&patch.origin);
        }
    }
    if origins.is_empty() {
        return Err(no_patch_fits(path, &text));
    }
    if patched == text {
        return Ok(());
    }
    put(site, layout, path, &patched, &origins)
}

/// `None` if the patch is for another version of the file. A text that has the values already stays as it is.
fn apply(patch: &FilePatch, text: &str) -> Result<Option<String>, Diagnostic> {
    let path = &patch.path;
    match &patch.edit {
        FileEdit::Toml(content) => {
            let parse = |text: &str| {
                text.parse::<DocumentMut>()
                    .map_err(|_| is_not(path, "TOML"))
            };
            let (mut document, content) = (parse(text)?, parse(content)?);
            if !toml_merge::fits(&document, &content) {
                return Ok(None);
            }
            let before = document.to_string();
            toml_merge::merge(document.as_table_mut(), content.as_table());
            let after = document.to_string();
            Ok(Some(if after == before {
                text.to_owned()
            } else {
                after
            }))
        }
        FileEdit::Yaml(patch_type, content) => {
            let before = document_of(path, text)?;
            let mut after = before.clone();
            edit(&mut after, *patch_type, content).map_err(|cause| {
                Diagnostic::error(format!("the patch of {path} does not fit: {cause}"))
                    .help("compare its paths with the file")
            })?;
            let is_json =
                path.name().ends_with(".json") || serde_json::from_str::<IgnoredAny>(text).is_ok();
            Ok(Some(if after == before {
                text.to_owned()
            } else if is_json {
                format!("{after:#}\n")
            } else {
                yaml::to_string(&after)?
            }))
        }
    }
}

/// The parser's message is left out, since it may quote a secret.
fn document_of(path: &HostPath, text: &str) -> Result<Value, Diagnostic> {
    let documents = yaml::parse_all(path.as_str(), text.as_bytes(), Repeats::Anywhere)
        .map_err(|_| is_not(path, "YAML or JSON"))?;
    let documents = documents.iter().map(|document| document.to_json());
    match &Vec::from_iter(documents.filter(|document| !document.is_null()))[..] {
        [] => Ok(json!({})),
        [only] if only.is_object() || only.is_array() => Ok(only.clone()),
        _ => Err(is_not(path, "one map or list of YAML or JSON")),
    }
}

fn is_not(path: &HostPath, what: &str) -> Diagnostic {
    Diagnostic::error(format!("{path} cannot be patched: it is not {what}"))
        .help("write the patch in the file's format, or give the whole file in `storage.files`")
}

fn no_patch_fits(path: &HostPath, text: &str) -> Diagnostic {
    let document = text.parse::<DocumentMut>().unwrap_or_default();
    let (has, remedy) = match document
        .get("version")
        .and_then(|version| version.as_integer())
    {
        Some(number) => (
            format!("`version = {number}`"),
            "add a patch for that version",
        ),
        None => (
            "no such `version`".to_owned(),
            "add a patch without `version`",
        ),
    };
    Diagnostic::error(format!("no patch fits {path}, which has {has}")).help(remedy)
}
