//! A kubeconfig's credential plugin. The library would run it on the daemon's thread, with no deadline.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use kube::config::{Cluster, ExecConfig};
use mcfgd_host::program::{self, Command};
use serde::Deserialize;
use serde_json::{Value, json};

use super::kubeconfig::Loaded;

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Answer {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// Replaces the plugin, if there is one, with the credential that it prints. Returns when that expires.
pub async fn resolve(loaded: &mut Loaded) -> Result<Option<Timestamp>, String> {
    let user = &mut loaded.config.auth_info;
    let Some(plugin) = user.exec.take() else {
        return Ok(None);
    };
    let name = plugin
        .command
        .as_deref()
        .ok_or("its credential plugin has no command")?;
    let credential = run(name, &plugin, &loaded.cluster).await;
    let credential =
        credential.map_err(|cause| format!("its credential plugin {name} failed: {cause}"))?;
    user.token = credential.token.map(Into::into);
    if let (Some(certificate), Some(key)) = (
        credential.client_certificate_data,
        credential.client_key_data,
    ) {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    }
    Ok(credential.expiration_timestamp)
}

/// What the plugin prints may be a secret, so none of it is quoted.
async fn run(name: &str, plugin: &ExecConfig, cluster: &Cluster) -> Result<Credential, String> {
    let mut command = Command::new(name);
    command.args(plugin.args.iter().flatten());
    command.envs(
        plugin
            .env
            .iter()
            .flatten()
            .filter_map(|pair| pair.get("name").zip(pair.get("value"))),
    );
    command.env("KUBERNETES_EXEC_INFO", request(plugin, cluster).to_string());
    let output = program::run(&mut command, DEADLINE)
        .await
        .map_err(|cause| cause.to_string())?;
    if !output.status.success() {
        return Err(format!("it ended with {}", output.status));
    }
    let answer = serde_json::from_slice::<Answer>(&output.stdout);
    Ok(answer
        .map_err(|_| "it did not print an ExecCredential in JSON")?
        .status)
}

fn request(plugin: &ExecConfig, cluster: &Cluster) -> Value {
    let mut spec = json!({ "interactive": false });
    if plugin.provide_cluster_info {
        let mut extensions = cluster.extensions.iter().flatten();
        let own = extensions.find(|named| named.name == "client.authentication.k8s.io/exec");
        spec["cluster"] = json!({
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "certificate-authority-data": cluster.certificate_authority_data,
            "config": own.map(|named| &named.extension),
        });
    }
    json!({ "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec })
}
