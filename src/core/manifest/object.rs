//! An object of one of the three kinds or a Secret, and the form in which `apply -f` stores it.

use std::{collections::BTreeMap, fmt, sync::LazyLock};

use serde::Serialize;

use super::{
    configuration::{self, MachineConfiguration},
    declared::DeclaredBody,
    machine_config::{self, MachineConfig},
    pool::{self, Pool},
    source::Source,
};
use crate::{
    base::{Diagnostic, Place},
    model::{Filling, Placeholder, SecretData},
    yaml::{self, Element, Shape, Value},
};

/// kubectl's copy of the whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[allow(clippy::enum_variant_names, reason = "these are the names of the API")]
pub enum ObjectKind {
    MachineConfig,
    MachineConfiguration,
    MachineConfigPool,
    /// Only in a node's manifest folder.
    Secret,
}

impl ObjectKind {
    /// mcfgd's own kinds, each of which has a CRD.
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
            Self::Secret => "Secret",
        }
    }

    pub(super) fn shape(self) -> &'static Shape {
        static CONFIG: LazyLock<Shape> = LazyLock::new(machine_config::shape);
        static CONFIGURATION: LazyLock<Shape> = LazyLock::new(configuration::shape);
        static POOL: LazyLock<Shape> = LazyLock::new(pool::shape);
        static SECRET: LazyLock<Shape> = LazyLock::new(Shape::not_in_api);
        match self {
            Self::Secret => &SECRET,
            Self::MachineConfig => &CONFIG,
            Self::MachineConfiguration => &CONFIGURATION,
            Self::MachineConfigPool => &POOL,
        }
    }

    /// The OpenAPI schema of an object, without its status.
    pub fn schema(self) -> serde_json::Value {
        self.shape().schema()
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
    Secret(SecretData),
}

#[derive(Clone)]
pub struct Object {
    pub kind: ObjectKind,
    /// A Kubernetes name, and so safe in a file name.
    pub name: String,
    /// Where the name stands.
    pub place: Place,
    pub labels: BTreeMap<String, String>,
    pub role: Option<String>,
    pub spec: Spec,
    /// What refuses the object when it is rendered, unless it is in use as it is.
    pub slips: Vec<Diagnostic>,
    /// The document.
    pub node: Element,
}

/// Leaves out the document, which may hold secrets.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} at {}", self.kind, self.name, self.place)
    }
}

impl Object {
    /// The names of the Secrets that its files come from.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.contents().filter_map(|source| match &source.filling {
            Some(Filling::Secret(secret)) => Some(secret.name.as_str()),
            _ => None,
        })
    }

    /// Those of all its templates.
    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.contents().flat_map(Source::placeholders)
    }

    fn contents(&self) -> impl Iterator<Item = &Source> {
        let entries = match &self.spec {
            Spec::Config(config) => config.entries.as_slice(),
            _ => &[],
        };
        entries.iter().filter_map(|entry| match &entry.body {
            DeclaredBody::File { contents, .. } => contents.as_ref(),
            _ => None,
        })
    }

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

/// Keeps only the `wanted` pairs of a map. Returns whether any is left.
fn keep(node: &mut Element, mut wanted: impl FnMut(&str, &mut Element) -> bool) -> bool {
    let Value::Map(pairs) = &mut node.value else {
        return false;
    };
    pairs.retain_mut(|(key, node)| wanted(&key.name, node));
    !pairs.is_empty()
}
