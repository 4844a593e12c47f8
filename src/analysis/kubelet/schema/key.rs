//! Keys, which point at a value in a KubeletConfiguration.

use std::fmt;

use mcfgd_core::base::text::brief;
use serde_json::Value;

use super::{fields::CONFIGURATION, types::Type};

/// A path of names and list positions. The default, which has no parts, is the whole configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Vec<String>);

impl Key {
    /// Splits at dots, except inside a map's key: `evictionHard.memory.available` has two parts.
    pub fn parse(dotted: &str) -> Self {
        let mut parts = Vec::new();
        let mut kind = Some(CONFIGURATION);
        let mut rest = dotted;
        while let Some((name, after)) = rest
            .split_once('.')
            .filter(|_| !matches!(kind, Some(Type::Map(..))))
        {
            parts.push(name.to_owned());
            kind = kind
                .and_then(|kind| kind.field(name))
                .map(|field| field.kind);
            rest = after;
        }
        parts.push(rest.to_owned());
        Self(parts)
    }

    pub fn parts(&self) -> &[String] {
        &self.0
    }

    /// The first part.
    pub(crate) fn top(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub fn join(&self, part: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([part.to_string()]).collect())
    }

    /// Whether one of the two is the other or lies inside it.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(&other.0)
            .all(|(mine, theirs)| mine == theirs)
    }

    pub fn kind(&self) -> Option<Type> {
        self.0
            .iter()
            .try_fold(CONFIGURATION, |kind, part| match kind {
                Type::Map(_, value) => Some(*value),
                _ => kind.field(part).map(|field| field.kind),
            })
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, part| value.get(part))
    }

    /// `value` inside one map for each part.
    pub fn wrap(&self, value: Value) -> Value {
        self.0.iter().rev().fold(value, |inner, part| {
            Value::from_iter([(part.clone(), inner)])
        })
    }

    /// Everything in `value`, which lies at this key, that is not a map.
    pub(crate) fn leaves<'a>(&self, value: &'a Value) -> Vec<(Self, &'a Value)> {
        match value {
            Value::Object(map) => map
                .iter()
                .flat_map(|(name, inner)| self.join(name).leaves(inner))
                .collect(),
            _ => vec![(self.clone(), value)],
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            &self
                .0
                .iter()
                .map(|part| brief(part))
                .collect::<Vec<_>>()
                .join("."),
        )
    }
}
