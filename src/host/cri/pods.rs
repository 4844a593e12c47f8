//! The runtime's sandboxes and their containers.

use std::{fs, time::Duration};

use jiff::Timestamp;
use mcfgd_core::{base::text::printable, stored::Network};
use serde_json::Value;

use super::{
    Cri, CriError,
    messages::{
        ById, CONTAINER_EXITED, CONTAINER_RUNNING, ContainerStatusResponse, Containers, Details,
        LinuxSandboxConfig, ListedContainer, NAMESPACE_OF_NODE, NamespaceOptions,
        RunSandboxRequest, SANDBOX_READY, SandboxConfig, SandboxMetadata, SandboxSecurity,
        Sandboxes, StatusOf,
    },
    quote,
};
use crate::pod_network::PodNetwork;

const CONTAINER_STATUS: &str = "/runtime.v1.RuntimeService/ContainerStatus";
const SANDBOX_STATUS: &str = "/runtime.v1.RuntimeService/PodSandboxStatus";
/// The exit code that containerd makes up for a container whose end it has missed.
const UNSEEN: i32 = 255;

/// A pod has several if the kubelet has had to start it anew.
pub struct Sandbox {
    pub id: String,
    /// `namespace/name`.
    pub pod: String,
    pub uid: String,
    pub is_ready: bool,
    /// Set for a static pod. Its mirror pod has the same one, once that is up to date.
    pub manifest_hash: Option<String>,
    pub handler: String,
    pub containers: Vec<Container>,
}

pub struct Container {
    pub id: String,
    /// The ID of its sandbox.
    pub sandbox: String,
    pub name: String,
    /// How often it has been started before.
    pub attempt: u32,
    /// The image's ID, or its name with a digest.
    pub image: String,
    pub is_running: bool,
    pub has_exited: bool,
    pub created: Timestamp,
}

pub struct Ending {
    pub at: Timestamp,
    code: i32,
    pub description: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success,
    Failure,
    Signal,
    /// The runtime did not see it, or no longer knows.
    Unknown,
}

pub struct SandboxSpec<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub handler: &'a str,
    pub network: Network,
    pub cgroup_parent: &'a str,
}

impl Sandbox {
    pub fn running(&self) -> impl Iterator<Item = &Container> {
        self.containers
            .iter()
            .filter(|container| container.is_running)
    }
}

impl Ending {
    pub fn exit(&self) -> Exit {
        match self.code {
            0 => Exit::Success,
            UNSEEN | ..0 => Exit::Unknown,
            1..=128 => Exit::Failure,
            _ => Exit::Signal,
        }
    }
}

impl Cri {
    pub async fn sandboxes(&self) -> Result<Vec<Sandbox>, CriError> {
        let sandboxes: Sandboxes = self
            .call("/runtime.v1.RuntimeService/ListPodSandbox", ())
            .await?;
        let containers: Containers = self
            .call("/runtime.v1.RuntimeService/ListContainers", ())
            .await?;
        let sandboxes = sandboxes.items.into_iter().map(|mut listed| {
            let own = containers
                .items
                .iter()
                .filter(|container| container.sandbox == listed.id);
            let is_static = listed
                .annotations
                .get("kubernetes.io/config.source")
                .is_some_and(|source| source != "api");
            let SandboxMetadata {
                name,
                uid,
                namespace,
            } = listed.metadata;
            Sandbox {
                containers: own.map(container).collect(),
                pod: printable(&format!("{namespace}/{name}")).into_owned(),
                uid,
                is_ready: listed.state == SANDBOX_READY,
                manifest_hash: listed
                    .annotations
                    .remove("kubernetes.io/config.hash")
                    .filter(|_| is_static),
                handler: listed.runtime_handler,
                id: listed.id,
            }
        });
        Ok(sandboxes.collect())
    }

    /// How a container that has exited ended.
    pub async fn ending(&self, container: &str) -> Result<Ending, CriError> {
        let request = StatusOf {
            id: container.to_owned(),
            verbose: false,
        };
        let ContainerStatusResponse { status } = self.call(CONTAINER_STATUS, request).await?;
        Ok(Ending {
            at: time(status.finished_at),
            code: status.exit_code,
            description: quote(
                format!(
                    "{}, status {}. {}",
                    status.reason, status.exit_code, status.message
                )
                .trim_end_matches(['.', ' ']),
            ),
        })
    }

    /// Whether a running container has a tmpfs at `path`. False also if its process cannot be seen from here.
    pub async fn sees_tmpfs(&self, container: &str, path: &str) -> Result<bool, CriError> {
        let pid = self.pid_of(CONTAINER_STATUS, container).await?;
        let mounts = pid.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/mounts")).ok());
        let is_it = |line: &str| line.split(' ').skip(1).take(2).eq([path, "tmpfs"]);
        Ok(mounts.is_some_and(|mounts| mounts.lines().any(is_it)))
    }

    pub async fn network_of(&self, sandbox: &str) -> Result<PodNetwork, CriError> {
        let pid = self.pid_of(SANDBOX_STATUS, sandbox).await?;
        let pid =
            pid.ok_or_else(|| CriError::Other("it names no process of the pod".to_owned()))?;
        PodNetwork::of_process(pid).map_err(|error| CriError::Other(error.to_string()))
    }

    /// Returns its ID.
    pub async fn run_sandbox(
        &self,
        spec: &SandboxSpec<'_>,
        patience: Duration,
    ) -> Result<String, CriError> {
        let (network, hostname) = match spec.network {
            Network::Pod => (0, spec.name),
            Network::Host => (NAMESPACE_OF_NODE, ""),
        };
        let config = SandboxConfig {
            metadata: SandboxMetadata {
                name: spec.name.to_owned(),
                uid: spec.name.to_owned(),
                namespace: spec.namespace.to_owned(),
            },
            hostname: hostname.to_owned(),
            linux: LinuxSandboxConfig {
                cgroup_parent: spec.cgroup_parent.to_owned(),
                security: SandboxSecurity {
                    namespaces: NamespaceOptions { network },
                },
            },
        };
        let request = RunSandboxRequest {
            config,
            runtime_handler: spec.handler.to_owned(),
        };
        let started: ById = self
            .call_within(
                patience,
                "/runtime.v1.RuntimeService/RunPodSandbox",
                request,
            )
            .await?;
        Ok(started.id)
    }

    pub async fn remove_sandbox(&self, id: &str) -> Result<(), CriError> {
        let id = || ById { id: id.to_owned() };
        self.call::<()>("/runtime.v1.RuntimeService/StopPodSandbox", id())
            .await?;
        self.call("/runtime.v1.RuntimeService/RemovePodSandbox", id())
            .await
    }

    async fn pid_of(&self, method: &'static str, id: &str) -> Result<Option<u64>, CriError> {
        let request = StatusOf {
            id: id.to_owned(),
            verbose: true,
        };
        let Details { info } = self.call(method, request).await?;
        let pid = |json: &String| serde_json::from_str::<Value>(json).ok()?["pid"].as_u64();
        Ok(info.get("info").and_then(pid))
    }
}

fn container(listed: &ListedContainer) -> Container {
    Container {
        id: listed.id.clone(),
        sandbox: listed.sandbox.clone(),
        name: listed.metadata.name.clone(),
        attempt: listed.metadata.attempt,
        image: listed.image.clone(),
        is_running: listed.state == CONTAINER_RUNNING,
        has_exited: listed.state == CONTAINER_EXITED,
        created: time(listed.created_at),
    }
}

fn time(nanoseconds: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default()
}
