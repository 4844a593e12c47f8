//! A check that an operator has declared, and that the health gate runs.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{entry::Origin, selector::Selector};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HealthCheck {
    pub test: Test,
    pub timeout: Duration,
    pub origin: Origin,
}

/// Its JSON enters a rendering's name, so the names here never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Test {
    /// The program, and then its arguments.
    Exec(Vec<String>),
    HttpGet {
        url: String,
        headers: BTreeMap<String, String>,
    },
    TcpSocket {
        host: String,
        port: u16,
    },
    PodsReady {
        namespace: String,
        selector: Selector,
    },
}
