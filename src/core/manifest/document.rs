//! YAML documents, and lists of them, to objects.

use super::{
    configuration,
    foreign::Foreign,
    machine_config,
    metadata::{self, valid_name},
    object::{Object, ObjectKind, Spec},
    pool, secret,
    source::DecodedTotal,
};
use crate::{
    base::{Content, Diagnostic, Diagnostics, Severity, text},
    model::{GROUP, VERSION},
    yaml::{self, Element, Field, Key, Value},
};

/// The objects in a file. An object with faults is still returned, with what could be read of it, if its kind
/// and name are known.
pub fn parse(file: &str, bytes: impl AsRef<[u8]>, found: &mut Diagnostics) -> Vec<Object> {
    let documents = yaml::parse(file, bytes.as_ref());
    // The decoded contents are about to take as much memory again.
    drop(bytes);
    let mut objects = Vec::new();
    let mut decoded = DecodedTotal::default();
    for node in found.record(documents).unwrap_or_default() {
        collect(node, &mut objects, &mut decoded, found);
    }
    objects
}

/// The objects of the manifests that a command was given. It is a fault if there are none.
pub fn parse_all(manifests: &[(String, Content)], found: &mut Diagnostics) -> Vec<Object> {
    let objects: Vec<_> = manifests
        .iter()
        .flat_map(|(name, content)| parse(name, content, found))
        .collect();
    if objects.is_empty() && !found.has_errors() {
        let names = text::list(manifests.iter().map(|(name, _)| name));
        let remedy = if manifests.iter().all(|(_, content)| content.is_empty()) {
            "it is empty; if a command was to print it, see that command's error"
        } else {
            "give a MachineConfig or a MachineConfiguration"
        };
        found.push(Diagnostic::error(format!("there is no object in {names}")).help(remedy));
    }
    objects
}

/// As `parse`, for one document.
pub fn read(node: Element, found: &mut Diagnostics) -> Vec<Object> {
    let mut objects = Vec::new();
    collect(node, &mut objects, &mut DecodedTotal::default(), found);
    objects
}

/// Adds the object that `node` is, or the objects that it lists.
fn collect(
    node: Element,
    objects: &mut Vec<Object>,
    decoded: &mut DecodedTotal,
    found: &mut Diagnostics,
) {
    if let Value::List(items) = &node.value
        && items.iter().any(|item| item.get("kind").is_some())
    {
        let fault = Diagnostic::error("the document is a bare list of objects");
        let remedy = r#"wrap it as in {"apiVersion": "v1", "kind": "List", "items": [...]}"#;
        found.push(fault.at(&node.place).help(remedy));
        return;
    }
    let listed = node
        .get("kind")
        .and_then(Element::as_str)
        .and_then(|kind| kind.strip_suffix("List"));
    let item_kind = ObjectKind::ALL
        .into_iter()
        .find(|kind| Some(kind.as_str()) == listed);
    if listed == Some("") || item_kind.is_some() {
        for item in items(node, item_kind, found) {
            collect(item, objects, decoded, found);
        }
        return;
    }
    let name = node
        .get("metadata")
        .and_then(|metadata| metadata.get("name")?.as_str())
        .filter(|name| valid_name(name).is_ok())
        .map(str::to_owned);
    let mut in_object = Diagnostics::default();
    let object_name = name.as_deref().unwrap_or_default();
    node.report_overridden_keys(&mut in_object);
    let mut object = object(node, object_name, decoded, &mut in_object);
    for mut finding in in_object {
        finding.object.clone_from(&name);
        match &mut object {
            // No release has accepted a Secret with a slip, so none is in use.
            Some(object) if finding.is_slip && object.kind == ObjectKind::Secret => {
                finding.severity = Severity::Error;
                found.push(finding);
            }
            Some(object) if finding.is_slip => object.slips.push(finding),
            _ => found.push(finding),
        }
    }
    objects.extend(object);
}

