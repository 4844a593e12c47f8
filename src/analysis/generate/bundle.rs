//! A MachineConfig and the policy for its paths, as YAML.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use mcfgd_core::{
    base::{Content, Diagnostic, HostPath, text::brief},
    manifest::{self, ObjectKind},
    model::{Action, GROUP, VERSION},
    yaml::{self, Element},
};
use serde_json::{Value, json};

/// Larger files are compressed: `kubectl apply` takes no object above 256 KiB.
const PLAIN_BYTES: usize = 16 << 10;
/// Keys that read best first. The rest follow by name.
const ORDER: [&str; 9] = [
    "apiVersion",
    "kind",
    "metadata",
    "name",
    "path",
    "mode",
    "type",
    "compression",
    "ignition",
];

pub enum Item {
    File {
        path: HostPath,
        mode: u32,
        content: Content,
    },
    DropIn {
        unit: String,
        name: String,
        text: String,
    },
}

impl Item {
    pub fn path(&self) -> HostPath {
        match self {
            Self::File { path, .. } => path.clone(),
            Self::DropIn { unit, name, .. } => {
                HostPath::clean(&format!("/etc/systemd/system/{unit}.d/{name}"))
            }
        }
    }
}

/// How a file's text is written in a manifest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// In `source`, which every release and Ignition itself can read.
    DataUrl,
    /// As plain text in `inline`. A file that is not text still goes in `source`.
    Inline,
}

/// Both objects get the one name, so that `delete` takes them together.
pub struct Bundle<'a> {
    pub name: String,
    pub role: &'a str,
    pub encoding: Encoding,
    /// Each item with the actions of its policy. An item with no action gets no policy.
    pub items: Vec<(Item, Vec<Action>)>,
}

impl Bundle<'_> {
    /// Every document starts with `---`, so that the output of several commands can be joined.
    pub fn to_yaml(&self) -> Result<String, Diagnostic> {
        manifest::valid_name(&self.name).map_err(|rule| {
            Diagnostic::error(format!(
                "`{}` cannot be an object's name",
                brief(&self.name)
            ))
            .help(rule)
        })?;
        let mut files = Vec::new();
        let mut units = Vec::new();
        let mut policies = Vec::new();
        for (item, actions) in &self.items {
            match item {
                Item::File {
                    path,
                    mode,
                    content,
                } => {
                    let contents = contents(content, self.encoding)?;
                    files.push(json!({"path": path, "mode": mode, "overwrite": true, "contents": contents}));
                }
                Item::DropIn { unit, name, text } => {
                    units
                        .push(json!({"name": unit, "dropins": [{"name": name, "contents": text}]}));
                }
            }
            if !actions.is_empty() {
                policies.push(json!({"path": item.path(), "actions": Vec::from_iter(actions.iter().map(Action::to_manifest))}));
            }
        }
        let mut config = json!({"ignition": {"version": "3.4.0"}});
        for (section, key, list) in [("storage", "files", files), ("systemd", "units", units)] {
            if !list.is_empty() {
                config[section][key] = list.into();
            }
        }
        // The policy goes first: kubectl creates objects in order, and a rollout may start in between.
        let mut yaml = String::new();
        if !policies.is_empty() {
            yaml += &self.document(
                ObjectKind::MachineConfiguration,
                json!({"nodeDisruptionPolicy": {"files": policies}}),
            )?;
        }
        Ok(yaml + &self.document(ObjectKind::MachineConfig, json!({"config": config}))?)
    }

    fn document(&self, kind: ObjectKind, spec: Value) -> Result<String, Diagnostic> {
        let object = json!({
            "apiVersion": format!("{GROUP}/{VERSION}"),
            "kind": kind.as_str(),
            "metadata": {"name": self.name, "labels": {format!("{GROUP}/role"): self.role}},
            "spec": spec,
        });
        let mut node = Element::from_json(&self.name, &object);
        arrange(&mut node);
        Ok(format!("---\n{}", yaml::to_string(&node)?))
    }
}

pub fn arrange(node: &mut Element) {
    match &mut node.value {
        yaml::Value::List(items) => items.iter_mut().for_each(arrange),
        yaml::Value::Map(pairs) => {
            pairs.sort_by_key(|(key, _)| {
                ORDER
                    .iter()
                    .position(|first| *first == key.name)
                    .unwrap_or(ORDER.len())
            });
            pairs.iter_mut().for_each(|(_, node)| arrange(node));
        }
        _ => {}
    }
}

/// Text stays legible, so that it can be reviewed and searched for.
fn contents(bytes: &[u8], encoding: Encoding) -> Result<Value, Diagnostic> {
    let text = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    if let (Encoding::Inline, Some(text)) = (encoding, text) {
        return Ok(json!({"inline": text}));
    }
    let base64 = |bytes: &[u8]| format!("data:;base64,{}", BASE64_STANDARD.encode(bytes));
    if bytes.len() > PLAIN_BYTES {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        let packed = encoder.write_all(bytes).and_then(|()| encoder.finish());
        let packed = packed
            .map_err(|error| Diagnostic::error(format!("cannot compress a file: {error}")))?;
        return Ok(json!({"compression": "gzip", "source": base64(&packed)}));
    }
    let escape = |byte: &u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-_.~/:=".contains(byte) => {
            char::from(*byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    let source = match text {
        Some(_) => format!("data:,{}", String::from_iter(bytes.iter().map(escape))),
        None => base64(bytes),
    };
    Ok(json!({"source": source}))
}

/// `text` as it can stand in an object's name and in a file's.
pub fn name_part(text: &str) -> String {
    let plain = |word: &str| {
        word.to_ascii_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    };
    let words = text
        .split('.')
        .map(|word| plain(word).trim_matches('-').to_owned());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(".")
}
