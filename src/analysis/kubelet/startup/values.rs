//! Checks single values against the table of fields.

use mcfgd_core::base::{
    Diagnostics,
    text::{closest, list},
};
use serde_json::{Map, Value};

use super::{
    formats::NOT_NEGATIVE,
    problem::{Consequence, Problem},
};
use crate::kubelet::{
    config::decode::is_zero,
    discovery::version::{EXPECTED, Release},
    schema::{
        fields::CONFIGURATION,
        go,
        key::Key,
        quantity::Quantity,
        types::{Format, Type},
    },
};

/// Everything that is wrong with `value`, a whole or partial configuration, that needs no second key to see.
pub fn check(value: &Value, release: Release) -> Vec<Problem> {
    let mut walk = Walk {
        release,
        problems: Vec::new(),
    };
    walk.value(&Key::default(), CONFIGURATION, value, Within::Maps);
    walk.problems
}

/// What lies around a value. It decides what a null means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    /// Maps are merged, and a null deletes its key.
    Maps,
    /// Nothing is merged inside a list, and a null stands for zero.
    List,
}

struct Walk {
    release: Release,
    problems: Vec<Problem>,
}

impl Walk {
    fn add(&mut self, problem: Problem) {
        if !self.is_full() {
            self.problems.push(problem);
        }
    }

    /// No more could be shown. Looking on would only cost time, most of it for suggestions.
    fn is_full(&self) -> bool {
        self.problems.len() > Diagnostics::MOST
    }

    fn bad_name(
        &mut self,
        consequence: Consequence,
        key: &Key,
        cause: String,
        remedy: impl Into<String>,
    ) {
        self.add(Problem::in_name(consequence, key.clone(), cause, remedy));
    }

    fn must_be(&mut self, key: &Key, what: &str, remedy: impl Into<String>) {
        self.add(Problem::new(
            Consequence::Stops,
            vec![key.clone()],
            format!("`{key}` must be {what}"),
            remedy,
        ));
    }

    fn value(&mut self, key: &Key, kind: Type, value: &Value, within: Within) {
        const CORRECT: &str = "correct the value";
        if self.is_full() {
            return;
        }
        let in_list = within == Within::List;
        match (kind, value) {
            (Type::Struct(_), Value::Null) if in_list => {
                self.fields(key, kind, &Map::new(), Within::List)
            }
            (Type::Text(_), Value::Null) if in_list => {
                self.value(key, kind, &"".into(), Within::List)
            }
            (Type::Int { .. } | Type::Quantity, Value::Null) if in_list => {
                self.value(key, kind, &0.into(), Within::List)
            }
            (_, Value::Null)
            | (Type::Bool, Value::Bool(_))
            | (Type::Float | Type::Quantity, Value::Number(_)) => {}
            (
                Type::Int {
                    min: least,
                    max: most,
                },
                Value::Number(number),
            ) if !number.is_f64() => {
                if !number
                    .as_i64()
                    .is_some_and(|number| (least..=most).contains(&number))
                {
                    let is_low = number.as_i64().is_some_and(|number| number < least);
                    match most {
                        // An upper limit that is only that of the type would say nothing.
                        0x7fff_ffff.. if is_low => {
                            self.must_be(key, &format!("at least {least}"), CORRECT)
                        }
                        _ => self.must_be(key, &format!("between {least} and {most}"), CORRECT),
                    }
                }
            }
            (Type::DurationOrNanos, Value::Number(number)) if number.as_i64() >= Some(0) => {}
            (Type::Duration(_) | Type::DurationOrNanos, Value::String(text))
                if go::duration(text).is_none() =>
            {
                self.must_be(
                    key,
                    "a duration such as 90s or 1h30m",
                    "the units are ms, s, m and h; a day is 24h",
                );
            }
            (Type::DurationOrNanos, Value::String(text)) => self.format(key, NOT_NEGATIVE, text),
            (Type::Text(format) | Type::Duration(format), Value::String(text)) => {
                self.format(key, format, text)
            }
            (Type::Quantity, Value::String(text)) if Quantity::parse(text.trim()).is_some() => {}
            (Type::List(item), Value::Array(items)) => {
                for (at, value) in items.iter().enumerate() {
                    self.value(&key.join(at), *item, value, Within::List);
                }
            }
            (Type::Map(names, item), Value::Object(map)) => {
                for (name, value) in map {
                    if self.is_full() {
                        return;
                    }
                    self.entry_name(key, names, name, value, within);
                    self.value(&key.join(name), *item, value, within);
                }
            }
            (Type::Struct(_), Value::Object(map)) => self.fields(key, kind, map, within),
            _ => {
                let (what, remedy) = expectation(kind, value);
                self.must_be(key, what, remedy);
            }
        }
    }

