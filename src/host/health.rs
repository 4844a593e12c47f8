//! Whether something answers on the network, asked as the kubelet asks for a pod's probes.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use http::{Request, StatusCode, Uri, uri::PathAndQuery};
use kube::config::AuthInfo;
use mcfgd_core::base::text::root_cause;
use tokio::time::timeout;

/// A kubelet that has just started on a busy node can take seconds to answer.
const HEALTHZ_DEADLINE: Duration = Duration::from_secs(5);

/// Whether the kubelet's healthz endpoint answers 200. Why it does not makes no difference to the gate.
pub async fn answers(address: SocketAddr) -> bool {
    let url = format!("http://{address}/healthz");
    timeout(HEALTHZ_DEADLINE, get(&url, &BTreeMap::new())).await == Ok(Ok(StatusCode::OK))
}

/// The status of the answer. No proxy is used, and no certificate is checked. The caller sets the deadline.
pub async fn get(url: &str, headers: &BTreeMap<String, String>) -> Result<StatusCode, String> {
    get_as(AuthInfo::default(), url, headers).await
}

pub async fn get_as(
    user: AuthInfo,
    url: &str,
    headers: &BTreeMap<String, String>,
) -> Result<StatusCode, String> {
    let url = url.parse::<Uri>().map_err(|error| error.to_string())?;
    let mut request = Request::get(url.path_and_query().map_or("/", |path| path.as_str()));
    for (name, value) in headers {
        request = request.header(name, value);
    }
    let request = request
        .body(kube::client::Body::empty())
        .map_err(|error| error.to_string())?;

    let mut server = url.into_parts();
    server.path_and_query = Some(PathAndQuery::from_static("/"));
    // The API server's client does for any HTTP server, which spares the binary a second one.
    let mut config = kube::Config::new(Uri::from_parts(server).map_err(|error| error.to_string())?);
    config.auth_info = user;
    config.accept_invalid_certs = true;
    config.root_cert = Some(Vec::new());
    config.default_retry = false;
    let client = kube::Client::try_from(config).map_err(|error| error.to_string())?;
    let answer = client
        .send(request)
        .await
        .map_err(|error| root_cause(&error))?;
    Ok(answer.status())
}
