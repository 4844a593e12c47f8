//! From a kubeconfig to the settings of a client.
//!
//! The library's own way is not used, since it fails on a `NO_PROXY` that kubectl accepts.

use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Config,
    config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError},
};
use mcfgd_core::base::text::root_cause;
use rustls_pki_types::{CertificateDer, pem::PemObject};

use super::proxy;

/// The current context of a kubeconfig.
pub struct Loaded {
    pub config: Config,
    pub cluster: Cluster,
    /// The certificates and keys that it names, which may be rotated.
    pub files: Vec<PathBuf>,
}

/// The certificate in the kubeconfig at `path`, if it has one. Unlike a token, that is safe to show to any server.
pub fn client_certificate(path: &Path) -> Option<AuthInfo> {
    let user = load(Kubeconfig::read_from(path)).ok()?.config.auth_info;
    let has_one = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    has_one.then(|| AuthInfo {
        client_certificate: user.client_certificate,
        client_certificate_data: user.client_certificate_data,
        client_key: user.client_key,
        client_key_data: user.client_key_data,
        ..AuthInfo::default()
    })
}

/// No error quotes the file, which may hold a key.
pub fn load(file: Result<Kubeconfig, KubeconfigError>) -> Result<Loaded, String> {
    let file = file.map_err(|error| match error {
        KubeconfigError::Parse(_) => "it is not a valid kubeconfig".to_owned(),
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        error => format!("{error} ({})", root_cause(&error)),
    })?;
    let current = file.current_context.ok_or("it has no current-context")?;
    let context = file
        .contexts
        .into_iter()
        .find(|named| named.name == current)
        .and_then(|named| named.context);
    let context = context.ok_or(format!("it has no context named {current}"))?;
    let cluster = file
        .clusters
        .into_iter()
        .find(|named| named.name == context.cluster)
        .and_then(|named| named.cluster);
    let cluster = cluster.ok_or(format!("it has no cluster named {}", context.cluster))?;
    let user = file
        .auth_infos
        .into_iter()
        .find(|named| Some(&named.name) == context.user.as_ref());
    let user = user.and_then(|named| named.auth_info).unwrap_or_default();

    let server = cluster
        .server
        .as_deref()
        .and_then(|server| server.parse().ok());
    let mut config = Config::new(server.ok_or("its cluster has no valid server address")?);
    config.root_cert = authorities(&cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.proxy_url = proxy::for_server(&config.cluster_url, cluster.proxy_url.as_deref())?;
    let files = [
        &cluster.certificate_authority,
        &user.client_certificate,
        &user.client_key,
    ];
    let files = files.into_iter().flatten().map(PathBuf::from).collect();
    config.auth_info = user;
    Ok(Loaded {
        config,
        cluster,
        files,
    })
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, String> {
    let pem = match (
        &cluster.certificate_authority_data,
        &cluster.certificate_authority,
    ) {
        (Some(data), _) => {
            let unwrapped: String = data.split_whitespace().collect();
            BASE64_STANDARD
                .decode(unwrapped)
                .map_err(|_| "its certificate-authority-data is not base64")?
        }
        (None, Some(path)) => {
            fs::read(path).map_err(|cause| format!("cannot read {path}: {cause}"))?
        }
        (None, None) => return Ok(None),
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|der| der.map(|der| der.to_vec()));
    let certificates = certificates.collect::<Result<_, _>>();
    Ok(Some(certificates.map_err(
        |_| "its certificate authority is not valid PEM",
    )?))
}
