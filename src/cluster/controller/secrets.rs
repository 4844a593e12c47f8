//! The controller's work with Secrets: it takes values from the operators', and writes its own.

use mcfgd_api::ApiError;
use mcfgd_core::{
    base::{Content, Diagnostic, Diagnostics},
    model::Rendering,
    render::{self, HASH_KEY_BYTES},
};
use serde_json::json;

use super::writer::Writer;
use crate::{
    delivery,
    namespace::{HASH_KEY, Kind, NAMESPACE, Namespace},
    view::Update,
};

const KEY: &str = "key";

pub fn add_values(namespace: &Namespace, rendering: &mut Rendering, found: &mut Diagnostics) {
    let hash_key = namespace.get(Kind::Secret, HASH_KEY);
    let hash_key = hash_key.and_then(|secret| secret.data.get(KEY));
    let Some(hash_key) = hash_key.filter(|key| key.len() == HASH_KEY_BYTES) else {
        let fault = format!("the controller's Secret {NAMESPACE}/{HASH_KEY} is missing or damaged");
        let remedy = "delete it if it is there, and see the controller's log if no new one appears";
        return found.push(Diagnostic::error(fault).help(remedy));
    };
    let home = format!("the namespace {NAMESPACE}");
    render::add_secrets(rendering, &namespace.secrets(), &home, hash_key, found);
}

/// Does nothing if there is one.
pub async fn create_hash_key(
    namespace: &Namespace,
    writer: &Writer,
) -> Result<Option<Update>, ApiError> {
    if namespace.get(Kind::Secret, HASH_KEY).is_some() {
        return Ok(None);
    }
    let mut key = vec![0; HASH_KEY_BYTES];
    getrandom::fill(&mut key).map_err(|error| ApiError::new("make a key", error.to_string()))?;
    let document = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": HASH_KEY},
        "immutable": true,
        "data": {KEY: Content::from(key)},
    });
    let created = writer.create_resource(Kind::Secret, &document).await;
    created.map(Some)
}

/// Creates a rendering's Secrets, and adds the server's answers to `answers`. Parts that are left from before go
/// first: the same rendering can have other bytes, as after an object was renamed.
pub async fn deliver(
    rendering: &str,
    gzip: &[u8],
    namespace: &Namespace,
    writer: &Writer,
    answers: &mut Vec<Update>,
) -> Result<(), ApiError> {
    for (_, part) in delivery::parts(namespace).filter(|(name, _)| *name == rendering) {
        answers.push(writer.delete_resource(Kind::Secret, part).await?);
    }
    for document in delivery::documents(rendering, gzip) {
        answers.push(writer.create_resource(Kind::Secret, &document).await?);
    }
    Ok(())
}
