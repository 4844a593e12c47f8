//! What the kubelet makes of the values in a file: which it keeps, and which defaults it adds.

use serde_json::{Map, Value};

use crate::kubelet::{
    discovery::version::Release,
    schema::{
        go,
        quantity::Quantity,
        types::{Field, Type},
    },
};

/// Whether `value` is what Go calls the zero value of its type, which for most fields means "not set".
pub fn is_zero(kind: Type, value: &Value) -> bool {
    match (kind, value) {
        (Type::Bool, Value::Bool(flag)) => !flag,
        (Type::Int { .. } | Type::DurationOrNanos, Value::Number(number)) => {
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
