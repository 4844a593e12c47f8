//! Documents and lists to objects, and an object back to a file.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::{
    MachineConfig, MachineConfiguration, Pool, configuration, machine_config, metadata, pool,
    source::Budget, valid_name,
};
use crate::{
    base::{Content, Diagnostic, Diagnostics, Place},
    model::{GROUP, VERSION},
    yaml::{self, Field, Key, Node, Value},
};

/// kubectl's copy of the whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[allow(clippy::enum_variant_names, reason = "these are the names of the API")]
pub enum ObjectKind {
    MachineConfig,
    MachineConfiguration,
    MachineConfigPool,
}

impl ObjectKind {
    pub const ALL: [Self; 3] = [
        Self::MachineConfig,
        Self::MachineConfiguration,
        Self::MachineConfigPool,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::MachineConfig => "MachineConfig",
            Self::MachineConfiguration => "MachineConfiguration",
            Self::MachineConfigPool => "MachineConfigPool",
        }
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Debug)]
pub enum Spec {
    Config(MachineConfig),
    Configuration(Box<MachineConfiguration>),
    Pool(Pool),
}

#[derive(Clone)]
pub struct Object {
    pub kind: ObjectKind,
    /// A Kubernetes name, and so safe in a file name.
    pub name: String,
    /// Of the name.
    pub place: Place,
    pub labels: BTreeMap<String, String>,
    pub role: Option<String>,
    pub spec: Spec,
    /// The document.
    pub node: Node,
}

/// Leaves out the document, which may hold secrets.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} at {}", self.kind, self.name, self.place)
    }
}

impl Object {
    /// This object as a file of its own, without what an API server adds.
    pub fn to_yaml(&self) -> Result<String, Diagnostic> {
        let mut node = self.node.clone();
        keep(&mut node, |key, node| match key {
            "metadata" => keep(node, |key, node| match key {
                "annotations" => keep(node, |key, _| key != LAST_APPLIED),
                _ => matches!(key, "name" | "labels"),
            }),
            _ => key != "status",
        });
        yaml::to_string(&node).map_err(|fault| fault.object(&self.name))
    }
}

/// Drops a map's other pairs, and tells whether any is left.
fn keep(node: &mut Node, mut wanted: impl FnMut(&str, &mut Node) -> bool) -> bool {
    let Value::Map(pairs) = &mut node.value else {
        return false;
    };
    pairs.retain_mut(|(key, node)| wanted(&key.name, node));
    !pairs.is_empty()
}

/// The objects in a file. One with faults is still returned, with what could be read, if its kind and name are known.
pub fn parse(file: &str, bytes: &[u8], found: &mut Diagnostics) -> Vec<Object> {
    let (mut objects, mut budget) = (Vec::new(), Budget::default());
    match yaml::parse(file, bytes) {
        Ok(documents) => documents
            .into_iter()
            .for_each(|node| collect(node, &mut objects, &mut budget, found)),
        Err(fault) => found.push(fault),
    }
    objects
}

/// As `parse`, for one document.
pub fn read(node: Node, found: &mut Diagnostics) -> Vec<Object> {
    let mut objects = Vec::new();
    collect(node, &mut objects, &mut Budget::default(), found);
    objects
}

fn collect(node: Node, objects: &mut Vec<Object>, budget: &mut Budget, found: &mut Diagnostics) {
    let listed = node
        .get("kind")
        .and_then(Node::as_str)
        .and_then(|kind| kind.strip_suffix("List"));
    let item_kind = ObjectKind::ALL
        .into_iter()
        .find(|kind| Some(kind.as_str()) == listed);
    if listed == Some("") || item_kind.is_some() {
        return items(node, item_kind, found)
            .into_iter()
            .for_each(|item| collect(item, objects, budget, found));
    }
    let name = node
        .get("metadata")
        .and_then(|metadata| metadata.get("name")?.as_str());
    let name = name
        .filter(|name| valid_name(name).is_ok())
        .map(str::to_owned);
    let mut own = Diagnostics::default();
    objects.extend(object(
        node,
        name.as_deref().unwrap_or_default(),
        budget,
        &mut own,
    ));
    found.extend(own.into_iter().map(|fault| Diagnostic {
        object: name.clone(),
        ..fault
    }));
}

