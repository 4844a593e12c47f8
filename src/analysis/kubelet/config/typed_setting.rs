//! One setting as a person types it, made into a snippet.

use mcfgd_core::{
    base::{Diagnostic, text::brief},
    yaml::{self, Repeats},
};
use serde_json::Value;

use super::document::snippet_text;
use crate::kubelet::{
    discovery::setup::Kubelet,
    schema::{key::Key, secrets::names_secret, types::Type},
    startup::state_files,
};

/// A key, and a value that is not a map. Whether the kubelet takes it is for the checks to say.
pub struct Setting {
    key: Key,
    value: Value,
}

impl Setting {
    /// Reads `KEY=VALUE`, where the key's type decides what the text means. A map gives one setting for each entry.
    pub fn parse(argument: &str) -> Result<Vec<Self>, Diagnostic> {
        let Some((name, text)) = argument
            .split_once('=')
            .filter(|(name, _)| !name.is_empty())
        else {
            let error = Diagnostic::error(format!("`{}` is not KEY=VALUE", brief(argument)));
            return Err(error.help("write it as maxPods=200 or systemReserved.memory=1Gi"));
        };
        let key = Key::parse(name);
        if key.parts().len() > 8 || matches!(key.top(), "apiVersion" | "kind") {
            return Err(
                Diagnostic::error(format!("`{}` is not a setting", brief(name)))
                    .help("leave it out"),
            );
        }
        let hide_secret = |mut error: Diagnostic| {
            if names_secret(name.as_bytes()) {
                for place in &mut error.places {
                    place.text = None;
                }
            }
            error
        };
        let value = match key.kind() {
            _ if text == "null" => Value::Null,
            Some(Type::Text(_) | Type::Duration(_) | Type::Quantity) => text.into(),
            // Not YAML, where 0200 is 128.
            Some(Type::Int { .. }) => text
                .parse::<i64>()
                .map_or_else(|_| text.into(), Value::from),
            Some(Type::List(Type::Text(_))) if !text.starts_with('[') => text
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .collect(),
            _ => match yaml::parse_all(name, text.as_bytes(), Repeats::Never)
                .map_err(hide_secret)?
                .as_slice()
            {
                [node] => node.to_json(),
                _ => text.into(),
            },
        };
        let leaves = key.leaves(&value);
        if leaves.is_empty() {
            let error = Diagnostic::error(format!(
                "an empty map changes nothing in `{key}`, since maps are merged"
            ));
            return Err(error.help(format!("{key}=null empties it")));
        }
        Ok(leaves
            .into_iter()
            .map(|(key, value)| Self::new(key, value))
            .collect())
    }

    /// One for each value in a whole configuration.
    pub(crate) fn all_in(settings: &Value) -> Vec<Self> {
        let leaves = Key::default().leaves(settings).into_iter();
        leaves.map(|(key, value)| Self::new(key, value)).collect()
    }

    fn new(key: Key, value: &Value) -> Self {
        let needs_quotes =
            matches!(key.kind(), Some(Type::Text(_))) && (value.is_number() || value.is_boolean());
        Self {
            key,
            value: if needs_quotes {
                value.to_string().into()
            } else {
                value.clone()
            },
        }
    }

    /// Dotted.
    pub fn key(&self) -> String {
        self.key.parts().join(".")
    }

    /// `before` and `after` are the node's kubelet without this setting and with it.
    pub(crate) fn needs_drain(&self, before: &Kubelet, after: &Kubelet) -> bool {
        state_files::may_need_drain(&self.key, &before.config, &after.config)
    }

    /// Whether others than root should not read it.
    pub(crate) fn is_secret(&self) -> bool {
        names_secret(self.key.top().as_bytes())
    }

    pub fn snippet(&self) -> Result<String, Diagnostic> {
        snippet_text(self.key.wrap(self.value.clone()))
    }
}
