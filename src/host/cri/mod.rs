//! The container runtime, asked over the socket that the kubelet uses. Nothing here changes anything.

mod messages;

use std::{error::Error, time::Duration};

use http::uri::PathAndQuery;
use mcfgd_core::base::{
    HostPath,
    text::{printable, shorten},
};
use prost::Message;
use serde_json::Value;
use tokio::{net::UnixStream, time::timeout};
use tonic::{
    Code, Request,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use self::messages::*;

const DEADLINE: Duration = Duration::from_secs(5);
/// As for the kubelet. A node with many pods gives long lists.
const LARGEST_ANSWER: usize = 16 << 20;
const LONGEST_QUOTE: usize = 500;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CriError {
    #[error("nothing listens on {0}")]
    Absent(String),
    /// containerd answers so when its CRI plugin is disabled, or has failed to load.
    #[error("it does not serve the CRI ({0})")]
    NotServed(String),
    /// This may pass, as while a runtime reads its state after a start.
    #[error("{0}")]
    Other(String),
}

/// Each is `Err` with the runtime's reason if that part is not ready.
pub struct Readiness {
    pub runtime: Result<(), String>,
    pub network: Result<(), String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ContainerState {
    NotYet,
    Started,
    Failed { reason: String, times: usize },
}

#[derive(Clone)]
pub struct Cri {
    socket: String,
    channel: Channel,
}

impl Cri {
    pub async fn connect(socket: &HostPath) -> Result<Self, CriError> {
        let socket = socket.to_string();
        let connect = async {
            Endpoint::from_shared(format!("unix://{socket}"))?
                .connect()
                .await
        };
        match timeout(DEADLINE, connect).await {
            Ok(Ok(channel)) => Ok(Self { socket, channel }),
            Ok(Err(_)) => Err(CriError::Absent(socket)),
            Err(_) => Err(silence()),
        }
    }

    /// The process that listens on the socket.
    pub async fn pid(&self) -> Option<u32> {
        let peer = UnixStream::connect(&self.socket)
            .await
            .ok()?
            .peer_cred()
            .ok()?;
        peer.pid()?.try_into().ok()
    }

    pub async fn readiness(&self) -> Result<Readiness, CriError> {
        let answer: StatusResponse = self
            .call(
                "/runtime.v1.RuntimeService/Status",
                StatusRequest::default(),
            )
            .await?;
        let condition = |name| match answer
            .status
            .conditions
            .iter()
            .find(|condition| condition.r#type == name)
        {
            Some(Condition { status: true, .. }) => Ok(()),
            Some(Condition {
                reason, message, ..
            }) => Err(quote(&format!("{reason}: {message}"))),
            None => Err(format!("it does not report {name}")),
        };
        Ok(Readiness {
            runtime: condition("RuntimeReady"),
            network: condition("NetworkReady"),
        })
    }

    /// An image that is on the node, and that does nothing but wait: the one that pods' sandboxes are made from.
    pub async fn idle_image(&self) -> Result<Option<String>, CriError> {
        let verbose = StatusRequest { verbose: true };
        let status: StatusResponse = self
            .call("/runtime.v1.RuntimeService/Status", verbose)
            .await?;
        let config = status
            .info
            .get("config")
            .and_then(|json| serde_json::from_str::<Value>(json).ok());
        let configured = config
            .as_ref()
            .and_then(|config| config["sandboxImage"].as_str());
        let images: Images = self.call("/runtime.v1.ImageService/ListImages", ()).await?;
        let names = images
            .items
            .into_iter()
            .flat_map(|image| image.tags.into_iter().chain(image.digests));
        Ok(choose_image(configured, names.collect()))
    }

    pub async fn running_pods(&self) -> Result<usize, CriError> {
        Ok(self.sandboxes().await?.len())
    }

    /// Whether a pod runs on the pod network.
    pub async fn uses_pod_network(&self) -> Result<bool, CriError> {
        for Sandbox { id, .. } in self.sandboxes().await? {
            let answer = self
                .call("/runtime.v1.RuntimeService/PodSandboxStatus", ById { id })
                .await;
            // A sandbox may have gone since it was listed.
            if answer.is_ok_and(|it: SandboxStatusResponse| {
                it.status.linux.namespaces.options.network != NAMESPACE_OF_NODE
            }) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How the container of this name stands, over all of the kubelet's attempts to start it.
    pub async fn container(&self, name: &str) -> Result<ContainerState, CriError> {
        let labels = [("io.kubernetes.container.name".to_owned(), name.to_owned())].into();
        let request = ListContainersRequest {
            filter: ContainerFilter { labels },
        };
        let attempts: Containers = self
            .call("/runtime.v1.RuntimeService/ListContainers", request)
            .await?;
        let mut failures = Vec::new();
        for attempt in attempts.items {
            let ContainerStatusResponse { status } = self
                .call("/runtime.v1.RuntimeService/ContainerStatus", attempt)
                .await?;
            match (status.state, status.exit_code) {
                (CONTAINER_RUNNING, _) | (CONTAINER_EXITED, 0) => {
                    return Ok(ContainerState::Started);
                }
                (CONTAINER_EXITED, code) => {
                    failures.push(quote(
                        format!("{}, status {code}. {}", status.reason, status.message).trim(),
                    ));
                }
                _ => {}
            }
        }
        let times = failures.len();
        Ok(failures
            .pop()
            .map_or(ContainerState::NotYet, |reason| ContainerState::Failed {
                reason,
                times,
            }))
    }

    /// Those that are ready.
    async fn sandboxes(&self) -> Result<Vec<Sandbox>, CriError> {
        let all: Sandboxes = self
            .call("/runtime.v1.RuntimeService/ListPodSandbox", ())
            .await?;
        Ok(all
            .items
            .into_iter()
            .filter(|sandbox| sandbox.state == SANDBOX_READY)
            .collect())
    }

    async fn call<A: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<A, CriError> {
        let call = async {
            let mut grpc =
                Grpc::new(self.channel.clone()).max_decoding_message_size(LARGEST_ANSWER);
            grpc.ready()
                .await
                .map_err(|_| CriError::Absent(self.socket.clone()))?;
            let answer = grpc.unary(
                Request::new(request),
                PathAndQuery::from_static(method),
                ProstCodec::default(),
            );
            answer
                .await
                .map(tonic::Response::into_inner)
                .map_err(|status| match status.code() {
                    Code::Unimplemented => CriError::NotServed(quote(status.message())),
                    // An answer of the runtime's own has no source.
                    Code::Unavailable if status.source().is_some() => {
                        CriError::Absent(self.socket.clone())
                    }
                    _ => CriError::Other(quote(status.message())),
                })
        };
        timeout(DEADLINE, call)
            .await
            .unwrap_or_else(|_| Err(silence()))
    }
}

fn silence() -> CriError {
    CriError::Other(format!("it did not answer within {} s", DEADLINE.as_secs()))
}

fn quote(text: &str) -> String {
    shorten(&printable(text), LONGEST_QUOTE).into_owned()
}

/// containerd 1 and CRI-O name their sandbox image. containerd 2 does not, but nearly everyone calls it "pause".
fn choose_image(configured: Option<&str>, on_node: Vec<String>) -> Option<String> {
    let is_configured = |name: &&String| {
        configured.is_some_and(|image| *name == image || name.ends_with(&format!("/{image}")))
    };
    let is_pause = |name: &&String| {
        let repository = name
            .rsplit('/')
            .next()
            .and_then(|last| last.split([':', '@']).next());
        repository.is_some_and(|repository| repository.split('-').any(|word| word == "pause"))
    };
    on_node
        .iter()
        .find(is_configured)
        .or_else(|| on_node.iter().find(is_pause))
        .cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_idle_image_is_the_sandbox_image_or_else_a_pause_image() {
        let on_node = [
            "a.io/pauser:1",
            "a.io/pause/web:1",
            "docker.io/rancher/mirrored-pause:3.6",
            "docker.io/own/idle:1",
        ];
        let choose = |configured, count| {
            choose_image(
                configured,
                on_node[..count].iter().map(ToString::to_string).collect(),
            )
        };
        assert_eq!(choose(Some("own/idle:1"), 4).unwrap(), on_node[3]);
        assert_eq!(choose(Some("own/missing:1"), 4).unwrap(), on_node[2]);
        assert_eq!(choose(None, 4).unwrap(), on_node[2]);
        assert_eq!(choose(None, 2), None);
    }
}
