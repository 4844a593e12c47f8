//! The fields of the CRI's messages that mcfgd uses, with their numbers in `runtime.v1`.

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
    #[prost(message, required, tag = 2)]
    pub metadata: SandboxMetadata,
    #[prost(int32, tag = 3)]
    pub state: i32,
    #[prost(btree_map = "string, string", tag = 6)]
    pub annotations: BTreeMap<String, String>,
    #[prost(string, tag = 7)]
    pub runtime_handler: String,
}

#[derive(Message)]
pub struct SandboxMetadata {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub uid: String,
    #[prost(string, tag = 3)]
    pub namespace: String,
}

/// Names a sandbox or a container.
#[derive(Message)]
pub struct ById {
    #[prost(string, tag = 1)]
    pub id: String,
}

#[derive(Message)]
pub struct RunSandboxRequest {
    #[prost(message, required, tag = 1)]
    pub config: SandboxConfig,
    #[prost(string, tag = 2)]
    pub runtime_handler: String,
}

#[derive(Message)]
pub struct SandboxConfig {
    #[prost(message, required, tag = 1)]
    pub metadata: SandboxMetadata,
    #[prost(string, tag = 2)]
    pub hostname: String,
    #[prost(message, required, tag = 8)]
    pub linux: LinuxSandboxConfig,
}

#[derive(Message)]
pub struct LinuxSandboxConfig {
    #[prost(string, tag = 1)]
    pub cgroup_parent: String,
    #[prost(message, required, tag = 2)]
    pub security: SandboxSecurity,
}

#[derive(Message)]
pub struct SandboxSecurity {
    #[prost(message, required, tag = 1)]
    pub namespaces: NamespaceOptions,
}

#[derive(Message)]
pub struct NamespaceOptions {
    #[prost(int32, tag = 1)]
    pub network: i32,
}

#[derive(Message)]
pub struct Containers {
    #[prost(message, repeated, tag = 1)]
    pub items: Vec<ListedContainer>,
}

#[derive(Message)]
pub struct ListedContainer {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(string, tag = 2)]
    pub sandbox: String,
    #[prost(message, required, tag = 3)]
    pub metadata: ContainerMetadata,
    #[prost(string, tag = 5)]
    pub image: String,
    #[prost(int32, tag = 6)]
    pub state: i32,
    #[prost(int64, tag = 7)]
    pub created_at: i64,
}

#[derive(Message)]
pub struct ContainerMetadata {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(uint32, tag = 2)]
    pub attempt: u32,
}

/// For a sandbox or a container.
#[derive(Message)]
pub struct StatusOf {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(bool, tag = 2)]
    pub verbose: bool,
}

#[derive(Message)]
pub struct ContainerStatusResponse {
    #[prost(message, required, tag = 1)]
    pub status: ContainerStatus,
}

/// The verbose part of a sandbox's or a container's status.
#[derive(Message)]
pub struct Details {
    #[prost(btree_map = "string, string", tag = 2)]
    pub info: BTreeMap<String, String>,
}

#[derive(Message)]
pub struct ContainerStatus {
    #[prost(int64, tag = 6)]
    pub finished_at: i64,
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
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(string, repeated, tag = 2)]
    pub tags: Vec<String>,
    #[prost(string, repeated, tag = 3)]
    pub digests: Vec<String>,
    #[prost(bool, tag = 8)]
    pub pinned: bool,
}

#[derive(Message)]
pub struct PullRequest {
    #[prost(message, required, tag = 1)]
    pub image: ById,
    #[prost(message, optional, tag = 2)]
    pub credentials: Option<Credentials>,
}

#[derive(Message)]
pub struct Credentials {
    #[prost(string, tag = 1)]
    pub username: String,
    #[prost(string, tag = 2)]
    pub password: String,
}