/// `kind` is set for a typed list, such as a MachineConfigList.
fn items(list: Element, kind: Option<ObjectKind>, found: &mut Diagnostics) -> Vec<Element> {
    if let Some(mut fields) = Field::document(&list).map(found) {
        fields.tolerate(&["apiVersion", "kind", "metadata"]);
        fields.list("items", found);
        fields.finish_allowing_blanks(found);
    }
    let api_version = list
        .get("apiVersion")
        .and_then(Element::as_str)
        .map(str::to_owned);
    let Value::Map(pairs) = list.value else {
        return Vec::new();
    };
    let items = pairs.into_iter().find(|(key, _)| key.name == "items");
    let Some(Value::List(mut items)) = items.map(|(_, node)| node.value) else {
        return Vec::new();
    };
    // The items of a typed list may leave out their own type.
    if let (Some(kind), Some(api_version)) = (kind, api_version) {
        for item in &mut items {
            insert_if_absent(item, "kind", kind.as_str());
            insert_if_absent(item, "apiVersion", &api_version);
        }
    }
    items
}

fn insert_if_absent(map: &mut Element, name: &str, text: &str) {
    if map.get(name).is_none()
        && let Value::Map(pairs) = &mut map.value
    {
        let key = Key::new(name.to_owned(), map.place.clone());
        let value = Element {
            value: Value::String(text.to_owned()),
            place: map.place.clone(),
        };
        pairs.insert(0, (key, value));
    }
}

fn object(
    node: Element,
    name: &str,
    decoded: &mut DecodedTotal,
    found: &mut Diagnostics,
) -> Option<Object> {
    if let Some(foreign) = Foreign::of(&node) {
        found.push(foreign.refusal(&node));
        return None;
    }
    if node.get("kind").and_then(Element::as_str) == Some(ObjectKind::Secret.as_str()) {
        return secret_object(node, found);
    }
    let mut fields = Field::document(&node).map(found)?;
    let kind = fields
        .require("kind", found)?
        .one_of(&ObjectKind::ALL.map(|kind| (kind.as_str(), kind)), found)?;
    if let Some(field) = fields.require("apiVersion", found) {
        let own = format!("{GROUP}/{VERSION}");
        let known = [
            &own,
            "machineconfiguration.openshift.io/v1",
            "operator.openshift.io/v1",
        ];
        field.one_of(&known.map(|version| (version, ())), found);
    }
    let metadata = fields
        .require("metadata", found)
        .and_then(|field| metadata::read(&field, found));
    if kind == ObjectKind::MachineConfig && node.get("spec").is_none_or(Element::is_blank) {
        let warning = Diagnostic::warning(
            "`spec` is missing or empty, so the MachineConfig asks for nothing",
        );
        found.push(warning.at(&node.place).help("check that the file is whole"));
    }
    let empty_spec = Element {
        value: Value::Map(Vec::new()),
        place: node.place.clone(),
    };
    let shape = kind.shape().member("spec");
    let mut spec_fields = fields
        .take("spec")
        .filter(|field| field.node.as_map().is_some() || !field.node.is_blank())
        .and_then(|field| field.declared_as(shape).map(found))
        .or_else(|| Field::document(&empty_spec).declared_as(shape).map(found))?;
    let spec = match kind {
        ObjectKind::MachineConfig => {
            Spec::Config(machine_config::read(&mut spec_fields, name, decoded, found))
        }
        ObjectKind::MachineConfiguration => {
            Spec::Configuration(configuration::read(&mut spec_fields, name, found).into())
        }
        ObjectKind::MachineConfigPool => Spec::Pool(pool::read(&mut spec_fields, found)),
        ObjectKind::Secret => return None,
    };
    spec_fields.finish_allowing_blanks(found);
    fields.tolerate(&["status"]);
    fields.finish_allowing_blanks(found);
    let metadata = metadata?;
    Some(Object {
        kind,
        name: metadata.name,
        place: metadata.place,
        labels: metadata.labels,
        role: metadata.role,
        spec,
        slips: Vec::new(),
        node,
    })
}

fn secret_object(node: Element, found: &mut Diagnostics) -> Option<Object> {
    let mut fields = Field::document(&node).map(found)?;
    if let Some(field) = fields.require("apiVersion", found) {
        field.one_of(&[("v1", ())], found);
    }
    let data = secret::read(&node, &mut fields, found);
    let metadata = metadata::read(&fields.require("metadata", found)?, found)?;
    Some(Object {
        kind: ObjectKind::Secret,
        name: metadata.name,
        place: metadata.place,
        labels: metadata.labels,
        role: None,
        spec: Spec::Secret(data),
        slips: Vec::new(),
        node,
    })
}
