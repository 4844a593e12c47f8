//! A rendering as a node gets it: gzipped, with the values of its Secrets, in Secrets that only its pool can read.
//!
//! The first part has the rendering's name, and says how many parts there are. The others end in `.1`, `.2` and so on.

use std::time::Duration;

use mcfgd_api::{ApiError, Client};
use mcfgd_core::{
    base::{Content, Diagnostic},
    model::Rendering,
};
use serde_json::{Value, json};

use super::{
    namespace::{Kind, NAMESPACE, Namespace, RENDERING_TYPE, Resource},
    rendered,
};

/// A Secret holds 1 MiB.
const PART_BYTES: usize = 1_000_000;
const MOST_PARTS: usize = 8;
pub(crate) const LARGEST: usize = MOST_PARTS * PART_BYTES;
const KEY: &str = "rendering.gz";
/// Each part has these annotations.
const RENDERING: &str = "machineconfiguration.alauda.io/rendering";
const PARTS: &str = "machineconfiguration.alauda.io/parts";
/// The Role is written just before the assignment, and an API server's authorizer may be a moment behind.
const DENIALS: usize = 10;
const DENIAL_PAUSE: Duration = Duration::from_millis(200);

fn part_name(rendering: &str, index: usize) -> String {
    match index {
        0 => rendering.to_owned(),
        _ => format!("{rendering}.{index}"),
    }
}

fn count_parts(first: &Resource) -> usize {
    let count = first.metadata.annotation(PARTS);
    let count = count.and_then(|count| count.parse().ok());
    count.unwrap_or(1).clamp(1, MOST_PARTS)
}

/// The Secrets to create, in order. The first part comes last, so that it shows that the others are there.
pub(crate) fn documents(rendering: &str, gzip: &[u8]) -> Vec<Value> {
    let parts = gzip.chunks(PART_BYTES);
    let annotations = json!({RENDERING: rendering, PARTS: parts.len().to_string()});
    let document = |(index, bytes): (usize, &[u8])| {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": part_name(rendering, index), "annotations": annotations},
            "type": RENDERING_TYPE,
            "immutable": true,
            "data": {KEY: Content::from(bytes.to_vec())},
        })
    };
    parts.enumerate().rev().map(document).collect()
}

/// Every part that the API server has, with its rendering's name.
pub(crate) fn parts(namespace: &Namespace) -> impl Iterator<Item = (&str, &Resource)> {
    let secrets = namespace.all(Kind::Secret);
    secrets
        .filter(|secret| secret.r#type == RENDERING_TYPE)
        .filter_map(|secret| Some((secret.metadata.annotation(RENDERING)?, secret)))
}

/// The names of a rendering's Secrets, if all of them are there.
pub(crate) fn secret_names(namespace: &Namespace, rendering: &str) -> Option<Vec<String>> {
    let part = |name: &str| {
        let secret = namespace.get(Kind::Secret, name);
        secret.filter(|secret| secret.r#type == RENDERING_TYPE)
    };
    let names = (0..count_parts(part(rendering)?)).map(|index| part_name(rendering, index));
    names.map(|name| part(&name).map(|_| name)).collect()
}

/// Whether all of the rendering's Secrets are there.
pub(crate) fn is_delivered(namespace: &Namespace, rendering: &str) -> bool {
    secret_names(namespace, rendering).is_some()
}

/// The outer error is the API server's and may pass. The inner one says what is wrong with the rendering.
pub async fn fetch(client: &Client, name: &str) -> Result<Result<Rendering, Diagnostic>, ApiError> {
    if let Err(refusal) = rendered::check_name(name) {
        return Ok(Err(refusal));
    }
    let first = fetch_part(client, name).await?;
    let bytes = |part: &Resource| part.data.get(KEY).cloned().unwrap_or_default();
    let mut gzip = bytes(&first).to_vec();
    for index in 1..count_parts(&first) {
        let part = fetch_part(client, &part_name(name, index)).await?;
        gzip.extend_from_slice(&bytes(&part));
    }
    Ok(rendered::open("Secret", name, &gzip))
}

async fn fetch_part(client: &Client, name: &str) -> Result<Resource, ApiError> {
    let tried = format!("fetch the Secret {NAMESPACE}/{name}");
    let collection = Kind::Secret.collection();
    let mut denials = 0;
    loop {
        match client.get(&tried, &collection, name).await {
            Err(error) if error.is_forbidden() && denials < DENIALS => denials += 1,
            answer => return answer?.ok_or_else(|| ApiError::new(&tried, "it does not exist")),
        }
        tokio::time::sleep(DENIAL_PAUSE).await;
    }
}
