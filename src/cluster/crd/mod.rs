//! The three CustomResourceDefinitions.
//!
//! The schema of each `spec` comes from the shapes in `manifest`, and that of each `status` from the types here,
//! whose doc comments become `kubectl explain`.

mod check;
mod condition;
mod owner;
mod status;

use mcfgd_core::{
    manifest::ObjectKind,
    model::{GROUP, VERSION},
};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::object::plural;

pub use self::{
    check::Checker,
    condition::{Condition, ConditionType, Reason},
    owner::{check_owner, name, own_field},
    status::{
        ConfigStatus, ConfigurationStatus, Failure, HistoryEntry, KubeletKeys, LostCanaries,
        PoolConfiguration, PoolStatus, Trial,
    },
};

pub fn definition(kind: ObjectKind) -> Value {
    let mut schema = schema_of(kind);
    // Flux takes an object with no status for a healthy one.
    schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    let short_names: &[&str] = match kind {
        ObjectKind::MachineConfig => &["mc"],
        ObjectKind::MachineConfiguration | ObjectKind::Secret => &[],
        ObjectKind::MachineConfigPool => &["mcp"],
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name(kind)},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural(kind), "shortNames": short_names},
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns(kind),
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// What `kubectl get` shows.
fn columns(kind: ObjectKind) -> Vec<Value> {
    let column = |name, r#type, path: &str| json!({"name": name, "type": r#type, "jsonPath": path});
    let text = |name, path: &str| column(name, "string", path);
    let number = |name, path| column(name, "integer", path);
    let condition = |name, field| format!(".status.conditions[?(@.type==\"{name}\")].{field}");
    let status_of = |name| text(name, &condition(name, "status"));
    let role = format!(".metadata.labels.{}/role", GROUP.replace('.', "\\."));
    let mut columns = match kind {
        ObjectKind::MachineConfig => vec![
            text("Role", &role),
            status_of("Valid"),
            status_of("Ready"),
            status_of("Effective"),
            text("Pools", ".status.pools"),
            text("RenderedFor", ".spec.rendered.pool"),
        ],
        ObjectKind::MachineConfiguration => vec![status_of("Valid"), status_of("Ready")],
        ObjectKind::Secret => Vec::new(),
        ObjectKind::MachineConfigPool => vec![
            text("Config", ".status.configuration.name"),
            status_of("Updated"),
            status_of("Updating"),
            status_of("Degraded"),
            status_of("Effective"),
            number("Nodes", ".status.machineCount"),
            number("Up-to-date", ".status.updatedMachineCount"),
            number("Ready", ".status.readyMachineCount"),
            number("Failed", ".status.degradedMachineCount"),
            text("Phase", &condition("Updating", "reason")),
        ],
    };
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    if kind == ObjectKind::MachineConfigPool {
        columns.push(text("Waiting-for", ".status.waitingFor"));
    }
    columns
}

fn schema_of(kind: ObjectKind) -> Value {
    let mut schema = kind.schema();
    schema["properties"]["status"] = match kind {
        ObjectKind::MachineConfig => status_schema::<ConfigStatus>(),
        ObjectKind::MachineConfiguration => status_schema::<ConfigurationStatus>(),
        ObjectKind::MachineConfigPool => status_schema::<PoolStatus>(),
        ObjectKind::Secret => Value::Null,
    };
    schema
}

fn status_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings
        .with_transform(RecursiveTransform(structural))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Kubernetes wants one type for each field. It drops a null, which leaves the field absent.
fn structural(schema: &mut Schema) {
    schema.remove("title");
    schema.remove("default");
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(only) = types.iter().find(|name| *name != "null").cloned()
    {
        schema.insert("type".to_owned(), only);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}
