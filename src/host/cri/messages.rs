//! The fields of the CRI's messages that mcfgd reads, with their numbers in `runtime.v1`.

use std::collections::BTreeMap;

use prost::Message;

/// `PodSandboxState`.
pub const SANDBOX_READY: i32 = 0;
/// `NamespaceMode`.
pub const NAMESPACE_OF_NODE: i32 = 2;
/// `ContainerState`.
pub const CONTAINER_RUNNING: i32 = 1;
pub const CONTAINER_EXITED: i32 = 2;

#[derive(Message)]
pub struct StatusRequest {
    #[prost(bool, tag = 1)]
    pub verbose: bool,
}

#[derive(Message)]
pub struct StatusResponse {
    #[prost(message, required, tag = 1)]
    pub status: RuntimeStatus,
    /// Each value is JSON, in a form that the runtime chooses.
    #[prost(btree_map = "string, string", tag = 2)]
    pub info: BTreeMap<String, String>,
}

#[derive(Message)]
pub struct RuntimeStatus {
    #[prost(message, repeated, tag = 1)]
    pub conditions: Vec<Condition>,
}

#[derive(Message)]
pub struct Condition {
    #[prost(string, tag = 1)]
    pub r#type: String,
    #[prost(bool, tag = 2)]
    pub status: bool,
    #[prost(string, tag = 3)]
    pub reason: String,
    #[prost(string, tag = 4)]
    pub message: String,
}

#[derive(Message)]
pub struct Sandboxes {
    #[prost(message, repeated, tag = 1)]
    pub items: Vec<Sandbox>,
}

#[derive(Message)]
pub struct Sandbox {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(int32, tag = 3)]
    pub state: i32,
}

/// Asks for the status of a sandbox or of a container.
#[derive(Message)]
pub struct ById {
    #[prost(string, tag = 1)]
    pub id: String,
}

#[derive(Message)]
pub struct SandboxStatusResponse {
    #[prost(message, required, tag = 1)]
    pub status: SandboxStatus,
}

#[derive(Message)]
pub struct SandboxStatus {
    #[prost(message, required, tag = 6)]
    pub linux: LinuxSandboxStatus,
}

#[derive(Message)]
pub struct LinuxSandboxStatus {
    #[prost(message, required, tag = 1)]
    pub namespaces: Namespaces,
}

#[derive(Message)]
pub struct Namespaces {
    #[prost(message, required, tag = 2)]
    pub options: NamespaceOptions,
}

#[derive(Message)]
pub struct NamespaceOptions {
    #[prost(int32, tag = 1)]
    pub network: i32,
}

#[derive(Message)]
pub struct ListContainersRequest {
    #[prost(message, required, tag = 1)]
    pub filter: ContainerFilter,
}

#[derive(Message)]
pub struct ContainerFilter {
    #[prost(btree_map = "string, string", tag = 4)]
    pub labels: BTreeMap<String, String>,
}

#[derive(Message)]
pub struct Containers {
    #[prost(message, repeated, tag = 1)]
    pub items: Vec<ById>,
}

#[derive(Message)]
pub struct ContainerStatusResponse {
    #[prost(message, required, tag = 1)]
    pub status: ContainerStatus,
}

#[derive(Message)]
pub struct ContainerStatus {
    #[prost(int32, tag = 3)]
    pub state: i32,
    #[prost(int32, tag = 7)]
    pub exit_code: i32,
    #[prost(string, tag = 10)]
    pub reason: String,
    #[prost(string, tag = 11)]
    pub message: String,
}

#[derive(Message)]
pub struct Images {
    #[prost(message, repeated, tag = 1)]
    pub items: Vec<Image>,
}

#[derive(Message)]
pub struct Image {
    #[prost(string, repeated, tag = 2)]
    pub tags: Vec<String>,
    #[prost(string, repeated, tag = 3)]
    pub digests: Vec<String>,
}
