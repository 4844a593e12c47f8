//! What the API server would refuse in an object, worked out from the CRD itself.

mod metadata;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text},
    manifest::ObjectKind,
    yaml::{self, Element, Field},
};
use regex_lite::Regex;
use serde_json::Value;

use self::rules::Rules;

const STRICTER: &str = "a node's folder accepts this, but the API server does not";

/// The schema of one kind.
pub struct Checker {
    schema: Value,
    rules: Rules,
}

impl Checker {
    pub fn new(kind: ObjectKind) -> Result<Self, Diagnostic> {
        let schema = kind.schema();
        let rules = Rules::compile(&rules_in(&schema))?;
        Ok(Self { schema, rules })
    }

    pub fn check(&self, document: &Element) -> Diagnostics {
        let mut found = Diagnostics::default();
        let document = Field::document(document);
        metadata::check(&document, &mut found);
        self.check_value(&document, &self.schema, &mut found);
        found
    }

    fn check_value(&self, field: &Field, schema: &Value, found: &mut Diagnostics) {
        if let Some(wanted) = wrong_type(field.node, schema) {
            let mismatch = format!("must be {wanted}, not {}", field.node.type_name());
            return found.push(refusal(field, mismatch));
        }
        let errors_before = found.errors().count();
        match &field.node.value {
            yaml::Value::Map(_) => self.check_map(field, schema, found),
            yaml::Value::List(_) => self.check_list(field, schema, found),
            _ => found
                .extend(check_scalar(&field.node.to_json(), schema).map(|why| refusal(field, why))),
        }
        // A rule may rely on the rest of the schema.
        if found.errors().count() == errors_before {
            self.check_rules(field, schema, found);
        }
    }

    fn check_map(&self, field: &Field, schema: &Value, found: &mut Diagnostics) {
        let is_document = std::ptr::eq(schema, &self.schema);
        let mut present = BTreeSet::new();
        for (name, child) in field.pairs(found) {
            if is_document && matches!(name, "apiVersion" | "kind" | "metadata" | "status") {
                continue;
            }
            match schema["properties"]
                .get(name)
                .or(schema.get("additionalProperties"))
            {
                // The API server drops a null.
                Some(_) if matches!(child.node.value, yaml::Value::Null) => {}
                Some(schema) => {
                    present.insert(name);
                    self.check_value(&child, schema, found);
                }
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                None => found.push(refusal(&child, "is not a field of the API")),
            }
        }
        for name in strings(&schema["required"]).filter(|name| !present.contains(name)) {
            found.push(refusal(field, format!("has no `{name}`")));
        }
    }

    fn check_list(&self, field: &Field, schema: &Value, found: &mut Diagnostics) {
        let items = field.list(found);
        if let Some(limit) = broken_limit(items.len() as i64, schema, "minItems", "maxItems") {
            return found.push(refusal(field, format!("must have {limit} items")));
        }
        let mut seen = BTreeSet::new();
        for item in items {
            self.check_value(&item, &schema["items"], found);
            if identity(item.node, schema).is_some_and(|identity| !seen.insert(identity)) {
                found.push(refusal(&item, "repeats an earlier item"));
            }
        }
    }

    fn check_rules(&self, field: &Field, schema: &Value, found: &mut Diagnostics) {
        let Some(rules) = schema["x-kubernetes-validations"].as_array() else {
            return;
        };
        for rule in rules {
            let text = rule["rule"].as_str().unwrap_or_default();
            // As for a new object, which has no old self.
            if !text.contains("oldSelf") && !self.rules.holds(text, field.node) {
                let message = rule["message"].as_str().unwrap_or_default();
                found.push(
                    field
                        .error(format!("breaks a rule of the API: {message}"))
                        .help(STRICTER),
                );
            }
        }
    }
}

fn refusal(field: &Field, predicate: impl std::fmt::Display) -> Diagnostic {
    field.error(predicate).help(STRICTER)
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// The text of every CEL rule in a schema.
fn rules_in(schema: &Value) -> Vec<&str> {
    let own = schema["x-kubernetes-validations"]
        .as_array()
        .into_iter()
        .flatten();
    let below = subschemas(schema).flat_map(rules_in);
    own.filter_map(|rule| rule["rule"].as_str())
        .chain(below)
        .collect()
}

fn subschemas(schema: &Value) -> impl Iterator<Item = &Value> {
    let properties = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values());
    properties
        .chain(schema.get("items"))
        .chain(schema.get("additionalProperties"))
}

/// The type that the schema asks for, if `node` has another.
fn wrong_type(node: &Element, schema: &Value) -> Option<&'static str> {
    let is_string = node.as_str().is_some();
    let is_integer = node.as_int().is_some();
    match schema["type"].as_str() {
        Some("object") if node.as_map().is_none() => Some("a map"),
        Some("array") if !matches!(node.value, yaml::Value::List(_)) => Some("a list"),
        Some("boolean") if !matches!(node.value, yaml::Value::Bool(_)) => Some("a boolean"),
        Some("string") if !is_string => Some("a string"),
        Some("integer") if !is_integer => Some("an integer"),
        None if schema["x-kubernetes-int-or-string"] == true && !is_string && !is_integer => {
            Some("an integer or a string")
        }
        _ => None,
    }
}

/// What is wrong with the value, as words that follow its name.
fn check_scalar(value: &Value, schema: &Value) -> Option<String> {
    if let Some(choices) = schema["enum"].as_array()
        && !choices.contains(value)
    {
        return Some(format!("must be one of {}", text::list(choices)));
    }
    if let Some(number) = value.as_i64() {
        let limit = broken_limit(number, schema, "minimum", "maximum")?;
        return Some(format!("must be {limit}"));
    }
    let text = value.as_str()?;
    if let Some(limit) = broken_limit(
        text.chars().count() as i64,
        schema,
        "minLength",
        "maxLength",
    ) {
        return Some(format!("must have {limit} characters"));
    }
    let pattern = Regex::new(schema["pattern"].as_str()?).ok()?;
    (!pattern.is_match(text)).then(|| format!("must match {pattern}"))
}

/// Such as "at most 10". `lower` and `upper` are the schema's keywords for the two limits.
fn broken_limit(number: i64, schema: &Value, lower: &str, upper: &str) -> Option<String> {
    match (schema[lower].as_i64(), schema[upper].as_i64()) {
        (Some(least), _) if number < least => Some(format!("at least {least}")),
        (_, Some(most)) if number > most => Some(format!("at most {most}")),
        _ => None,
    }
}

/// What must be unique about an item of this list, if anything.
fn identity(item: &Element, list: &Value) -> Option<String> {
    match list["x-kubernetes-list-type"].as_str()? {
        "set" => Some(item.to_json().to_string()),
        "map" => {
            let keys = strings(&list["x-kubernetes-list-map-keys"]);
            Some(Value::from_iter(keys.map(|key| item.get(key).map(Element::to_json))).to_string())
        }
        _ => None,
    }
}
