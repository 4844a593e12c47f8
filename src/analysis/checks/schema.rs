//! Checks the keys and the types of values in a TOML, JSON or YAML file against a table of them.

use mcfgd_core::{
    base::{self, Diagnostic, Diagnostics, text},
    yaml::{Element, Key, Value},
};

use super::{file::File, parse};

/// What a value must be. A null is accepted everywhere, as Go's decoders take it for an absent value.
#[derive(Clone, Copy)]
pub enum Type {
    Any,
    Text,
    Boolean,
    Integer,
    /// A string such as `1m30s`.
    Duration,
    /// One of these words, which are separated by spaces, or the empty string.
    OneOf(&'static str),
    List(&'static Type),
    /// A map with keys of the user's choosing.
    MapOf(&'static Type),
    /// A map whose keys are all listed. Any other key draws a warning.
    Closed(Fields),
    /// A map with more keys than are listed. Another key draws a warning only if it looks like a misspelling.
    Open(Fields),
}

/// Each row has the names of some keys, separated by spaces, and their type.
pub type Fields = &'static [(&'static str, Type)];

pub const TEXTS: Type = Type::List(&Type::Text);

/// How a program matches the names of keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Exact,
    Ignored,
}

pub struct Schema {
    /// Who reads the file, for messages.
    pub reader: &'static str,
    pub case: Case,
    pub root: Type,
}

impl Schema {
    pub fn check(&self, file: &File, node: &Element, found: &mut Diagnostics) {
        let mut walk = Walk {
            schema: self,
            file,
            found,
        };
        walk.value("the document", node, self.root);
    }
}

struct Walk<'a> {
    schema: &'a Schema,
    file: &'a File<'a>,
    found: &'a mut Diagnostics,
}

impl Walk<'_> {
    /// `name` is what a message calls the value.
    fn value(&mut self, name: &str, node: &Element, wanted: Type) {
        match (wanted, &node.value) {
            (Type::Any, _)
            | (_, Value::Null)
            | (Type::Text, Value::String(_))
            | (Type::Boolean, Value::Bool(_)) => {}
            (Type::Integer, _) if node.as_int().is_some() => {}
            (Type::Duration, Value::String(text)) => {
                if !text.is_empty() && !is_go_duration(text) {
                    let remedy = "write a number and its unit, such as \"30s\" or \"24h\"";
                    self.refuse(node, format!("{name} is not a duration"), remedy);
                }
            }
            (Type::OneOf(words), Value::String(text)) => {
                if !text.is_empty() && !words.split(' ').any(|word| self.is_same(word, text)) {
                    let message = format!("{name} cannot be {}", self.file.quote(text));
                    self.refuse(
                        node,
                        message,
                        &format!("write one of {}", words.replace(' ', ", ")),
                    );
                }
            }
            (Type::List(item_type), Value::List(items)) => {
                let name = format!("an item of {name}");
                for item in items {
                    self.value(&name, item, *item_type);
                }
            }
            (Type::MapOf(value_type), Value::Map(pairs)) => {
                let name = format!("an entry of {name}");
                for (_, value) in pairs {
                    self.value(&name, value, *value_type);
                }
            }
            (Type::Closed(fields) | Type::Open(fields), Value::Map(_)) => {
                self.fields(node, fields, wanted)
            }
            _ => self.mismatch(name, node, wanted),
        }
    }

    fn fields(&mut self, map: &Element, fields: Fields, map_type: Type) {
        for (key, value) in parse::pairs(Some(map)) {
            match names(fields).find(|(name, _)| self.is_same(name, &key.name)) {
                Some((name, wanted)) => self.value(&format!("`{name}`"), value, wanted),
                None => self.unknown_key(key, fields, map_type),
            }
        }
    }

    fn unknown_key(&mut self, key: &Key, fields: Fields, map_type: Type) {
        let near = text::closest(&key.name, names(fields).map(|(name, _)| name));
        let is_closed = matches!(map_type, Type::Closed(_));
        let remedy = match near {
            Some(near) if is_closed || is_misspelling(&key.name, near) => {
                format!("did you mean `{near}`?")
            }
            None if is_closed => {
                "check its spelling, and that it stands in the right section".to_owned()
            }
            _ => return,
        };
        let message = format!(
            "{} has no key {} here, as far as mcfgd knows",
            self.schema.reader,
            self.file.quote(&key.name)
        );
        self.found
            .push(Diagnostic::warning(message).at(&key.place).help(remedy));
    }

    fn mismatch(&mut self, name: &str, node: &Element, wanted: Type) {
        let (wanted, remedy) = match wanted {
            Type::Any => return,
            Type::Text | Type::Duration | Type::OneOf(_) => {
                ("a string", "write it as text in double quotes")
            }
            Type::Boolean => ("a boolean", "write true or false, without quotes"),
            Type::Integer => ("an integer", "write a whole number, without quotes"),
            Type::List(_) => (
                "a list",
                "write a list, even for one item; in TOML, each table of a list starts with [[name]]",
            ),
            Type::MapOf(_) | Type::Closed(_) | Type::Open(_) => {
                ("a map", "write keys and their values below it")
            }
        };
        self.refuse(
            node,
            format!("{name} must be {wanted}, not {}", node.type_name()),
            remedy,
        );
    }

    fn refuse(&mut self, node: &Element, cause: String, remedy: &str) {
        let message = format!("{} cannot use the file: {cause}", self.schema.reader);
        self.found
            .push(Diagnostic::error(message).at(&node.place).help(remedy));
    }

    fn is_same(&self, known: &str, written: &str) -> bool {
        known == written
            || (self.schema.case == Case::Ignored && known.eq_ignore_ascii_case(written))
    }
}

fn names(fields: Fields) -> impl Iterator<Item = (&'static str, Type)> {
    fields
        .iter()
        .flat_map(|(names, wanted)| names.split_whitespace().map(|name| (name, *wanted)))
}

/// Whether `word` differs from `known` by no more than one letter, apart from case, `-` and `_`.
pub fn is_misspelling(word: &str, known: &str) -> bool {
    let letters = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    word != known
        && word.len().abs_diff(known.len()) <= 4
        && strsim::damerau_levenshtein(&letters(word), &letters(known)) <= 1
}

/// Unlike mcfgd's own durations, Go's may be negative and have no days.
fn is_go_duration(text: &str) -> bool {
    !text.contains('d') && base::duration(text.strip_prefix('-').unwrap_or(text)).is_ok()
}
