//! TOML, JSON and YAML files, each read into the same tree of nodes with their places.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, is_world_readable},
    yaml::{self, Element, Key, Repeats, Value},
};
use serde::de::IgnoredAny;
use toml::de::{DeTable, DeValue};

use super::file::File;

pub fn toml(file: &File, found: &mut Diagnostics) -> Option<Element> {
    let table = DeTable::parse(file.text()).map_err(|error| {
        let place = error.span().map_or_else(|| file.whole(), |span| file.place(span));
        // The parser's message never quotes the input.
        Diagnostic::error(format!("invalid TOML: {}", error.message()))
            .at(&place)
            .help("put double quotes around each string, and around a key that has a `.`, `:` or `/`; write each table and key once")
    });
    Some(Element {
        value: toml_table(file, found.record(table)?.get_ref()),
        place: file.whole(),
    })
}

fn toml_table(file: &File, table: &DeTable) -> Value {
    let mut pairs = Vec::from_iter(table);
    pairs.sort_by_key(|(key, _)| key.span().start);
    let pairs = pairs.into_iter().map(|(key, value)| {
        let key = Key::new(key.get_ref().to_string(), file.place(key.span()));
        (key, toml_node(file, value))
    });
    Value::Map(pairs.collect())
}

fn toml_node(file: &File, value: &toml::Spanned<DeValue>) -> Element {
    let place = file.place(value.span());
    let value = match value.get_ref() {
        DeValue::String(text) => Value::String(text.to_string()),
        DeValue::Integer(number) => {
            i128::from_str_radix(number.as_str(), number.radix()).map_or(Value::Null, Value::Int)
        }
        DeValue::Float(number) => number.as_str().parse().map_or(Value::Null, Value::Float),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Datetime(time) => Value::String(time.to_string()),
        DeValue::Array(items) => {
            Value::List(items.iter().map(|item| toml_node(file, item)).collect())
        }
        DeValue::Table(table) => toml_table(file, table),
    };
    Element { value, place }
}

/// Also returns `None`, with no finding, for valid JSON that is past the YAML reader's limits.
pub fn json(file: &File, found: &mut Diagnostics) -> Option<Element> {
    if file.has_byte_order_mark() {
        found.push(file.byte_order_mark_error("a JSON parser"));
        return None;
    }
    found.record(
        serde_json::from_str::<IgnoredAny>(file.text()).map_err(|error| json_error(file, &error)),
    )?;
    // JSON is YAML, and only the YAML reader gives the place of each value.
    yaml::parse_all(file.path.as_str(), file.bytes, Repeats::Anywhere)
        .ok()?
        .pop()
}

fn json_error(file: &File, error: &serde_json::Error) -> Diagnostic {
    let earlier_lines = file
        .text()
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1));
    let start = earlier_lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let (cause, remedy) = if error.is_eof() {
        (
            "it ends too early",
            "check that the file is whole, and that each bracket and quote is closed",
        )
    } else {
        (
            "unexpected character",
            "JSON has double quotes only, no comments, and a comma between items but not after the last",
        )
    };
    Diagnostic::error(format!("invalid JSON: {cause}"))
        .at(&file.place(start..start + 1))
        .help(remedy)
}

/// The documents that are not empty. As in Kubernetes, a key may come twice, and the later one counts.
pub fn yaml(file: &File, found: &mut Diagnostics) -> Option<Vec<Element>> {
    let documents =
        yaml::parse_all(file.path.as_str(), file.bytes, Repeats::Anywhere).map_err(|mut fault| {
            if !is_world_readable(file.mode) {
                // The parser's own words may name a tag or an anchor.
                fault.message = "invalid YAML".to_owned();
            }
            fault
        });
    let mut documents = found.record(documents)?;
    documents.retain(|node| !matches!(node.value, Value::Null));
    Some(documents)
}

/// The value at the end of a chain of keys. Go's TOML and JSON readers ignore the case of a field's name.
pub fn lookup<'a>(node: &'a Element, keys: &[&str]) -> Option<&'a Element> {
    keys.iter().try_fold(node, |node, wanted| {
        let pair = pairs(Some(node))
            .iter()
            .rfind(|(key, _)| key.name.eq_ignore_ascii_case(wanted));
        pair.map(|(_, value)| value)
    })
}

/// As [`lookup`], for a string that is not empty.
pub fn text<'a>(node: &'a Element, keys: &[&str]) -> Option<&'a str> {
    lookup(node, keys)?.as_str().filter(|text| !text.is_empty())
}

/// The pairs of a map; none for anything else.
pub fn pairs(node: Option<&Element>) -> &[(Key, Element)] {
    node.and_then(Element::as_map).unwrap_or_default()
}

/// The items of a list; none for anything else.
pub fn items(node: Option<&Element>) -> &[Element] {
    match node.map(|node| &node.value) {
        Some(Value::List(items)) => items,
        _ => &[],
    }
}

pub fn is_true(node: Option<&Element>) -> bool {
    matches!(node.map(|node| &node.value), Some(Value::Bool(true)))
}
