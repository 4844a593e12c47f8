//! A Butane config, which is an Ignition config under other names for the keys.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text::brief},
    yaml::{Element, Field, Value},
};
use serde_json::json;

use super::{edit, ignition};

/// The keys that name files beside the config.
const LOCAL: [&str; 4] = [
    "local",
    "contents_local",
    "ssh_authorized_keys_local",
    "trees",
];
const VARIANTS: [&str; 6] = ["fcos", "flatcar", "openshift", "rhcos", "r4e", "fiot"];
const OF_THE_BOOT: [&str; 2] = ["boot_device", "grub"];

/// The MachineConfig that `config` stands for.
pub fn translate(mut config: Element, found: &mut Diagnostics) -> Element {
    if let Some(variant) = Field::document(&config)
        .map(found)
        .and_then(|mut it| it.take("variant"))
    {
        variant.one_of(&VARIANTS.map(|name| (name, ())), found);
    }
    edit::take(&mut config, &["variant"]);
    edit::take(&mut config, &["version"]);
    let metadata = edit::take(&mut config, &["metadata"]);
    for key in OF_THE_BOOT {
        if let Some((key, _)) = edit::take(&mut config, &[key]).filter(|(_, it)| !it.is_blank()) {
            let error = Diagnostic::error(format!(
                "`{}` cannot move: mcfgd does not change the boot",
                key.name
            ));
            found.push(
                error
                    .at(&key.place)
                    .help("set it up when the node is provisioned"),
            );
        }
    }
    rename_keys(&mut config, found);
    let openshift = edit::take(&mut config, &["openshift"]);
    edit::put(
        &mut config,
        &["ignition", "version"],
        &json!(ignition::VERSION),
    );

    let mut object = ignition::wrap(config);
    if let Some((_, metadata)) = metadata {
        edit::set(&mut object, &["metadata"], metadata);
    }
    // This section holds the other fields of a MachineConfig's spec.
    match openshift {
        Some((
            _,
            Element {
                value: Value::Map(pairs),
                ..
            },
        )) => {
            edit::get_mut(&mut object, &["spec"])
                .and_then(edit::pairs)
                .into_iter()
                .for_each(|spec| {
                    spec.extend(
                        pairs
                            .iter()
                            .filter(|(key, _)| key.name != "config")
                            .cloned(),
                    );
                });
        }
        Some((key, other)) if !other.is_blank() => {
            let error = Diagnostic::error(format!(
                "`openshift` must be a map, not {}",
                other.type_name()
            ));
            found.push(
                error
                    .at(&key.place)
                    .help("write `key: value` lines, indented below it"),
            );
        }
        _ => {}
    }
    object
}

fn rename_keys(node: &mut Element, found: &mut Diagnostics) {
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| rename_keys(item, found)),
        Value::Map(pairs) => pairs.retain_mut(|(key, node)| {
            let fault = if LOCAL.contains(&key.name.as_str()) {
                Diagnostic::error(format!(
                    "`{}` names local files, which mcfgd does not read",
                    key.name
                ))
                .help("run `butane --files-dir FOLDER` on this file, and convert what it prints")
            } else if key.name.contains(|c: char| c.is_ascii_uppercase()) {
                // It could otherwise meet its twin in snake case.
                Diagnostic::error(format!("Butane has no key `{}`", brief(&key.name)))
                    .help("write it in small letters, as in ssh_authorized_keys")
            } else {
                key.name = camel_case(&key.name);
                rename_keys(node, found);
                return true;
            };
            found.push(fault.at(&key.place));
            false
        }),
        _ => {}
    }
}

/// No two keys give the same result, as only an underscore before a small letter goes.
fn camel_case(key: &str) -> String {
    let mut name = String::new();
    for c in key.chars() {
        if c.is_ascii_lowercase() && name.ends_with('_') {
            name.pop();
            name.push(c.to_ascii_uppercase());
        } else {
            name.push(c);
        }
    }
    name
}
