//! Single values against the schema: what is wrong with them, and what the kubelet makes of them.

use serde_json::{Map, Value};

use super::{
    fault::{Fault, Harm},
    fields::CONFIGURATION,
    go,
    quantity::Quantity,
    schema::{Field, Format, Key, Type},
    version::{KNOWN, Release},
};
use crate::base::{
    Diagnostics,
    text::{closest, list},
};

/// Everything that is wrong with `value`, a whole or partial configuration, that needs no second key to see.
pub fn check(value: &Value, release: Release) -> Vec<Fault> {
    let mut checker = Checker {
        release,
        faults: Vec::new(),
    };
    checker.value(&Key::default(), CONFIGURATION, value, false);
    checker.faults
}

struct Checker {
    release: Release,
    faults: Vec<Fault>,
}

impl Checker {
    fn add(&mut self, fault: Fault) {
        if self.faults.len() <= Diagnostics::MOST {
            self.faults.push(fault);
        }
    }

    fn bad_name(&mut self, harm: Harm, key: &Key, cause: String, remedy: impl Into<String>) {
        self.add(Fault::in_name(harm, key.clone(), cause, remedy));
    }

    fn must_be(&mut self, key: &Key, what: &str, remedy: impl Into<String>) {
        self.add(Fault::new(
            Harm::Stops,
            vec![key.clone()],
            format!("`{key}` must be {what}"),
            remedy,
        ));
    }

    /// Outside a list a null deletes the key. Inside one it stands for zero.
    fn value(&mut self, key: &Key, kind: Type, value: &Value, in_list: bool) {
        const MEND: &str = "correct the value";
        match (kind, value) {
            (Type::Struct(_), Value::Null) if in_list => self.fields(key, kind, &Map::new(), true),
            (Type::Text(_), Value::Null) if in_list => self.value(key, kind, &"".into(), true),
            (Type::Int(..) | Type::Quantity, Value::Null) if in_list => {
                self.value(key, kind, &0.into(), true)
            }
            (_, Value::Null)
            | (Type::Bool, Value::Bool(_))
            | (Type::Float | Type::Quantity, Value::Number(_)) => {}
            (Type::Int(least, most), Value::Number(number)) if !number.is_f64() => {
                if !number
                    .as_i64()
                    .is_some_and(|number| (least..=most).contains(&number))
                {
                    let is_low = number.as_i64().is_some_and(|number| number < least);
                    match most {
                        0x7fff_ffff.. if is_low => {
                            self.must_be(key, &format!("at least {least}"), MEND)
                        }
                        _ => self.must_be(key, &format!("between {least} and {most}"), MEND),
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
            (Type::DurationOrNanos, Value::String(text)) => {
                self.format(key, super::formats::NOT_NEGATIVE, text)
            }
            (Type::Text(format) | Type::Duration(format), Value::String(text)) => {
                self.format(key, format, text)
            }
            (Type::Quantity, Value::String(text)) if Quantity::parse(text.trim()).is_some() => {}
            (Type::List(item), Value::Array(items)) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(at, value)| self.value(&key.join(at), *item, value, true));
            }
            (Type::Map(names, item), Value::Object(map)) => {
                for (name, value) in map {
                    self.entry_name(key, names, name, value.is_null() && !in_list);
                    self.value(&key.join(name), *item, value, in_list);
                }
            }
            (Type::Struct(_), Value::Object(map)) => self.fields(key, kind, map, in_list),
            _ => {
                let (what, remedy) = expectation(kind, value);
                self.must_be(key, what, remedy);
            }
        }
    }

    fn entry_name(&mut self, map: &Key, format: Format, name: &str, deletes: bool) {
        let key = map.join(name);
        // YAML reads `{cpu:1}` as one key with no value.
        if deletes && name.contains([':', '=']) {
            let cause = format!("the kubelet would ignore an entry of `{map}` that has no value");
            self.bad_name(
                Harm::Ignored,
                &key,
                cause,
                "write `name: value`, with a space after the colon",
            );
        } else if let Some((what, remedy)) = misfit(format, name) {
            let harm = if deletes { Harm::Ignored } else { Harm::Stops };
            self.bad_name(
                harm,
                &key,
                format!("each key of `{map}` must be {what}"),
                remedy,
            );
        }
    }

    fn format(&mut self, key: &Key, format: Format, text: &str) {
        if let Some((what, remedy)) = misfit(format, text) {
            self.must_be(key, &what, remedy);
        }
    }

    fn fields(&mut self, parent: &Key, kind: Type, map: &Map<String, Value>, in_list: bool) {
        for (name, value) in map {
            let key = parent.join(name);
            match kind.field(name) {
                None => self.unknown(&key, kind, name),
                Some(field) if field.since > self.release => {
                    let cause = format!(
                        "the kubelet would ignore `{key}`, which came with 1.{}",
                        field.since
                    );
                    self.bad_name(
                        Harm::Ignored,
                        &key,
                        cause,
                        "remove it until the kubelet is upgraded",
                    );
                }
                Some(field)
                    if value.is_null() || (!field.keeps_zero && is_zero(field.kind, value)) => {}
                Some(field) => self.value(&key, field.kind, value, in_list),
            }
        }
        // Nothing is merged into a list, so an item must be complete.
        for field in kind
            .fields()
            .iter()
            .filter(|field| in_list && field.keeps_zero && !field.default.is_empty())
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
                KNOWN.end()
            ),
        };
        let cause = match near {
            Some(_) => format!(
                "`{key}` is spelt in the wrong case, which the kubelet does not reliably accept"
            ),
            None => format!("the kubelet would ignore `{key}`: it has no such setting"),
        };
        self.bad_name(Harm::Ignored, key, cause, remedy);
    }
}

