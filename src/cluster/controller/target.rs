//! A pool's target: what its objects render to now, and getting that stored in the API server.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mcfgd_api::ApiError;
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    manifest::ObjectKind,
    model::Rendering,
};
use serde_json::Value;
use tokio::time::Instant;

use super::{conditions::Cause, secrets, writer::Writer};
use crate::{
    crd::{PoolConfiguration, Reason},
    delivery,
    object::Key,
    outline::Outline,
    rendered,
    requests::Rollback,
    view::{Update, View},
};

/// How long before a rendered object that the server rejected is sent again.
const RESEND_AFTER: Duration = Duration::from_secs(10);
const PAYLOAD_TOO_LARGE: u16 = 413;

pub struct Target {
    pub configuration: PoolConfiguration,
    pub origins: Origins,
    /// The rendered MachineConfig, ready to be sent.
    document: Value,
    /// What the nodes get.
    gzip: Vec<u8>,
    pub rejection: Option<Rejection>,
}

/// Which objects a pool has now. Its stored rendering names those that it was first made from, since renaming an
/// object changes no rendering.
#[derive(Default)]
pub struct Origins {
    pub sources: BTreeSet<String>,
    pub by_path: BTreeMap<HostPath, String>,
}

/// The API server did not store the rendered object, or its Secrets.
pub struct Rejection {
    pub cause: Cause,
    pub resend_at: Instant,
}

impl Target {
    /// The error is why the pool must stay on its last rendering.
    pub fn new(rendering: Result<Rendering, Diagnostics>) -> Result<Self, Cause> {
        let rendering = rendering.map_err(|found| Cause::new(Reason::Refused, found.summary()))?;
        let too_large = |error: Diagnostic| Cause::new(Reason::TooLarge, error.to_string());
        let document = rendered::pack(&rendering).map_err(too_large)?;
        let gzip = match rendered::gzip_in(&document["spec"]) {
            Some(gzip) if !rendering.has_secrets() => gzip,
            _ => rendered::zip_with_secrets(&rendering, delivery::LARGEST).map_err(too_large)?,
        };
        let by_path = rendering
            .origins()
            .map(|(path, origin)| (path.clone(), origin.object.clone()));
        let origins = Origins {
            sources: rendering.sources(),
            by_path: by_path.collect(),
        };
        let configuration = PoolConfiguration {
            name: rendering.name,
            source: rendering.objects,
            verified_at: None,
        };
        Ok(Self {
            configuration,
            origins,
            document,
            gzip,
            rejection: None,
        })
    }

    /// The rendering, unless the server has rejected it.
    pub fn stored(&self) -> Result<&PoolConfiguration, &Cause> {
        match &self.rejection {
            Some(rejection) => Err(&rejection.cause),
            None => Ok(&self.configuration),
        }
    }

    /// Creates what is missing of the rendered object and its Secrets, and returns the server's answers.
    pub async fn store(&mut self, view: &View, writer: &Writer) -> Vec<Update> {
        let mut answers = Vec::new();
        let name = &self.configuration.name;
        let is_delivered = delivery::is_delivered(&view.namespace, name);
        let is_too_soon = |rejection: &Rejection| Instant::now() < rejection.resend_at;
        let is_stored = is_delivered && view.has_rendering(name);
        if !is_stored && self.rejection.as_ref().is_some_and(is_too_soon) {
            return answers;
        }
        let create = async {
            if !view.has_rendering(name) {
                let key = Key::new(ObjectKind::MachineConfig, name);
                answers.push(writer.create(&key, &self.document).await?);
            }
            if !is_delivered {
                secrets::deliver(name, &self.gzip, &view.namespace, writer, &mut answers).await?;
            }
            Ok::<_, ApiError>(())
        };
        self.rejection = create.await.err().map(|error| {
            // `pack` knows etcd's default limit. A lower one comes back as a plain 500, whose message is passed on.
            let reason = match error.status() {
                Some(status) if status.code == PAYLOAD_TOO_LARGE => Reason::TooLarge,
                _ => Reason::NotStored,
            };
            Rejection {
                cause: Cause::new(reason, error.to_string()),
                resend_at: Instant::now() + RESEND_AFTER,
            }
        });
        answers
    }
}

/// The rendering that a rollback holds its pool at. `outline` is that rendering's, if the API server has it.
pub fn rolled_back(
    pool: &str,
    rollback: &Rollback,
    outline: Option<&Outline>,
) -> Result<PoolConfiguration, Cause> {
    match outline.map(|outline| &outline.rendering) {
        Some(rendering) if rendering.role == pool => Ok(PoolConfiguration {
            name: rendering.name.clone(),
            source: rendering.objects.clone(),
            verified_at: None,
        }),
        _ => {
            let to = &rollback.to;
            let remedy = format!("`mcfgd cluster release {pool}` ends the rollback");
            let message = format!("the pool has no rendering {to} to go back to; {remedy}");
            Err(Cause::new(Reason::NoSuchRendering, message))
        }
    }
}
