//! The types in which the table of fields is written.

use super::go;
use crate::kubelet::discovery::version::Release;

#[derive(Clone, Copy)]
pub enum Type {
    Bool,
    Int {
        min: i64,
        max: i64,
    },
    Float,
    Text(Format),
    /// A string that the kubelet parses as it loads the file, and prints in its own way: `90s` becomes `1m30s`.
    Duration(Format),
    /// The same, or a number of nanoseconds.
    DurationOrNanos,
    /// A string or a number, which the kubelet also prints in its own way: `1024Mi` becomes `1Gi`.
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

pub const fn int(min: i64, max: i64) -> Type {
    Type::Int { min, max }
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
    pub(crate) const fn if_absent(self, default: &'static str) -> Self {
        Self {
            default,
            ..self.optional()
        }
    }

    /// Absent is not the same as zero.
    pub(crate) const fn optional(self) -> Self {
        Self {
            keeps_zero: true,
            ..self
        }
    }

    pub(crate) const fn flag(self, flag: &'static str) -> Self {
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
    pub(crate) fn field_like(self, name: &str) -> Option<&'static Field> {
        self.field(name).or_else(|| {
            let name = go::folded(name);
            self.fields()
                .iter()
                .find(|field| field.name.eq_ignore_ascii_case(&name))
        })
    }
}