fn items(list: Node, kind: Option<ObjectKind>, found: &mut Diagnostics) -> Vec<Node> {
    if let Some(mut fields) = Field::document(&list).map(found) {
        fields.tolerate(&["apiVersion", "kind", "metadata"]);
        fields.list("items", found);
        fields.finish_allowing_blanks(found);
    }
    let api_version = list
        .get("apiVersion")
        .and_then(Node::as_str)
        .map(str::to_owned);
    let Value::Map(pairs) = list.value else {
        return Vec::new();
    };
    let Some((
        _,
        Node {
            value: Value::List(mut items),
            ..
        },
    )) = pairs.into_iter().find(|(key, _)| key.name == "items")
    else {
        return Vec::new();
    };
    // The items of a typed list may leave their type to the list.
    let implied = kind
        .zip(api_version)
        .map(|(kind, version)| [("kind", kind.to_string()), ("apiVersion", version)]);
    for item in &mut items {
        for (name, text) in implied.iter().flatten() {
            if let (true, Value::Map(pairs)) = (item.get(name).is_none(), &mut item.value) {
                let key = Key {
                    name: (*name).to_owned(),
                    place: item.place.clone(),
                };
                pairs.insert(
                    0,
                    (
                        key,
                        Node {
                            value: Value::String(text.clone()),
                            place: item.place.clone(),
                        },
                    ),
                );
            }
        }
    }
    items
}

fn object(node: Node, name: &str, budget: &mut Budget, found: &mut Diagnostics) -> Option<Object> {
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
    if kind == ObjectKind::MachineConfig && node.get("spec").is_none_or(Node::is_blank) {
        let warning = Diagnostic::warning(
            "`spec` is missing or empty, so the MachineConfig asks for nothing",
        );
        found.push(warning.at(&node.place).help("check that the file is whole"));
    }
    let blank = Node {
        value: Value::Map(Vec::new()),
        place: node.place.clone(),
    };
    let given = fields
        .take("spec")
        .filter(|field| field.node.as_map().is_some() || !field.node.is_blank());
    let mut given = given
        .and_then(|field| field.map(found))
        .or_else(|| Field::document(&blank).map(found))?;
    let spec = match kind {
        ObjectKind::MachineConfig => {
            Spec::Config(machine_config::read(&mut given, name, budget, found))
        }
        ObjectKind::MachineConfiguration => {
            Spec::Configuration(configuration::read(&mut given, name, found).into())
        }
        ObjectKind::MachineConfigPool => Spec::Pool(pool::read(&mut given, found)),
    };
    given.finish_allowing_blanks(found);
    fields.tolerate(&["status"]);
    fields.finish_allowing_blanks(found);
    let metadata::Metadata {
        name,
        place,
        labels,
        role,
    } = metadata?;
    Some(Object {
        kind,
        name,
        place,
        labels,
        role,
        spec,
        node,
    })
}

/// The objects of the manifests that a command was given. To be given none is a fault.
pub fn parse_all(manifests: &[(String, Content)], found: &mut Diagnostics) -> Vec<Object> {
    let objects: Vec<_> = manifests
        .iter()
        .flat_map(|(name, content)| parse(name, content, found))
        .collect();
    if objects.is_empty() && !found.has_errors() {
        let names = crate::base::text::list(manifests.iter().map(|(name, _)| name));
        found.push(
            Diagnostic::error(format!("there is no object in {names}"))
                .help("give a MachineConfig or a MachineConfiguration"),
        );
    }
    objects
}
