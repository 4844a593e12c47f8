//! Requests that always end.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use kube::{
    api::{GetParams, ListParams, Patch, PatchParams, PostParams},
    config::Kubeconfig,
    core::Request,
};
use mcfgd_core::base::text::root_cause;
use mcfgd_host::facts::FileVersion;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{error::ApiError, kubeconfig, object::List, plugin};

/// Short, so that a server that is away delays a node's own work only a little.
const TIMEOUT: Duration = Duration::from_secs(5);
const FIELD_MANAGER: &str = "mcfgd";

/// A credential is renewed this long before it expires, so that no request is sent with one that just has.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_secs(10);

/// What tells that a client's credentials are no longer good.
#[derive(Default)]
struct Validity {
    files: Vec<(PathBuf, Option<FileVersion>)>,
    expires: Option<Timestamp>,
    was_refused: AtomicBool,
}

fn version_of(path: &Path) -> Option<FileVersion> {
    FileVersion::of(path).ok()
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
    validity: Arc<Validity>,
}

impl Client {
    /// Reads the kubeconfig and the certificates that it names, and runs its plugin. Nothing is sent yet.
    pub async fn connect(path: &Path) -> Result<Self, ApiError> {
        let unusable =
            |cause| ApiError::new(&format!("use the kubeconfig {}", path.display()), cause);
        // Each version is taken before its file is read, so that a rotation in between is noticed.
        let mut files = vec![(path.to_owned(), version_of(path))];
        let mut loaded = kubeconfig::load(Kubeconfig::read_from(path)).map_err(unusable)?;
        files.extend(
            loaded
                .files
                .iter()
                .map(|file| (file.clone(), version_of(file))),
        );
        let expires = plugin::resolve(&mut loaded).await.map_err(unusable)?;
        Self::new(
            loaded.config,
            Validity {
                files,
                expires,
                ..Validity::default()
            },
        )
        .map_err(unusable)
    }

    /// With the kubeconfig that kubectl would use. Its plugin may ask the user to log in, so it has no deadline.
    pub async fn connect_as_user() -> Result<Self, ApiError> {
        let unusable =
            |cause| ApiError::new("use the kubeconfig of $KUBECONFIG or ~/.kube/config", cause);
        let loaded = kubeconfig::load(Kubeconfig::read()).map_err(unusable)?;
        Self::new(loaded.config, Validity::default()).map_err(unusable)
    }

    /// With the ServiceAccount of the pod that this process runs in. The library renews its token.
    pub fn connect_in_pod() -> Result<Self, ApiError> {
        let unusable = |cause| ApiError::new("use the pod's ServiceAccount", cause);
        let config = kube::Config::incluster().map_err(|error| unusable(error.to_string()))?;
        Self::new(config, Validity::default()).map_err(unusable)
    }

    fn new(mut config: kube::Config, validity: Validity) -> Result<Self, String> {
        // Callers retry. The library would sit on the 429 with which a budget refuses an eviction.
        config.default_retry = false;
        config.connect_timeout = Some(TIMEOUT);
        let server = config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned();
        let inner = kube::Client::try_from(config).map_err(|error| error.to_string())?;
        Ok(Self {
            inner,
            server,
            timeout: TIMEOUT,
            validity: Arc::new(validity),
        })
    }

    /// False once it is time to connect anew.
    pub(crate) fn has_valid_credentials(&self) -> bool {
        let Validity {
            files,
            expires,
            was_refused,
        } = &*self.validity;
        !was_refused.load(Ordering::Relaxed)
            && expires.is_none_or(|expires| Timestamp::now() + RENEWAL_MARGIN < expires)
            && files
                .iter()
                .all(|(path, version)| version_of(path) == *version)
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
                if status.code == 401 {
                    self.validity.was_refused.store(true, Ordering::Relaxed);
                }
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
                ApiError::refused(tried, cause, status)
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
            validity: Arc::default(),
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
