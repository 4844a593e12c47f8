//! mcfgd's own objects as the API server holds them.

use std::fmt;

use mcfgd_api::{Metadata, Versioned};
use mcfgd_core::{
    manifest::{self, ObjectKind},
    model::{GROUP, VERSION},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// Names one object. Two objects of different kinds may have the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: ObjectKind,
    pub name: String,
}

impl Key {
    pub fn new(kind: ObjectKind, name: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
        }
    }

    pub fn of(object: &manifest::Object) -> Self {
        Self::new(object.kind, &object.name)
    }

    pub fn pool(name: &str) -> Self {
        Self::new(ObjectKind::MachineConfigPool, name)
    }
}

/// As kubectl writes it. In a diagnostic about an object from the API server, this stands for the file's name.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// `spec` stays JSON: the reader that `validate` uses gives it meaning. It may hold secrets, so there is no `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Object {
    pub metadata: Metadata,
    pub spec: Value,
    pub status: Value,
}

impl Versioned for Object {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

pub fn api_version() -> String {
    format!("{GROUP}/{VERSION}")
}

pub fn plural(kind: ObjectKind) -> String {
    format!("{}s", kind.as_str().to_lowercase())
}

pub fn collection(kind: ObjectKind) -> String {
    format!("/apis/{}/{}", api_version(), plural(kind))
}

pub fn document(kind: ObjectKind, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": api_version(), "kind": kind, "metadata": metadata, "spec": spec})
}

/// The server drops nulls, so this is the form in which it holds a value.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => map
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        plain => plain,
    }
}
