//! The vocabulary of the table in [`fields`](super::fields), and keys that point into it.

use std::fmt;

use serde_json::Value;

use super::{fields::CONFIGURATION, go, version::Release};
use crate::base::text::brief;

#[derive(Clone, Copy)]
pub enum Type {
    Bool,
    /// The least and the greatest value.
    Int(i64, i64),
    Float,
    Text(Format),
    /// A string that the kubelet parses at once, so that its spelling is lost.
    Duration(Format),
    /// The same, or a number of nanoseconds.
    DurationOrNanos,
    /// A string or a number, whose spelling is lost too.
    Quantity,
    List(&'static Type),
    /// The form of the keys, and the values.
    Map(Format, &'static Type),
    Struct(&'static [Field]),
}

/// What a string must look like.
#[derive(Clone, Copy)]
pub enum Format {
    Any,
    OneOf(&'static [&'static str]),
    /// A test, and the words that follow "must be" when it fails.
    Rule(fn(&str) -> bool, &'static str),
}

pub struct Field {
    pub name: &'static str,
    pub kind: Type,
    /// As JSON, where a string needs no quotes; empty for none.
    pub default: &'static str,
    /// Most fields take `0`, `false`, `""` and `[]` for "not set". These take them as values.
    pub keeps_zero: bool,
    pub flag: &'static str,
    pub since: Release,
}

pub const fn field(name: &'static str, kind: Type) -> Field {
    Field {
        name,
        kind,
        default: "",
        keeps_zero: false,
        flag: "",
        since: 0,
    }
}

impl Field {
    /// A default that also replaces a zero.
    pub const fn or(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    /// A default that applies only where the key is absent or null.
    pub const fn if_absent(self, default: &'static str) -> Self {
        Self {
            default,
            ..self.optional()
        }
    }

    /// Absent is not the same as zero.
    pub const fn optional(self) -> Self {
        Self {
            keeps_zero: true,
            ..self
        }
    }

    pub const fn flag(self, flag: &'static str) -> Self {
        Self { flag, ..self }
    }

    pub const fn since(self, since: Release) -> Self {
        Self { since, ..self }
    }
}

impl Type {
    pub fn fields(self) -> &'static [Field] {
        if let Self::Struct(fields) = self {
            fields
        } else {
            &[]
        }
    }

    pub fn field(self, name: &str) -> Option<&'static Field> {
        self.fields().iter().find(|field| field.name == name)
    }

    /// The field that the kubelet takes `name` in a snippet for, whatever its case.
    pub fn field_like(self, name: &str) -> Option<&'static Field> {
        self.field(name).or_else(|| {
            let name = go::folded(name);
            self.fields()
                .iter()
                .find(|field| field.name.eq_ignore_ascii_case(&name))
        })
    }
}

/// A place in a KubeletConfiguration: names, and positions in lists. The default is the whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Vec<String>);

impl Key {
    /// Splits at dots, except inside a map's key: `evictionHard.memory.available` has two parts.
    pub fn parse(dotted: &str) -> Self {
        let (mut parts, mut kind, mut rest) = (Vec::new(), Some(CONFIGURATION), dotted);
        while let Some((name, after)) = rest
            .split_once('.')
            .filter(|_| !matches!(kind, Some(Type::Map(..))))
        {
            parts.push(name.to_owned());
            (kind, rest) = (
                kind.and_then(|kind| kind.field(name))
                    .map(|field| field.kind),
                after,
            );
        }
        parts.push(rest.to_owned());
        Self(parts)
    }

    pub fn parts(&self) -> &[String] {
        &self.0
    }

    /// The first part.
    pub fn top(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub fn join(&self, part: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([part.to_string()]).collect())
    }

    /// Whether one of the two is the other or lies inside it.
    pub fn overlaps(&self, other: &Self) -> bool {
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
    pub fn leaves<'a>(&self, value: &'a Value) -> Vec<(Self, &'a Value)> {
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
