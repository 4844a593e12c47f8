//! Requests that always end, and errors that say what was tried.

use std::{error::Error, path::Path, time::Duration};

use kube::{
    api::{GetParams, ListParams, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
    core::{Request, Status},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::object::List;
use crate::base::text::printable;

/// Short, so that a server that is away delays a node's own work only a little.
const TIMEOUT: Duration = Duration::from_secs(5);
const FIELD_MANAGER: &str = "mcfgd";

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {tried}: {}", printable(.cause))]
pub struct ApiError {
    tried: String,
    cause: String,
    /// The server's refusal, if it answered.
    status: Option<Box<Status>>,
}

impl ApiError {
    pub fn new(tried: &str, cause: impl Into<String>) -> Self {
        Self {
            tried: tried.to_owned(),
            cause: cause.into(),
            status: None,
        }
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn status(&self) -> Option<&Status> {
        self.status.as_deref()
    }

    /// The API server's own word that the object is missing. A proxy's 404, or one for a path that is not served,
    /// names no object.
    pub fn is_not_found(&self) -> bool {
        let names_one = |status: &Status| {
            status
                .details
                .as_ref()
                .is_some_and(|details| !details.name.is_empty())
        };
        self.status().is_some_and(|status| {
            status.code == 404 && status.reason == "NotFound" && names_one(status)
        })
    }

    /// The object changed since it was read, or exists already.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(|status| status.code == 409)
    }
}

/// The innermost error, which is the one that says "connection refused".
fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

fn post() -> PostParams {
    PostParams {
        field_manager: Some(FIELD_MANAGER.to_owned()),
        ..PostParams::default()
    }
}

/// In each method, `collection` is a URL path such as `/api/v1/nodes`, and `tried` completes "cannot …".
#[derive(Clone)]
pub struct Client {
    pub(super) inner: kube::Client,
    server: String,
    timeout: Duration,
}

impl Client {
    /// Reads the kubeconfig and the certificates that it names. Nothing is sent yet.
    pub async fn connect(kubeconfig: &Path) -> Result<Self, ApiError> {
        Self::new(
            &format!("use the kubeconfig {}", kubeconfig.display()),
            Kubeconfig::read_from(kubeconfig),
        )
        .await
    }

    /// With the kubeconfig that kubectl would use.
    pub async fn connect_as_user() -> Result<Self, ApiError> {
        Self::new(
            "use the kubeconfig of $KUBECONFIG or ~/.kube/config",
            Kubeconfig::read(),
        )
        .await
    }

    async fn new(tried: &str, file: Result<Kubeconfig, KubeconfigError>) -> Result<Self, ApiError> {
        let unusable = |error| match error {
            // The parser quotes the lines around a fault, and they may hold a key.
            KubeconfigError::Parse(_) => ApiError::new(tried, "it is not a valid kubeconfig"),
            KubeconfigError::ReadConfig(cause, _) => ApiError::new(tried, cause.to_string()),
            error => ApiError::new(tried, format!("{error} ({})", root_cause(&error))),
        };
        let file = file.map_err(unusable)?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
            .await
            .map_err(unusable)?;
        // Callers retry. The library would sit on the 429 with which a budget refuses an eviction.
        config.default_retry = false;
        config.connect_timeout = Some(TIMEOUT);
        let server = config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned();
        let inner = kube::Client::try_from(config)
            .map_err(|error| ApiError::new(tried, error.to_string()))?;
        Ok(Self {
            inner,
            server,
            timeout: TIMEOUT,
        })
    }

    /// For answers that are large, or that the server is slow to give.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        tried: &str,
        collection: &str,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let request = Request::new(collection).get(name, &GetParams::default());
        match self
            .read(
                tried,
                request.map(|request| self.inner.request_text(request)),
            )
            .await
        {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        tried: &str,
        collection: &str,
        params: &ListParams,
    ) -> Result<List<T>, ApiError> {
        self.read(
            tried,
            Request::new(collection)
                .list(params)
                .map(|request| self.inner.request_text(request)),
        )
        .await
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        tried: &str,
        collection: &str,
        body: &Value,
    ) -> Result<T, ApiError> {
        let request = Request::new(collection).create(&post(), body.to_string().into_bytes());
        self.read(
            tried,
            request.map(|request| self.inner.request_text(request)),
        )
        .await
    }

    /// A JSON merge patch. One that holds `metadata.resourceVersion` fails if the object has changed since.
    pub async fn patch<T: DeserializeOwned>(
        &self,
        tried: &str,
        collection: &str,
        name: &str,
        patch: &Value,
    ) -> Result<T, ApiError> {
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        let request = Request::new(collection).patch(name, &params, &Patch::Merge(patch));
        self.read(
            tried,
            request.map(|request| self.inner.request_text(request)),
        )
        .await
    }

    pub async fn replace_status<T: DeserializeOwned>(
        &self,
        tried: &str,
        collection: &str,
        name: &str,
        body: &Value,
    ) -> Result<T, ApiError> {
        let request = Request::new(collection).replace_subresource(
            "status",
            name,
            &post(),
            body.to_string().into_bytes(),
        );
        self.read(
            tried,
            request.map(|request| self.inner.request_text(request)),
        )
        .await
    }

    /// An object that has gone already is no fault.
    pub async fn delete(
        &self,
        tried: &str,
        collection: &str,
        name: &str,
        options: &Value,
    ) -> Result<(), ApiError> {
        let request = Request::new(collection).delete(name, &Default::default());
        let call = request.map(|request| {
            self.inner
                .request_text(request.map(|_| options.to_string().into_bytes()))
        });
        match self.read(tried, call).await {
            Err(error) if !error.is_not_found() => Err(error),
            Ok(serde::de::IgnoredAny) | Err(_) => Ok(()),
        }
    }

    /// Parses the answer here because the library logs one that it cannot parse, and it may hold secrets.
    async fn read<T: DeserializeOwned>(
        &self,
        tried: &str,
        call: Result<impl Future<Output = kube::Result<String>>, kube::core::request::Error>,
    ) -> Result<T, ApiError> {
        let text = self.finish(tried, call).await?;
        serde_json::from_str(&text).map_err(|error| {
            ApiError::new(
                tried,
                format!(
                    "the answer has an unexpected form at byte {}",
                    error.column()
                ),
            )
        })
    }

    pub(super) async fn finish<T>(
        &self,
        tried: &str,
        call: Result<impl Future<Output = kube::Result<T>>, kube::core::request::Error>,
    ) -> Result<T, ApiError> {
        let call = call.map_err(|error| ApiError::new(tried, error.to_string()))?;
        match tokio::time::timeout(self.timeout, call).await {
            Ok(result) => result.map_err(|error| self.failure(tried, error)),
            Err(_) => Err(ApiError::new(
                tried,
                format!(
                    "{} did not answer within {} s",
                    self.server,
                    self.timeout.as_secs()
                ),
            )),
        }
    }

    pub(super) fn failure(&self, tried: &str, error: kube::Error) -> ApiError {
        match error {
            kube::Error::Api(status) => {
                // Only the API server's own refusals have details, and a proxy's text may say nothing by itself.
                let cause = match status.code {
                    404 | 502.. if status.details.is_none() => {
                        format!(
                            "{} answered {}: {}",
                            self.server, status.code, status.message
                        )
                    }
                    _ => status.message.clone(),
                };
                ApiError {
                    tried: tried.to_owned(),
                    cause,
                    status: Some(status),
                }
            }
            error => ApiError::new(tried, format!("{}: {}", self.server, root_cause(&error))),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    /// Reads a Node from a server that answers 404 with `body`.
    async fn get_404(body: &str) -> Result<Option<Value>, ApiError> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(
            format!("http://{}", listener.local_addr().unwrap())
                .parse()
                .unwrap(),
        );
        let client = Client {
            inner: config.try_into().unwrap(),
            server: "server".to_owned(),
            timeout: TIMEOUT,
        };
        let serve = async {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            while !lines.next_line().await.unwrap().unwrap().is_empty() {}
            let answer = format!(
                "HTTP/1.1 404 Not Found\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            lines.get_mut().write_all(answer.as_bytes()).await.unwrap();
        };
        tokio::join!(client.get("read it", "/api/v1/nodes", "a"), serve).0
    }

    #[tokio::test]
    async fn only_the_api_server_can_say_that_an_object_is_missing() {
        let status = |details| {
            format!(
                r#"{{"status": "Failure", "reason": "NotFound", "code": 404, "details": {details}}}"#
            )
        };
        assert_eq!(
            get_404(&status(r#"{"name": "a", "kind": "nodes"}"#))
                .await
                .unwrap(),
            None
        );
        // The last is the API server's answer to a path that it does not serve.
        for body in ["404 page not found", "", r#"{"code": 404}"#, &status("{}")] {
            assert!(get_404(body).await.is_err(), "{body}");
        }
        assert_eq!(
            get_404("no route").await.unwrap_err().to_string(),
            "cannot read it: server answered 404: no route"
        );
    }

    #[tokio::test]
    async fn a_broken_kubeconfig_is_named_and_never_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            "users: [{name: me, user: {token: hunter2}\nclusters: 3\n",
        )
        .unwrap();
        let message = Client::connect(file.path())
            .await
            .err()
            .unwrap()
            .to_string();
        assert_eq!(
            message,
            format!(
                "cannot use the kubeconfig {}: it is not a valid kubeconfig",
                file.path().display()
            )
        );
    }
}
