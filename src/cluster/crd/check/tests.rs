//! These keep the CRDs' schemas, this checker and the folder's reader in step. tests/lab/cluster_api.rs compares the
//! checker with a real API server.

use mcfgd_core::manifest;
use serde_json::json;

use super::*;
use crate::object::document;

fn schemas() -> impl Iterator<Item = Value> {
    ObjectKind::ALL.into_iter().map(crate::crd::schema_of)
}

#[test]
fn every_rule_compiles() {
    for schema in schemas() {
        assert_eq!(Rules::compile(&rules_in(&schema)).err(), None);
    }
}

#[test]
fn every_keyword_of_the_schemas_is_checked() {
    const CHECKED: &str = "type properties additionalProperties items required enum pattern minimum maximum \
        minLength maxLength minItems maxItems x-kubernetes-validations x-kubernetes-int-or-string \
        x-kubernetes-list-type x-kubernetes-list-map-keys x-kubernetes-preserve-unknown-fields";
    const REFUSE_NOTHING: &str = "description format default x-kubernetes-map-type";
    fn visit(schema: &Value) {
        for keyword in schema.as_object().unwrap().keys() {
            let mut known = CHECKED.split_whitespace().chain(REFUSE_NOTHING.split(' '));
            assert!(known.any(|known| known == keyword), "{keyword}");
        }
        if let Some(pattern) = schema["pattern"].as_str() {
            Regex::new(pattern).unwrap();
        }
        subschemas(schema).for_each(visit);
    }
    schemas().for_each(|schema| visit(&schema));
}

/// A map in a spec, by the way to it. `[]` is a list's item.
struct Map<'a> {
    way: Vec<&'a str>,
    fields: BTreeSet<&'a str>,
}

fn maps<'a>(schema: &'a Value, way: Vec<&'a str>) -> Vec<Map<'a>> {
    let below = |step, schema| maps(schema, [&way[..], &[step]].concat());
    if let Some(item) = schema.get("items") {
        return below("[]", item);
    }
    let Some(properties) = schema["properties"].as_object() else {
        return Vec::new();
    };
    let mut maps = Vec::from_iter(
        properties
            .iter()
            .flat_map(|(name, schema)| below(name, schema)),
    );
    let fields = properties.keys().map(String::as_str).collect();
    maps.push(Map { way, fields });
    maps
}

/// What the folder's reader says to an object that has only `field` in this map.
fn read_with(kind: ObjectKind, map: &Map, field: &str) -> Diagnostics {
    let mut spec = json!({field: "x"});
    for step in map.way.iter().rev() {
        spec = match *step {
            "[]" => json!([spec]),
            "reload" => json!({"type": "Reload", "reload": spec}),
            "restart" => json!({"type": "Restart", "restart": spec}),
            name => json!({name: spec}),
        };
    }
    if let Some(config) = spec.get_mut("config") {
        json_patch::merge(config, &json!({"ignition": {"version": "3.4.0"}}));
    }
    let mut found = Diagnostics::default();
    let document = document(kind, json!({"name": "cluster"}), spec);
    manifest::read(Element::from_json("test", &document), &mut found);
    found
}

/// The fields that the reader offers in place of `field`, if it does not know that one.
fn offered(kind: ObjectKind, map: &Map, field: &str) -> Option<String> {
    let found = read_with(kind, map, field);
    let is_unknown = |error: &&Diagnostic| {
        error.message.starts_with("unknown field") && error.message.ends_with(&format!("{field}`"))
    };
    found.errors().find(is_unknown)?.help.clone()
}

#[test]
fn the_schemas_and_the_folders_reader_know_the_same_fields() {
    // Only the controller writes this.
    let only_in_the_api = ["rendered"];
    let mut differences = Vec::new();
    let mut compared = 0;
    for kind in ObjectKind::ALL {
        let schema = kind.schema();
        for map in maps(&schema["properties"]["spec"], Vec::new()) {
            let way = map.way.join(".");
            if only_in_the_api.contains(&way.as_str()) {
                continue;
            }
            for field in map
                .fields
                .iter()
                .filter(|field| !only_in_the_api.contains(field))
            {
                if offered(kind, &map, field).is_some() {
                    differences.push(format!("the reader of a {kind} lacks {way}.{field}"));
                }
            }
            let Some(offer) = offered(kind, &map, "qqqqqqqq") else {
                // The reader refuses this map as a whole.
                continue;
            };
            for field in offer.strip_prefix("expected one of: ").unwrap().split(", ") {
                compared += 1;
                if !field.is_empty() && !map.fields.contains(field) {
                    differences.push(format!("the schema of a {kind} lacks {way}.{field}"));
                }
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
    assert!(compared > 70, "{compared}");
}
