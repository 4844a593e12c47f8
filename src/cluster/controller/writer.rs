//! The controller's writes. Each is conditional on what the controller saw, and returns what the server now holds.

use jiff::Timestamp;
use mcfgd_api::{ApiError, Client, Delta, NODES};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    conditions::{Event, EventType},
    node_edit::NodeEdit,
};
use crate::{
    namespace::{Kind, NAMESPACE, RBAC, Resource},
    node::NodeInfo,
    object::{Key, Object, api_version, collection, without_nulls},
    requests::Requests,
    view::{Stored, Update},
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
        Ok(Update::Object(*kind, Delta::Put(object)))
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
        Ok(Update::Object(*kind, Delta::Gone(gone)))
    }

    pub async fn create_resource(&self, kind: Kind, document: &Value) -> Result<Update, ApiError> {
        let name = document["metadata"]["name"].as_str().unwrap_or_default();
        let tried = format!("create the {kind:?} {NAMESPACE}/{name}");
        let created = self
            .client
            .create(&tried, &kind.collection(), document)
            .await?;
        Ok(Update::Resource(kind, Delta::Put(created)))
    }

    /// Gives a Role or a RoleBinding the fields of `body`. It creates the object if there is none `before`.
    pub async fn put_rbac(
        &self,
        kind: Kind,
        name: &str,
        before: Option<&Resource>,
        mut body: Value,
    ) -> Result<Update, ApiError> {
        let Some(before) = before else {
            body["apiVersion"] = format!("{RBAC}/v1").into();
            body["kind"] = format!("{kind:?}").into();
            body["metadata"] = json!({"name": name});
            return self.create_resource(kind, &body).await;
        };
        body["metadata"] = json!({"resourceVersion": before.metadata.resource_version});
        let tried = format!("update the {kind:?} {NAMESPACE}/{name}");
        let patched = self
            .client
            .patch(&tried, &kind.collection(), name, &body)
            .await?;
        Ok(Update::Resource(kind, Delta::Put(patched)))
    }

    pub async fn delete_resource(&self, kind: Kind, old: &Resource) -> Result<Update, ApiError> {
        let name = &old.metadata.name;
        let tried = format!("delete the {kind:?} {NAMESPACE}/{name}");
        let options = json!({"preconditions": {"uid": old.metadata.uid}});
        self.client
            .delete(&tried, &kind.collection(), name, &options)
            .await?;
        Ok(Update::Resource(kind, Delta::Gone(old.clone())))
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
        let object: Object = self
            .client
            .replace_status(&tried, &collection(*kind), name, &body)
            .await?;
        if object.status != status {
            let remedy = "run `mcfgd cluster manifests | kubectl apply -f -`";
            tracing::warn!(
                "the API server dropped part of the status of {key}, so its CRD is out of date; {remedy}"
            );
        }
        for event in events {
            self.event(key, stored, event).await;
        }
        Ok(Some(Update::Object(*kind, Delta::Put(object))))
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

    /// Leaves the pool with only the `remaining` requests.
    pub async fn end_requests(
        &self,
        key: &Key,
        stored: &Stored,
        remaining: &Requests,
    ) -> Result<Update, ApiError> {
        let Key { kind, name } = key;
        let tried = format!("update the annotations of the pool {name}");
        let object = self
            .client
            .patch(
                &tried,
                &collection(*kind),
                name,
                &remaining.patch(&stored.version),
            )
            .await?;
        if remaining.rollback != stored.requests.rollback {
            tracing::info!(
                "ended the rollback of the pool {name}, since its objects no longer make what it undid"
            );
        }
        Ok(Update::Object(*kind, Delta::Put(object)))
    }

    /// `version` is the Node's `resourceVersion` as the controller saw it.
    pub async fn edit_node(
        &self,
        node: &NodeInfo,
        version: Option<&String>,
        edit: &NodeEdit,
    ) -> Result<Update, ApiError> {
        let name = &node.name;
        let patch = edit.patch(node, version, Timestamp::now());
        let tried = format!("update the Node {name}");
        let patched = self.client.patch(&tried, NODES, name, &patch).await?;
        match &edit.assign {
            Some(Some(rendering)) => tracing::info!("assigned {rendering} to {name}"),
            Some(None) => tracing::info!("withdrew the assignment of {name}"),
            None => {}
        }
        if edit.retry.is_some() {
            tracing::info!("told {name} to try again");
        }
        if edit.remove_taint {
            tracing::info!("removed the taint of {name}, which is configured");
        }
        Ok(Update::Node(Delta::Put(patched)))
    }
}
