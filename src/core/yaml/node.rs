//! A document as a tree.

use serde::{Serialize, Serializer};

use crate::base::{Diagnostic, Diagnostics, Place, text::brief};

#[derive(Clone, Debug)]
pub struct Element {
    pub value: Value,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    String(String),
    List(Vec<Element>),
    /// In the order written, with merges done. No name occurs twice.
    Map(Vec<(Key, Element)>),
}

#[derive(Clone, Debug)]
pub struct Key {
    pub name: String,
    pub place: Place,
    /// A `<<` further down has replaced the value that is written here with another.
    pub(super) is_overridden: bool,
}

impl Key {
    pub fn new(name: String, place: Place) -> Self {
        Self {
            name,
            place,
            is_overridden: false,
        }
    }
}

impl Element {
    /// Most YAML tools let a key win over a `<<` wherever it stands, so its author would not expect it to lose.
    pub(crate) fn report_overridden_keys(&self, found: &mut Diagnostics) {
        if let Value::List(items) = &self.value {
            for item in items {
                item.report_overridden_keys(found);
            }
        }
        for (key, value) in self.as_map().unwrap_or_default() {
            if key.is_overridden {
                let name = brief(&key.name);
                let fault =
                    Diagnostic::error(format!("`{name}` is overridden by the `<<` below it"));
                let remedy = "move the `<<` above it; as in Kubernetes, the later one wins";
                found.push(fault.at(&key.place).help(remedy).slip());
            }
            value.report_overridden_keys(found);
        }
    }

    pub fn get(&self, key: &str) -> Option<&Element> {
        self.as_map()?
            .iter()
            .find(|(name, _)| name.name == key)
            .map(|(_, node)| node)
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&[(Key, Element)]> {
        match &self.value {
            Value::Map(pairs) => Some(pairs),
            _ => None,
        }
    }

    /// Kubernetes goes through JSON, where `2.0` and `1e3` become integers.
    pub fn as_int(&self) -> Option<i128> {
        match self.value {
            Value::Int(number) => Some(number),
            Value::Float(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
                Some(number as i128)
            }
            _ => None,
        }
    }

    /// Whether this says nothing: null, `""`, `[]`, or a map of only such values.
    pub fn is_blank(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::String(text) => text.is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(pairs) => pairs.iter().all(|(_, node)| node.is_blank()),
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => false,
        }
    }

    /// For messages: "a string", "a list".
    pub fn type_name(&self) -> &'static str {
        match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Int(_) => "an integer",
            Value::Float(_) => "a floating-point number",
            Value::String(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        use serde_json::{Number, Value as Json};
        match &self.value {
            Value::Null => Json::Null,
            Value::Bool(flag) => Json::Bool(*flag),
            Value::Int(number) => {
                Number::from_i128(*number).map_or_else(|| Json::from(*number as f64), Json::Number)
            }
            Value::Float(number) => self
                .as_int()
                .and_then(Number::from_i128)
                .map_or_else(|| Json::from(*number), Json::Number),
            Value::String(text) => Json::String(text.clone()),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(pairs) => pairs
                .iter()
                .map(|(key, node)| (key.name.clone(), node.to_json()))
                .collect(),
        }
    }

    /// For a value that was never text here. Every place names `file` and no line.
    pub fn from_json(file: &str, json: &serde_json::Value) -> Self {
        Self::placed(&Place::whole(file), json)
    }

    /// As `from_json`, with every value at `place`.
    pub fn placed(place: &Place, json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        let key = |name: &String| Key::new(name.clone(), place.clone());
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => number
                .as_i128()
                .map(Value::Int)
                .or(number.as_f64().map(Value::Float))
                .unwrap_or(Value::Null),
            Json::String(text) => Value::String(text.clone()),
            Json::Array(items) => {
                Value::List(items.iter().map(|item| Self::placed(place, item)).collect())
            }
            Json::Object(map) => Value::Map(
                map.iter()
                    .map(|(k, v)| (key(k), Self::placed(place, v)))
                    .collect(),
            ),
        };
        Self {
            value,
            place: place.clone(),
        }
    }
}

/// Keeps the order of keys, which `to_json` does not.
impl Serialize for Element {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(flag) => serializer.serialize_bool(*flag),
            Value::Int(number) => serializer.serialize_i128(*number),
            Value::Float(number) => serializer.serialize_f64(*number),
            Value::String(text) => serializer.serialize_str(text),
            Value::List(items) => serializer.collect_seq(items),
            Value::Map(pairs) => {
                serializer.collect_map(pairs.iter().map(|(key, node)| (&key.name, node)))
            }
        }
    }
}