/// What `text` must be and how to make it so, if it does not fit.
fn misfit(format: Format, text: &str) -> Option<(String, String)> {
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
        Type::Int(..) => ("a whole number", unquote),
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

pub fn is_zero(kind: Type, value: &Value) -> bool {
    match (kind, value) {
        (Type::Bool, Value::Bool(flag)) => !flag,
        (Type::Int(..) | Type::DurationOrNanos, Value::Number(number)) => {
            number.as_i64() == Some(0)
        }
        (Type::Text(_), Value::String(text)) => text.is_empty(),
        (Type::Duration(_) | Type::DurationOrNanos, Value::String(text)) => {
            go::duration(text) == Some(0)
        }
        (Type::List(_), Value::Array(items)) => items.is_empty(),
        (Type::Map(..), Value::Object(map)) => map.is_empty(),
        _ => false,
    }
}

/// How a key is matched to a field. The kubelet is exact about its base file, and not about merged snippets.
pub type Matcher = fn(Type, &str) -> Option<&'static Field>;

/// What is left of `value` once the kubelet has decoded it: known fields that are set, under their own names.
pub fn decode(kind: Type, value: &Value, matcher: Matcher, release: Release) -> Value {
    let inner = |kind, value| decode(kind, value, matcher, release);
    match (kind, value) {
        (Type::Struct(_), Value::Object(map)) => {
            let mut decoded = Value::Object(Map::new());
            // In byte order, so that of two spellings the later wins.
            for (name, value) in map.iter().filter(|(_, value)| !value.is_null()) {
                if let Some(field) = matcher(kind, name).filter(|field| field.since <= release) {
                    let is_set = field.keeps_zero || !is_zero(field.kind, value);
                    let value = if is_set {
                        inner(field.kind, value)
                    } else {
                        Value::Null
                    };
                    json_patch::merge(&mut decoded, &Value::from_iter([(field.name, value)]));
                }
            }
            decoded
        }
        (Type::Map(_, item), Value::Object(map)) => map
            .iter()
            .map(|(name, value)| (name, inner(*item, value)))
            .collect(),
        (Type::List(item), Value::Array(items)) => {
            items.iter().map(|value| inner(*item, value)).collect()
        }
        (Type::Text(_), Value::Null) => "".into(),
        (Type::Struct(_), Value::Null) => Value::Object(Map::new()),
        (Type::Duration(_) | Type::DurationOrNanos, Value::String(text)) => go::duration(text)
            .map_or_else(|| value.clone(), |nanos| go::duration_text(nanos).into()),
        (Type::Quantity, Value::Number(number)) => number.to_string().into(),
        (Type::Quantity, Value::String(text)) => text.trim().into(),
        (Type::Quantity, Value::Null) => "0".into(),
        _ => value.clone(),
    }
}

/// Adds the table's defaults to a decoded value.
pub fn fill(kind: Type, value: &mut Value, release: Release) {
    match (kind, value) {
        (Type::List(item), Value::Array(items)) => items
            .iter_mut()
            .for_each(|value| fill(*item, value, release)),
        (Type::Struct(fields), Value::Object(map)) => {
            for field in fields.iter().filter(|field| field.since <= release) {
                if let Some(default) = (!map.contains_key(field.name))
                    .then(|| default(field, release))
                    .flatten()
                {
                    map.insert(field.name.to_owned(), default);
                }
                if let Some(value) = map.get_mut(field.name) {
                    fill(field.kind, value, release);
                }
            }
        }
        _ => {}
    }
}

fn default(field: &Field, release: Release) -> Option<Value> {
    match field.default {
        "" => (matches!(field.kind, Type::Struct(_)) && !field.keeps_zero)
            .then(|| Value::Object(Map::new())),
        text => {
            let value = serde_json::from_str(text).unwrap_or_else(|_| text.into());
            Some(decode(field.kind, &value, Type::field, release))
        }
    }
}

/// Respells quantities as the kubelet prints them. Only for showing: the checks need the spelling.
pub fn respell(kind: Type, value: &mut Value) {
    match (kind, value) {
        (Type::Quantity, Value::String(text)) => {
            if let Some(quantity) = Quantity::parse(text) {
                *text = quantity.to_string();
            }
        }
        (Type::List(item), Value::Array(items)) => {
            items.iter_mut().for_each(|value| respell(*item, value))
        }
        (Type::Map(_, item), Value::Object(map)) => {
            map.values_mut().for_each(|value| respell(*item, value))
        }
        (Type::Struct(_), Value::Object(map)) => {
            for (name, value) in map {
                if let Some(field) = kind.field(name) {
                    respell(field.kind, value);
                }
            }
        }
        _ => {}
    }
}
