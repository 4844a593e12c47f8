//! The name of a rendering. Nodes compare names across releases, so the hashed form is spelt out here and must not
//! change. A new field may enter the hash only in the renderings that use it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    base::text::hex,
    model::{Account, Action, Body, Entry, FileEdit, Filling, PatchType, Policy, Rendering},
};

pub const PREFIX: &str = "rendered-";
const HASH_BYTES: usize = 16;

/// `rendered-<role>-<hash>`, over what a node gets: not over objects' names or the encoding of contents.
pub fn name(rendering: &Rendering) -> String {
    let mut hash = Hash::default();
    for (path, entry) in &rendering.entries {
        hash.field("path", path.as_str());
        hash.entry(entry);
    }
    for (name, unit) in &rendering.units {
        hash.field("expect", name);
        hash.optional("enabled", unit.enabled);
        hash.optional("masked", unit.masked);
    }
    for patch in &rendering.static_pod_patches {
        hash.patch(patch.patch_type, &patch.target, &patch.content);
    }
    for patch in &rendering.file_patches {
        hash.field("patched file", patch.path.as_str());
        match &patch.edit {
            FileEdit::Toml(text) => hash.field("toml patch", text),
            FileEdit::Yaml(patch_type, content) => hash.patch(*patch_type, "", content),
        }
    }
    let policies = &rendering.policies;
    for (path, policy) in &policies.files {
        hash.policy("file policy", path.as_str(), policy);
    }
    for (unit, policy) in &policies.units {
        hash.policy("unit policy", unit, policy);
    }
    if let Some(policy) = &policies.sshkey {
        hash.policy("sshkey policy", "", policy);
    }
    if let Some(policy) = &policies.default_files {
        hash.policy("default policy", "files", policy);
    }
    if let Some(policy) = &policies.default_units {
        hash.policy("default policy", "units", policy);
    }
    hash.optional(
        "toleration",
        policies
            .drain
            .do_not_disrupt_toleration
            .map(|time| time.as_nanos()),
    );
    hash.optional(
        "force after",
        policies.drain.force_after.map(|time| time.as_nanos()),
    );
    for (user, keys) in &rendering.ssh_keys {
        hash.field("ssh user", user);
        for key in &keys.keys {
            hash.field("ssh key", key);
        }
    }
    for path in &rendering.unchecked_paths {
        hash.field("unchecked", path.as_str());
    }
    for (name, check) in &policies.health_checks {
        hash.field("health check", name);
        hash.json(&json!({"test": check.test, "seconds": check.timeout.as_secs()}));
    }
    for (key, setting) in &policies.settings {
        hash.field("setting", key);
        hash.json(&setting.value);
    }
    format!(
        "{PREFIX}{}-{}",
        rendering.role,
        hex(&hash.0.finalize()[..HASH_BYTES])
    )
}

/// Whether `name` has the form of a rendering's.
pub fn is_rendered(name: &str) -> bool {
    let hash = name
        .strip_prefix(PREFIX)
        .and_then(|rest| rest.rsplit_once('-'));
    hash.is_some_and(|(_, hash)| {
        hash.len() == 2 * HASH_BYTES && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

#[derive(Default)]
struct Hash(Sha256);

impl Hash {
    /// The label and the length keep one field from running into the next.
    fn joined(&mut self, label: &str, parts: &[&[u8]]) {
        self.0.update(format!(
            "{label} {}:",
            parts.iter().map(|part| part.len()).sum::<usize>()
        ));
        parts.iter().for_each(|part| self.0.update(part));
    }

    fn field(&mut self, label: &str, value: &str) {
        self.joined(label, &[value.as_bytes()]);
    }

    fn optional(&mut self, label: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.field(label, &value.to_string());
        }
    }

    fn entry(&mut self, entry: &Entry) {
        match &entry.body {
            Body::File {
                contents: Some(contents),
                append,
            } => self.file(entry.filling.as_ref(), contents, append),
            Body::File {
                contents: None,
                append,
            } => self.joined("append", &[append]),
            Body::Folder => self.field("folder", ""),
            Body::Link { target } => self.field("link", target),
        }
        // Writing out a default mode or owner changes nothing, so it is not hashed. A folder, or a file with no
        // contents, has no defaults: it keeps the node's own mode and owner.
        let has_defaults = matches!(
            entry.body,
            Body::File {
                contents: Some(_),
                ..
            } | Body::Link { .. }
        );
        self.optional(
            "mode",
            entry.mode.filter(|mode| !has_defaults || *mode != 0o644),
        );
        for (label, account) in [("user", &entry.user), ("group", &entry.group)] {
            let account = account.as_ref().map(|account| match account {
                Account::Id(id) => format!("id {id}"),
                Account::Name(name) if name == "root" => "id 0".to_owned(),
                Account::Name(name) => format!("name {name}"),
            });
            self.optional(
                label,
                account.filter(|account| !has_defaults || account != "id 0"),
            );
        }
        self.optional("overwrite", (!entry.overwrite).then_some(false));
        self.optional("unit", entry.unit.as_ref());
    }

    fn file(&mut self, filling: Option<&Filling>, contents: &[u8], append: &[u8]) {
        match filling {
            None | Some(Filling::Filled) => return self.joined("file", &[contents, append]),
            Some(Filling::Template) => self.joined("template", &[contents]),
            // Never the value: the name is public.
            Some(Filling::Secret(secret)) => {
                self.field("secret", &secret.name);
                self.field("secret key", &secret.key);
                self.field("secret version", &secret.version);
            }
        }
        self.joined("append", &[append]);
    }

    fn patch(&mut self, patch_type: PatchType, target: &str, content: &Value) {
        let label = match patch_type {
            PatchType::MergePatch => "merge patch",
            PatchType::Json => "json patch",
        };
        self.field(label, target);
        self.json(content);
    }

    fn policy(&mut self, label: &str, subject: &str, policy: &Policy) {
        self.field(label, subject);
        for action in &policy.actions {
            let label = match action {
                Action::None => "none",
                Action::Drain => "drain",
                Action::DaemonReload => "daemon reload",
                Action::Reload(_) => "reload",
                Action::Restart(_) => "restart",
                Action::RestartStaticPod(_) => "restart static pod",
                Action::Reboot => "reboot",
            };
            self.field(
                label,
                action.unit().or(action.static_pod()).unwrap_or_default(),
            );
        }
    }

    fn json(&mut self, value: &Value) {
        match value {
            Value::Null => self.field("null", ""),
            Value::Bool(flag) => self.field("boolean", &flag.to_string()),
            Value::Number(number) => match number.as_i128() {
                Some(whole) => self.field("integer", &whole.to_string()),
                None => self.optional("float", number.as_f64().map(f64::to_bits)),
            },
            Value::String(text) => self.field("string", text),
            Value::Array(items) => {
                self.field("list", &items.len().to_string());
                items.iter().for_each(|item| self.json(item));
            }
            Value::Object(map) => {
                self.field("map", &map.len().to_string());
                // Sorted here, because any dependency could turn on serde_json's `preserve_order` feature.
                let mut pairs: Vec<_> = map.iter().collect();
                pairs.sort_by_key(|(key, _)| *key);
                for (key, value) in pairs {
                    self.field("key", key);
                    self.json(value);
                }
            }
        }
    }
}
