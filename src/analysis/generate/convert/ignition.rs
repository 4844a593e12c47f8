//! An Ignition config, in the form that the API server takes.

use std::collections::HashMap;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    yaml::{Element, Value},
};
use serde_json::json;

use super::edit;

/// For configs that have no version of their own, or one before 3.
pub const VERSION: &str = "3.4.0";
/// Where a blank value differs from none.
const MEANINGFUL_BLANKS: [&str; 3] = ["source", "inline", "sshAuthorizedKeys"];

const KERNEL_ARGUMENTS: (&str, &str) = (
    "mcfgd does not change the boot loader",
    "set them in the OS image; for a sysctl or a module, see sysctl.yaml and module.yaml in docs/recipes.md",
);
/// What the reader would refuse too, but without the nearest recipe: the path, the reason and the remedy.
const CANNOT_MOVE: [(&[&str], (&str, &str)); 3] = [
    (&["kernelArguments"], KERNEL_ARGUMENTS),
    (&["config", "kernelArguments"], KERNEL_ARGUMENTS),
    (
        &["config", "storage", "filesystems"],
        (
            "mcfgd does not format disks",
            "make the file system when the node is provisioned, and mount it with mount.yaml in docs/recipes.md",
        ),
    ),
];

/// A MachineConfig that holds `config`.
pub fn wrap(config: Element) -> Element {
    let mut object = Element::placed(&config.place, &json!({"kind": "MachineConfig"}));
    edit::set(&mut object, &["spec", "config"], config);
    object
}

/// `spec` is a MachineConfig's.
pub fn translate(spec: &mut Element, found: &mut Diagnostics) {
    remove_blanks(spec);
    for (path, (reason, remedy)) in CANNOT_MOVE {
        if let Some((key, _)) = edit::take(spec, path) {
            let error = Diagnostic::error(format!("`{}` cannot move: {reason}", key.name));
            found.push(error.at(&key.place).help(remedy));
        }
    }
    let Some(config) = edit::get_mut(spec, &["config"]) else {
        return;
    };
    let version = edit::get(config, &["ignition", "version"]).and_then(Element::as_str);
    if version.is_some_and(|version| version.starts_with("2.")) {
        upgrade(config);
    }
    for file in edit::list(config, &["storage", "files"])
        .into_iter()
        .flatten()
    {
        let overwrites = edit::flag(file, "overwrite") == Some(true);
        // The API server wants every file to say what it holds.
        if file.get("contents").is_none() && file.get("append").is_none() && !overwrites {
            edit::put(file, &["append"], &json!([{"source": "data:,"}]));
        }
    }
}

/// Tools print every field that they know, and the API server refuses those that mcfgd does not.
fn remove_blanks(node: &mut Element) {
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(remove_blanks),
        Value::Map(pairs) => pairs.retain_mut(|(key, node)| {
            remove_blanks(node);
            match &node.value {
                _ if MEANINGFUL_BLANKS.contains(&key.name.as_str()) => true,
                // An empty drop-in hides the OS's own of that name.
                Value::String(_) if key.name == "contents" => true,
                Value::Map(pairs) => !pairs.is_empty(),
                _ => !node.is_blank(),
            }
        }),
        _ => {}
    }
}

/// From version 2 to version 3.
fn upgrade(config: &mut Element) {
    edit::put(config, &["ignition", "version"], &json!(VERSION));
    for list in ["files", "directories", "links"] {
        for entry in edit::list(config, &["storage", list]).into_iter().flatten() {
            if entry.get("filesystem").and_then(Element::as_str) == Some("root") {
                edit::take(entry, &["filesystem"]);
            }
        }
    }
    if let Some(files) = edit::list(config, &["storage", "files"]) {
        *files = with_append_lists(std::mem::take(files));
    }
    for unit in edit::list(config, &["systemd", "units"])
        .into_iter()
        .flatten()
    {
        // `enable: false` asks for nothing.
        if let Some((key, true)) = edit::take_flag(unit, "enable")
            && unit.get("enabled").is_none()
        {
            edit::set(
                unit,
                &["enabled"],
                Element::placed(&key.place, &json!(true)),
            );
        }
    }
}

/// In version 2, an entry with `append: true` adds its contents, perhaps to an earlier entry's.
fn with_append_lists(entries: Vec<Element>) -> Vec<Element> {
    let mut files: Vec<Element> = Vec::new();
    let mut positions = HashMap::new();
    for mut file in entries {
        let appends = edit::take_flag(&mut file, "append").is_some_and(|(_, flag)| flag);
        let path = file
            .get("path")
            .and_then(Element::as_str)
            .map(str::to_owned);
        let first = *positions.entry(path).or_insert(files.len());
        if appends && let Some((_, contents)) = edit::take(&mut file, &["contents"]) {
            if let Some(earlier) = files.get_mut(first) {
                edit::push(earlier, "append", contents);
                // Its mode and owner count too.
                for (key, value) in edit::pairs(&mut file)
                    .map(std::mem::take)
                    .unwrap_or_default()
                {
                    edit::set(earlier, &[&key.name], value);
                }
                continue;
            }
            edit::push(&mut file, "append", contents);
        }
        files.push(file);
    }
    files
}
