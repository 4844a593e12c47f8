//! The container runtime, asked over the socket that the kubelet uses.

mod images;
mod messages;
mod pods;

use std::{error::Error, time::Duration};

use http::uri::PathAndQuery;
use mcfgd_core::base::{
    HostPath,
    text::{printable, shorten},
};
use prost::Message;
use tokio::{net::UnixStream, time::timeout};
use tonic::{
    Code, Request,
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use self::messages::{Condition, StatusRequest, StatusResponse};
pub use self::{
    messages::Image,
    pods::{Container, Ending, Exit, Sandbox, SandboxSpec},
};

const DEADLINE: Duration = Duration::from_secs(5);
/// As for the kubelet. A node with many pods gives long lists.
const LARGEST_ANSWER: usize = 16 << 20;
const LONGEST_QUOTE: usize = 800;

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
            Err(_) => Err(silence(DEADLINE)),
        }
    }

    pub fn socket(&self) -> HostPath {
        HostPath::clean(&self.socket)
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

    async fn call<A: Message + Default + 'static>(
        &self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<A, CriError> {
        self.call_within(DEADLINE, method, request).await
    }

    async fn call_within<A: Message + Default + 'static>(
        &self,
        deadline: Duration,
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
        timeout(deadline, call)
            .await
            .unwrap_or_else(|_| Err(silence(deadline)))
    }
}

fn silence(deadline: Duration) -> CriError {
    CriError::Other(format!("it did not answer within {} s", deadline.as_secs()))
}

fn quote(text: &str) -> String {
    shorten(&printable(text), LONGEST_QUOTE).into_owned()
}
