//! Manifests, built as JSON. Each is a YAML document too, so `+` joins them.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

pub const API_VERSION: &str = "machineconfiguration.alauda.io/v1alpha1";

pub fn object(kind: &str, metadata: Value, spec: Value) -> String {
    format!(
        "---\n{:#}\n",
        json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec })
    )
}

/// A MachineConfig of [`file`], [`link`], [`folder`] and [`drop_in`] entries. `name` may be `ROLE/NAME`.
pub fn config(name: &str, entries: impl IntoIterator<Item = Entry>) -> String {
    let mut config = json!({ "ignition": { "version": "3.6.0" } });
    for Entry {
        section: [section, list],
        fields,
    } in entries
    {
        match &mut config[section][list] {
            Value::Array(items) => items.push(fields),
            absent => *absent = json!([fields]),
        }
    }
    let metadata = match name.split_once('/') {
        Some((role, name)) => {
            json!({ "name": name, "labels": { "machineconfiguration.alauda.io/role": role } })
        }
        None => json!({ "name": name }),
    };
    object("MachineConfig", metadata, json!({ "config": config }))
}

#[derive(Clone, Debug)]
pub struct Entry {
    section: [&'static str; 2],
    fields: Value,
}

impl Entry {
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.fields[field] = value.into();
        self
    }
}

pub fn source(contents: impl AsRef<[u8]>) -> Value {
    json!({ "source": format!("data:;base64,{}", BASE64_STANDARD.encode(contents)) })
}

/// A file entry with no contents.
pub fn bare(path: &str) -> Entry {
    Entry {
        section: ["storage", "files"],
        fields: json!({ "path": path }),
    }
}

pub fn file(path: &str, contents: impl AsRef<[u8]>) -> Entry {
    bare(path).with("contents", source(contents))
}

pub fn appended(path: &str, contents: &str) -> Entry {
    bare(path).with("append", json!([source(contents)]))
}

pub fn link(path: &str, target: &str) -> Entry {
    Entry {
        section: ["storage", "links"],
        fields: json!({ "path": path, "target": target }),
    }
}

pub fn folder(path: &str) -> Entry {
    Entry {
        section: ["storage", "directories"],
        fields: json!({ "path": path }),
    }
}

pub fn drop_in(unit: &str, name: &str, contents: &str) -> Entry {
    let fields = json!({ "name": unit, "dropins": [{ "name": name, "contents": contents }] });
    Entry {
        section: ["systemd", "units"],
        fields,
    }
}

/// One MachineConfig, in JSON or in block YAML, with these `spec.uncheckedPaths` added.
pub fn unchecked(manifest: &str, paths: &[&str]) -> String {
    let paths = json!(paths);
    manifest
        .replacen(
            "\"spec\": {",
            &format!("\"spec\": {{\"uncheckedPaths\": {paths},"),
            1,
        )
        .replacen(
            "\nspec:\n",
            &format!("\nspec:\n  uncheckedPaths: {paths}\n"),
            1,
        )
}

/// A MachineConfig of merge patches, from paths and contents.
pub fn patches(name: &str, patches: &[(&str, &str)]) -> String {
    let patch = |(path, content): &(&str, &str)| json!({"path": path, "patch": {"type": "MergePatch", "content": content}});
    let spec = json!({"filePatches": Vec::from_iter(patches.iter().map(patch))});
    object("MachineConfig", json!({ "name": name }), spec)
}

/// Actions from text such as `Drain, Restart a.service`.
pub fn actions(text: &str) -> Value {
    let action = |text: &str| match text.split_once(' ') {
        Some((kind, unit)) => json!({ "type": kind, kind.to_lowercase(): { "serviceName": unit } }),
        None => json!({ "type": text }),
    };
    text.split(", ").map(action).collect()
}

/// A MachineConfiguration, from paths or units and their [`actions`].
pub fn policy(name: &str, rules: &[(&str, &str)]) -> String {
    let list = |of_paths: bool, key: &str| -> Value {
        let rules = rules
            .iter()
            .filter(|(target, _)| target.starts_with('/') == of_paths);
        rules
            .map(|(target, text)| json!({ key: target, "actions": actions(text) }))
            .collect()
    };
    let spec = json!({ "nodeDisruptionPolicy": { "files": list(true, "path"), "units": list(false, "name") } });
    object("MachineConfiguration", json!({ "name": name }), spec)
}

pub fn gzip(contents: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(contents).unwrap();
    encoder.finish().unwrap()
}

/// As [`source`], compressed.
pub fn gzipped(contents: &[u8]) -> Value {
    json!({ "source": source(gzip(contents))["source"], "compression": "gzip" })
}
