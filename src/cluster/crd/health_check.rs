//! The schema of a MachineConfiguration's health checks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{pool::Selector, rules};

const NAME: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const HOST: &str = "^[-0-9A-Za-z.:]+$";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules(&[(
    "[has(self.exec), has(self.httpGet), has(self.tcpSocket), has(self.podsReady)].exists_one(given, given)",
    "a health check needs exactly one of exec, httpGet, tcpSocket and podsReady",
)])))]
pub struct HealthCheck {
    /// Names the check in reports.
    #[schemars(length(max = 253), pattern(NAME))]
    name: String,
    /// How long one run of the check may take. The default is 5.
    #[schemars(range(min = 1, max = 300))]
    timeout_seconds: Option<i32>,
    exec: Option<Exec>,
    http_get: Option<HttpGet>,
    tcp_socket: Option<TcpSocket>,
    pods_ready: Option<PodsReady>,
}

/// Passes if the command exits with 0. It runs on the node, as root, and with no shell.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Exec {
    /// The program, and then its arguments.
    #[schemars(length(min = 1), extend("x-kubernetes-validations" = rules(&[(
        "size(self) == 0 || self[0] != ''",
        "the first item must name a program",
    )])))]
    command: Vec<String>,
}

/// Passes on a status from 200 to 399. The server's certificate is not checked.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct HttpGet {
    /// A name or an IP address. The default is 127.0.0.1.
    #[schemars(length(max = 253), pattern(HOST))]
    host: Option<String>,
    /// The port's number.
    #[schemars(range(min = 1, max = 65535))]
    port: i32,
    /// The default is `/`.
    path: Option<String>,
    /// The default is HTTP.
    #[schemars(extend("enum" = ["HTTP", "HTTPS"]))]
    scheme: Option<String>,
    /// Headers to send.
    http_headers: Option<Vec<Header>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Header {
    /// The header's name.
    name: String,
    /// The header's value.
    value: String,
}

/// Passes if the port accepts a connection.
#[derive(Serialize, Deserialize, JsonSchema)]
struct TcpSocket {
    /// A name or an IP address. The default is 127.0.0.1.
    #[schemars(length(max = 253), pattern(HOST))]
    host: Option<String>,
    /// The port's number.
    #[schemars(range(min = 1, max = 65535))]
    port: i32,
}

/// Passes if the node has at least one of these pods, and all that it has are Ready.
#[derive(Serialize, Deserialize, JsonSchema)]
struct PodsReady {
    /// The pods' namespace.
    #[schemars(length(max = 253), pattern(NAME))]
    namespace: String,
    /// Picks the pods by label.
    selector: Selector,
}
