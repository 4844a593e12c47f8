//! The controller's writes. Each is conditional on what the controller saw, and returns what the server now holds.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::conditions::{Event, EventType};
use crate::{
    api::{ApiError, Change, Client, NODES},
    cluster::{
        annotations::{ASSIGNED_AT, DESIRED},
        object::{Key, Object, api_version, collection},
        view::{Stored, Update},
    },
};

pub struct Writer {
    pub client: Client,
}

impl Writer {
    pub async fn create(&self, key: &Key, document: &Value) -> Result<Update, ApiError> {
        let Key { kind, name } = key;
        let tried = format!("create the {kind} {name}");
        let object = self
            .client
            .create(&tried, &collection(*kind), document)
            .await?;
        tracing::info!("created the {kind} {name}");
        Ok(Update::Object(*kind, Change::Put(object)))
    }

    pub async fn delete(&self, key: &Key, stored: &Stored) -> Result<Update, ApiError> {
        let Key { kind, name } = key;
        let tried = format!("delete the {kind} {name}");
        let options = json!({"preconditions": {"uid": stored.uid}});
        self.client
            .delete(&tried, &collection(*kind), name, &options)
            .await?;
        tracing::info!("deleted the {kind} {name}, which no node needs");
        let mut gone = Object::default();
        gone.metadata.name.clone_from(name);
        gone.metadata.uid.clone_from(&stored.uid);
        Ok(Update::Object(*kind, Change::Gone(gone)))
    }

    /// Writes the status and then its events. It writes nothing if the object has this status already.
    pub async fn status(
        &self,
        key: &Key,
        stored: &Stored,
        status: &impl Serialize,
        events: &[Event],
    ) -> Result<Option<Update>, ApiError> {
        let Key { kind, name } = key;
        let status = without_nulls(json!(status));
        if status == stored.status {
            return Ok(None);
        }
        let body = json!({
            "apiVersion": api_version(),
            "kind": kind,
            "metadata": {"name": name, "resourceVersion": stored.version},
            "status": status,
        });
        let tried = format!("update the status of the {kind} {name}");
        let object = self
            .client
            .replace_status(&tried, &collection(*kind), name, &body)
            .await?;
        for event in events {
            self.event(key, stored, event).await;
        }
        Ok(Some(Update::Object(*kind, Change::Put(object))))
    }

    /// An event that cannot be stored is only logged, since the status says the same.
    async fn event(&self, key: &Key, stored: &Stored, event: &Event) {
        let Key { kind, name } = key;
        let reason = event.cause.reason.to_string();
        let message = &event.cause.message;
        match event.r#type {
            EventType::Warning => tracing::warn!("{kind} {name}: {reason}: {message}"),
            EventType::Normal => tracing::info!("{kind} {name}: {reason}: {message}"),
        }
        let subject =
            json!({"apiVersion": api_version(), "kind": kind, "name": name, "uid": stored.uid});
        let is_warning = event.r#type == EventType::Warning;
        if let Err(error) = self
            .client
            .event(subject, is_warning, &reason, message)
            .await
        {
            tracing::warn!("{error}");
        }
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
        let tried = format!("assign {rendering} to {node}");
        let patched = self.client.patch(&tried, NODES, node, &patch).await?;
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
