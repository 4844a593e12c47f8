//! Where the kubelet says that it is healthy.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// The kubelet's healthz address around a change. State format 1 has the two as a list, which reads the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Healthz {
    pub before: Option<SocketAddr>,
    /// `None` if the change turns healthz off.
    pub after: Option<SocketAddr>,
}
