//! A node's one connection to the API server, and the name that it has there.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    client::Client,
    error::ApiError,
    node::{Name, NodeApi},
};

/// Everything that tells how to reach the API server, and who this node is.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub kubeconfig: PathBuf,
    /// The same, unless the settings name another.
    pub kubelet_kubeconfig: PathBuf,
    /// The `nodeName` setting.
    pub node_name: Option<String>,
    pub hostname_override: Option<String>,
    pub hostname: String,
}

pub struct Connection {
    identity: Identity,
    kept: Mutex<Option<NodeApi>>,
}

impl Connection {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            kept: Mutex::default(),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The same client each time, until its credentials are rotated, expire or are refused.
    pub async fn api(&self) -> Result<NodeApi, ApiError> {
        let mut kept = self.kept.lock().await;
        if let Some(api) = kept
            .as_ref()
            .filter(|api| api.client.has_valid_credentials())
        {
            return Ok(api.clone());
        }
        let client = Client::connect(&self.identity.kubeconfig).await?;
        let name = self.name(&client).await?;
        tracing::debug!("connected to the API server as the Node {}", name.as_str());
        Ok(kept.insert(NodeApi::new(client, name)).clone())
    }

    async fn name(&self, client: &Client) -> Result<Name, ApiError> {
        let identity = &self.identity;
        if let Some(name) = &identity.node_name {
            return Ok(Name::Known(name.clone()));
        }
        let mut name = name_in_credentials(client).await?;
        if name.is_none() && identity.kubelet_kubeconfig != identity.kubeconfig {
            name = name_in_kubeconfig(&identity.kubelet_kubeconfig).await;
        }
        // The kubelet trims and lowers these two as well.
        let tidy = |name: &String| name.trim().to_lowercase();
        let overridden = identity
            .hostname_override
            .as_ref()
            .map(tidy)
            .filter(|name| !name.is_empty());
        Ok(name
            .or(overridden)
            .map_or_else(|| Name::Guess(tidy(&identity.hostname)), Name::Known))
    }
}

/// The settings may name another kubeconfig because the kubelet's is of no use to mcfgd, so a failure is no fault.
async fn name_in_kubeconfig(kubeconfig: &Path) -> Option<String> {
    let name = async { name_in_credentials(&Client::connect(kubeconfig).await?).await };
    name.await
        .inspect_err(|error| tracing::debug!("{error}"))
        .ok()?
}

/// The server knows whose credentials these are, whether they are a certificate, a token or a plugin's.
async fn name_in_credentials(client: &Client) -> Result<Option<String>, ApiError> {
    let reviews = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let review = json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview" });
    match client
        .create::<Value>("ask for this node's name", reviews, &review)
        .await
    {
        Ok(answer) => {
            let user = answer
                .pointer("/status/userInfo/username")
                .and_then(Value::as_str);
            Ok(user
                .and_then(|user| user.strip_prefix("system:node:"))
                .map(str::to_owned))
        }
        // The server forbids the question, or is too old for it.
        Err(error)
            if error
                .status()
                .is_some_and(|status| matches!(status.code, 403 | 404)) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
