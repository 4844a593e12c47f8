//! The declaration of a document's fields. `Fields` checks keys against it, and it gives the OpenAPI schema of a CRD.
//!
//! Limits, patterns and rules are for the API server, which refuses early what it can see. The code that reads a
//! value has the last word, and says more.

use serde_json::{Value, json};

/// What may stand at one place. Its description is what `kubectl explain` shows, and may be empty.
#[derive(Clone, Default)]
pub struct Shape {
    description: &'static str,
    kind: Kind,
    keywords: Vec<(&'static str, Value)>,
    /// CEL rules, each with the message for a value that breaks it.
    rules: Vec<(&'static str, &'static str)>,
    pub(super) members: Vec<Member>,
}

#[derive(Clone, Default)]
enum Kind {
    #[default]
    Any,
    String,
    Integer,
    Boolean,
    List(Box<Shape>),
    Map,
    NotInApi,
}

/// One field of a map.
#[derive(Clone)]
pub(super) struct Member {
    pub name: &'static str,
    pub role: Role,
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Optional,
    Required,
    Ignored,
    Refused { remedy: &'static str },
    OnlyInApi,
}

impl Shape {
    fn new(kind: Kind, description: &'static str) -> Self {
        Self {
            description,
            kind,
            ..Self::default()
        }
    }

    pub fn any(description: &'static str) -> Self {
        Self::new(Kind::Any, description)
    }

    pub fn string(description: &'static str) -> Self {
        Self::new(Kind::String, description)
    }

    pub fn int32(description: &'static str) -> Self {
        Self::new(Kind::Integer, description).keyword("format", "int32")
    }

    pub fn int64(description: &'static str) -> Self {
        Self::new(Kind::Integer, description).keyword("format", "int64")
    }

    pub fn boolean(description: &'static str) -> Self {
        Self::new(Kind::Boolean, description)
    }

    pub fn duration(description: &'static str) -> Self {
        Self::string(description)
            .pattern(r"^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h|d))+)$")
            .max(64)
    }

    /// One of the words of a table, which the reader gives to `Field::one_of`.
    pub fn one_of<T>(description: &'static str, choices: &[(&str, T)]) -> Self {
        Self::string(description).only(choices.iter().map(|(word, _)| *word))
    }

    pub fn list(description: &'static str, item: Self) -> Self {
        Self::new(Kind::List(item.into()), description)
    }

    pub fn strings(description: &'static str) -> Self {
        Self::list(description, Self::string(""))
    }

    pub fn map(description: &'static str) -> Self {
        Self::new(Kind::Map, description)
    }

    /// For a field that the CRD leaves out.
    pub fn not_in_api() -> Self {
        Self::new(Kind::NotInApi, "")
    }

    fn with(mut self, name: &'static str, role: Role, shape: Self) -> Self {
        self.members.push(Member { name, role, shape });
        self
    }

    /// Adds a field, which the map's reader must ask for.
    pub fn optional(self, name: &'static str, shape: Self) -> Self {
        self.with(name, Role::Optional, shape)
    }

    /// As `optional`, for a field that the API server insists on.
    pub fn required(self, name: &'static str, shape: Self) -> Self {
        self.with(name, Role::Required, shape)
    }

    /// Adds a field that a manifest may have, to no effect.
    pub fn ignored(self, name: &'static str) -> Self {
        self.with(name, Role::Ignored, Self::not_in_api())
    }

    /// Adds fields that only other tools act on. Each must be blank, or have a value that `shape` lists with `only`.
    pub fn refused(self, names: &[&'static str], shape: Self, remedy: &'static str) -> Self {
        names.iter().fold(self, |map, name| {
            map.with(name, Role::Refused { remedy }, shape.clone())
        })
    }

    /// Adds a field that is unknown in a manifest.
    pub fn only_in_api(self, name: &'static str, shape: Self) -> Self {
        self.with(name, Role::OnlyInApi, shape)
    }

    /// The least value, length or number of items.
    pub fn min(self, least: usize) -> Self {
        let (keyword, _) = self.limit_keywords();
        self.keyword(keyword, least)
    }

    /// The greatest value, length or number of items.
    pub fn max(self, most: usize) -> Self {
        let (_, keyword) = self.limit_keywords();
        self.keyword(keyword, most)
    }

    fn limit_keywords(&self) -> (&'static str, &'static str) {
        match self.kind {
            Kind::String => ("minLength", "maxLength"),
            Kind::List(_) => ("minItems", "maxItems"),
            _ => ("minimum", "maximum"),
        }
    }

    pub fn only(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.keyword("enum", Value::from_iter(values))
    }

    pub fn pattern(self, pattern: &str) -> Self {
        self.keyword("pattern", pattern)
    }

    /// For a list whose items are told apart, and merged, by their field `key`.
    pub fn keyed_by(self, key: &str) -> Self {
        self.keyword("x-kubernetes-list-type", "map")
            .keyword("x-kubernetes-list-map-keys", vec![key])
    }

    /// Has the API server keep unknown fields, so that the controller refuses them. It would drop them without a word.
    pub fn keeping_unknown_fields(self) -> Self {
        self.keyword("x-kubernetes-preserve-unknown-fields", true)
    }

    pub fn keyword(mut self, keyword: &'static str, value: impl Into<Value>) -> Self {
        self.keywords.push((keyword, value.into()));
        self
    }

    pub fn rule(mut self, cel: &'static str, message: &'static str) -> Self {
        self.rules.push((cel, message));
        self
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        let member = self.members.iter().find(|member| member.name == name)?;
        Some(&member.shape)
    }

    pub(super) fn item(&self) -> Option<&Self> {
        match &self.kind {
            Kind::List(item) => Some(item),
            _ => None,
        }
    }

    /// Whether `only` has named `value`.
    pub(super) fn lists(&self, value: &Value) -> bool {
        self.keywords.iter().any(|(keyword, values)| {
            *keyword == "enum" && values.as_array().is_some_and(|all| all.contains(value))
        })
    }

    /// The structural OpenAPI schema.
    pub fn schema(&self) -> Value {
        let mut schema = match &self.kind {
            Kind::Any | Kind::NotInApi => json!({}),
            Kind::String => json!({"type": "string"}),
            Kind::Integer => json!({"type": "integer"}),
            Kind::Boolean => json!({"type": "boolean"}),
            Kind::List(item) => json!({"type": "array", "items": item.schema()}),
            Kind::Map => json!({"type": "object"}),
        };
        if !self.description.is_empty() {
            schema["description"] = self.description.into();
        }
        for (keyword, value) in &self.keywords {
            schema[keyword] = value.clone();
        }
        let mut required = Vec::new();
        for member in &self.members {
            if !matches!(member.shape.kind, Kind::NotInApi) {
                schema["properties"][member.name] = member.shape.schema();
            }
            if member.role == Role::Required {
                required.push(member.name);
            }
        }
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        if !self.rules.is_empty() {
            let rules = self
                .rules
                .iter()
                .map(|(rule, message)| json!({"rule": rule, "message": message}));
            schema["x-kubernetes-validations"] = rules.collect();
        }
        schema
    }
}
