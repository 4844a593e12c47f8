//! The Kubernetes API, and what a node does there with its kubelet's credentials.
//!
//! Objects are read into small types that hold only the fields in use, which keeps the memory and the binary small.

mod certificate;
mod client;
mod connection;
mod drain;
mod error;
mod event;
mod kubeconfig;
mod node;
mod object;
mod plugin;
mod proxy;
mod watch;
mod workload;

pub use certificate::certificate_expiry;
pub use client::Client;
pub use connection::{Connection, Identity};
pub use drain::{DrainStep, scratch_data_warning};
pub use error::ApiError;
pub use kubeconfig::client_certificate;
pub use node::{
    CORDONED, DESIRED, DISRUPTION_LIMITS, NODES, NodeApi, NodeMarks, NodeView, PROVEN, VALUES,
};
pub use object::{Address, Metadata, NodeObject, Pod, Versioned, is_older};
pub use proxy::is_exempt;
pub use watch::{Delta, Query};
pub use workload::{Loss, PodChanges};