    fn entry_name(&mut self, map: &Key, format: Format, name: &str, value: &Value, within: Within) {
        let deletes = value.is_null() && within == Within::Maps;
        let key = map.join(name);
        // YAML reads `{cpu:1}` as one key with no value.
        if deletes && name.contains([':', '=']) {
            let cause = format!("the kubelet would ignore an entry of `{map}` that has no value");
            self.bad_name(
                Consequence::Ignored,
                &key,
                cause,
                "write `name: value`, with a space after the colon",
            );
        } else if let Some((what, remedy)) = mismatch(format, name) {
            let consequence = if deletes {
                Consequence::Ignored
            } else {
                Consequence::Stops
            };
            self.bad_name(
                consequence,
                &key,
                format!("each key of `{map}` must be {what}"),
                remedy,
            );
        }
    }

    fn format(&mut self, key: &Key, format: Format, text: &str) {
        if let Some((what, remedy)) = mismatch(format, text) {
            self.must_be(key, &what, remedy);
        }
    }

    fn fields(&mut self, parent: &Key, kind: Type, map: &Map<String, Value>, within: Within) {
        for (name, value) in map {
            if self.is_full() {
                return;
            }
            let key = parent.join(name);
            match kind.field(name) {
                None => self.unknown(&key, kind, name),
                Some(field) if field.since > self.release => {
                    let cause = format!(
                        "the kubelet would ignore `{key}`, which came with 1.{}",
                        field.since
                    );
                    self.bad_name(
                        Consequence::Ignored,
                        &key,
                        cause,
                        "remove it until the kubelet is upgraded",
                    );
                }
                Some(field)
                    if value.is_null() || (!field.keeps_zero && is_zero(field.kind, value)) => {}
                Some(field) => self.value(&key, field.kind, value, within),
            }
        }
        // Nothing is merged into a list, so an item must be complete.
        for field in kind
            .fields()
            .iter()
            .filter(|field| within == Within::List && field.keeps_zero && !field.default.is_empty())
        {
            if map.get(field.name).is_none_or(Value::is_null) {
                self.must_be(&parent.join(field.name), "given", "add it");
            }
        }
    }

    fn unknown(&mut self, key: &Key, parent: Type, name: &str) {
        let near = parent.field_like(name).map(|field| field.name);
        let flag = parent
            .fields()
            .iter()
            .find(|field| !field.flag.is_empty() && field.flag == name.trim_matches('-'));
        let names = parent.fields().iter().map(|field| field.name);
        let remedy = match near
            .or(flag.map(|field| field.name))
            .or_else(|| closest(name, names))
        {
            Some(known) => format!("did you mean `{known}`?"),
            None if matches!(name, "spec" | "kubeletConfig") => {
                "settings go at the top level, beside `kind`".into()
            }
            None => format!(
                "remove it; if it is newer than 1.{}, list it under `extraKubeletKeys` in mcfgd's config.yaml",
                EXPECTED.end()
            ),
        };
        let cause = match near {
            Some(_) => format!(
                "`{key}` is spelt in the wrong case, which the kubelet does not reliably accept"
            ),
            None => format!("the kubelet would ignore `{key}`: it has no such setting"),
        };
        self.bad_name(Consequence::Ignored, key, cause, remedy);
    }
}

/// What `text` must be and how to make it so, if it does not fit.
fn mismatch(format: Format, text: &str) -> Option<(String, String)> {
    match format {
        Format::OneOf(known) if !known.contains(&text) => {
            let near = closest(text, known.iter().copied());
            let near = near.or_else(|| {
                known
                    .iter()
                    .copied()
                    .find(|known| text.len() > 3 && known.starts_with(text))
            });
            let remedy = near.map_or("choose one of those".into(), |near| {
                format!("did you mean `{near}`?")
            });
            Some((format!("one of {}", list(known)), remedy))
        }
        Format::Rule(fits, what) if !fits(text) => Some((what.into(), "correct it".into())),
        _ => None,
    }
}

fn expectation(kind: Type, found: &Value) -> (&'static str, &'static str) {
    let unquote = if found.is_string() {
        "write it with no quotes and no unit"
    } else {
        "correct the value"
    };
    match kind {
        Type::Bool => (
            "true or false",
            if found.is_string() {
                "write it with no quotes"
            } else {
                unquote
            },
        ),
        Type::Int { .. } => ("a whole number", unquote),
        Type::Float => ("a number", unquote),
        Type::Text(_) if found.is_number() || found.is_boolean() => {
            ("a string", "put it in quotes")
        }
        Type::Text(_) => ("a string", "give a single value"),
        Type::Duration(_) | Type::DurationOrNanos => {
            ("a duration such as 90s or 1h30m", "give it a unit")
        }
        Type::Quantity => ("a quantity such as 1Gi or 1G", "correct the value"),
        Type::List(_) => ("a list", "write it as [first, second]"),
        Type::Map(..) | Type::Struct(_) => ("a map", "write it as {name: value, other: value}"),
    }
}
