//! The controller's writes. Each is conditional on what the controller saw, and returns what the server now holds.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::conditions::Event;
use crate::{
    api::{ApiError, Change, Client, Metadata, NODES},
    cluster::{
        annotations::{ASSIGNED_AT, DESIRED},
        catalog::Key,
        object::{Object, api_version, collection},
        view::{Stored, Update},
    },
    manifest::ObjectKind,
};

pub struct Writer(pub Client);

impl Writer {
    pub async fn create(
        &self,
        kind: ObjectKind,
        name: &str,
        document: &Value,
    ) -> Result<Update, ApiError> {
        let object = self
            .0
            .create(
                &format!("create the {kind} {name}"),
                &collection(kind),
                document,
            )
            .await?;
        tracing::info!("created the {kind} {name}");
        Ok(Update::Object(kind, Change::Put(object)))
    }

    pub async fn delete(&self, (kind, name): &Key, stored: &Stored) -> Result<Update, ApiError> {
        let options = json!({"preconditions": {"uid": stored.uid}});
        self.0
            .delete(
                &format!("delete the {kind} {name}"),
                &collection(*kind),
                name,
                &options,
            )
            .await?;
        tracing::info!("deleted the {kind} {name}, which no node needs");
        let metadata = Metadata {
            name: name.clone(),
            uid: stored.uid.clone(),
            ..Metadata::default()
        };
        Ok(Update::Object(
            *kind,
            Change::Gone(Object {
                metadata,
                ..Object::default()
            }),
        ))
    }

    /// Writes nothing if the object has this status already.
    pub async fn status(
        &self,
        (kind, name): &Key,
        stored: &Stored,
        status: &impl Serialize,
        events: &[Event],
    ) -> Result<Option<Update>, ApiError> {
        let status = without_nulls(json!(status));
        if status == stored.status {
            return Ok(None);
        }
        let metadata = json!({"name": name, "resourceVersion": stored.version});
        let body = json!({"apiVersion": api_version(), "kind": kind, "metadata": metadata, "status": status});
        let tried = format!("update the status of the {kind} {name}");
        let object = self
            .0
            .replace_status(&tried, &collection(*kind), name, &body)
            .await?;
        for event in events {
            if event.warning {
                tracing::warn!("{kind} {name}: {}: {}", event.reason, event.message);
            } else {
                tracing::info!("{kind} {name}: {}: {}", event.reason, event.message);
            }
            let subject =
                json!({"apiVersion": api_version(), "kind": kind, "name": name, "uid": stored.uid});
            if let Err(error) = self
                .0
                .event(subject, event.warning, &event.reason, &event.message)
                .await
            {
                tracing::warn!("{error}");
            }
        }
        Ok(Some(Update::Object(*kind, Change::Put(object))))
    }

    pub async fn assign(
        &self,
        node: &str,
        version: Option<&String>,
        rendering: &str,
    ) -> Result<Update, ApiError> {
        let annotations =
            json!({DESIRED: rendering, ASSIGNED_AT: format!("{:.0}", Timestamp::now())});
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
        let patched = self
            .0
            .patch(
                &format!("assign {rendering} to {node}"),
                NODES,
                node,
                &patch,
            )
            .await?;
        tracing::info!("assigned {rendering} to {node}");
        Ok(Update::Node(Change::Put(patched)))
    }
}

/// The server drops nulls, so this is the form in which a status comes back.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => map
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        plain => plain,
    }
}
