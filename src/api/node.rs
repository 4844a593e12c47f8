//! A node's view of itself: its Node, its Lease and its pods.

use std::{net::SocketAddr, time::Duration};

use jiff::Timestamp;
use kube::api::ListParams;
use mcfgd_core::model::{DisruptionLimits, NodeValues};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    client::Client,
    error::ApiError,
    object::{NodeObject, Pod},
};

pub const NODES: &str = "/api/v1/nodes";
/// On a Node whose cordon mcfgd made. It is set and removed together with the cordon.
pub const CORDONED: &str = "machineconfiguration.alauda.io/cordoned";
/// On a Node from just before mcfgd reboots it until that change has ended.
const REBOOTING: &str = "machineconfiguration.alauda.io/rebooting";
/// The rendering that the controller has assigned to a Node.
pub const DESIRED: &str = "machineconfiguration.alauda.io/desiredConfig";
/// The controller gives the values for that rendering's templates here.
pub const VALUES: &str = "machineconfiguration.alauda.io/values";
/// Names that same rendering if it has passed on a canary, and so this node is none.
pub const PROVEN: &str = "machineconfiguration.alauda.io/provenConfig";
const PRESSURES: [&str; 3] = ["MemoryPressure", "DiskPressure", "PIDPressure"];
/// The controller writes the [`DisruptionLimits`] of the node's pool here.
pub const DISRUPTION_LIMITS: &str = "machineconfiguration.alauda.io/disruptionLimits";
/// A kubelet updates its Node seldom, so a conflict does not come this often in a row.
const CORDON_ATTEMPTS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeView {
    pub ready: bool,
    /// Those of [`PRESSURES`] that are true.
    pub pressures: Vec<String>,
    /// Where the API server reaches the kubelet.
    pub kubelet: Option<SocketAddr>,
    pub proven: Option<String>,
}

pub struct Lease {
    /// By the kubelet's own clock.
    pub renewed: Timestamp,
    pub duration: Duration,
}

/// Which of mcfgd's annotations the Node has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeMarks {
    pub is_cordoned: bool,
    pub is_rebooting: bool,
}

/// The name of this machine's Node.
#[derive(Clone)]
pub enum Name {
    Known(String),
    /// The hostname, with nothing to say that the kubelet uses it.
    Guess(String),
}

impl Name {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Known(name) | Self::Guess(name) => name,
        }
    }
}

#[derive(Clone)]
pub struct NodeApi {
    pub client: Client,
    pub(super) name: Name,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scheduling {
    Cordoned,
    Open,
}

impl NodeApi {
    pub(super) fn new(client: Client, name: Name) -> Self {
        Self { client, name }
    }

    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The limits for the change to `config`. `None` if the Node is not assigned that rendering at this moment.
    pub async fn confirm(&self, config: &str) -> Result<Option<DisruptionLimits>, ApiError> {
        let node = self.read().await?.map(|node| node.metadata);
        let assigned = node.filter(|node| {
            let values = NodeValues::read(node.annotation(VALUES));
            let desired = node.annotation(DESIRED);
            desired.is_some_and(|rendering| values.config_name(rendering) == config)
        });
        Ok(assigned.map(|node| DisruptionLimits::read(node.annotation(DISRUPTION_LIMITS))))
    }

    /// `None` if there is no such Node.
    pub async fn node(&self) -> Result<Option<NodeView>, ApiError> {
        Ok(self.read().await?.map(|node| NodeView {
            ready: node.status.is_ready(),
            pressures: PRESSURES
                .into_iter()
                .filter(|pressure| node.status.is_true(pressure))
                .map(str::to_owned)
                .collect(),
            kubelet: kubelet_address(&node),
            proven: node.metadata.annotation(PROVEN).map(str::to_owned),
        }))
    }

    /// What templates are filled in with. `None` if there is no such Node.
    pub async fn values(&self) -> Result<Option<NodeValues>, ApiError> {
        Ok(self.read().await?.as_ref().map(NodeObject::values))
    }

    pub async fn lease(&self) -> Result<Option<Lease>, ApiError> {
        let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
        let lease = self
            .client
            .get::<Value>(
                &format!("read the Lease of {}", self.name()),
                leases,
                self.name(),
            )
            .await?;
        Ok(lease.and_then(|lease| {
            Some(Lease {
                renewed: lease["spec"]["renewTime"].as_str()?.parse().ok()?,
                duration: Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64()?),
            })
        }))
    }

    /// Where pods reach the API server.
    pub async fn api_service(&self) -> Result<Option<SocketAddr>, ApiError> {
        let services = "/api/v1/namespaces/default/services";
        let tried = "read the Service kubernetes";
        let service: Option<Value> = self.client.get(tried, services, "kubernetes").await?;
        Ok(service.and_then(|service| {
            let address = service["spec"]["clusterIP"].as_str()?.parse().ok()?;
            let port = service["spec"]["ports"][0]["port"].as_u64()?;
            Some(SocketAddr::new(address, port.try_into().ok()?))
        }))
    }

    /// A cordon that is there already stays its maker's. Returns whether the node was open to pods until now.
    pub(super) async fn cordon(&self) -> Result<bool, ApiError> {
        self.set_scheduling(Scheduling::Cordoned).await
    }

    /// Undoes only mcfgd's own cordon.
    pub async fn uncordon(&self) -> Result<(), ApiError> {
        self.set_scheduling(Scheduling::Open).await.map(|_| ())
    }

    pub async fn marks(&self) -> Result<NodeMarks, ApiError> {
        let marks = self.read().await?.map(|node| NodeMarks {
            is_cordoned: node.metadata.annotation(CORDONED).is_some(),
            is_rebooting: node.metadata.annotation(REBOOTING).is_some(),
        });
        Ok(marks.unwrap_or_default())
    }

    pub async fn mark_rebooting(&self) -> Result<(), ApiError> {
        self.annotate(REBOOTING, Some("true")).await
    }

    pub async fn unmark_rebooting(&self) -> Result<(), ApiError> {
        self.annotate(REBOOTING, None).await
    }

    /// Does nothing if there is no such Node.
    pub async fn annotate(&self, key: &str, value: Option<&str>) -> Result<(), ApiError> {
        let node = self.read().await?;
        if node.is_none_or(|node| node.metadata.annotation(key) == value) {
            return Ok(());
        }
        let tried = format!("annotate the Node {}", self.name());
        let patch = json!({"metadata": {"annotations": {key: value}}});
        let patched = self.client.patch(&tried, NODES, self.name(), &patch);
        patched.await.map(|IgnoredAny| ())
    }

    pub async fn event(&self, warning: bool, reason: &str, message: &str) -> Result<(), ApiError> {
        // As in the kubelet's events, the name stands for the UID; `kubectl describe node` looks for that.
        let subject =
            json!({"apiVersion": "v1", "kind": "Node", "name": self.name(), "uid": self.name()});
        self.client.event(subject, warning, reason, message).await
    }

    pub async fn pods(&self) -> Result<Vec<Pod>, ApiError> {
        let params = ListParams::default().fields(&format!("spec.nodeName={}", self.name()));
        Ok(self
            .client
            .list(
                &format!("list the pods of {}", self.name()),
                "/api/v1/pods",
                &params,
            )
            .await?
            .items)
    }

    pub(super) async fn attached_volumes(&self) -> Result<Vec<String>, ApiError> {
        let node = self.read().await?.unwrap_or_default();
        let volumes = node.status.volumes_attached.into_iter();
        Ok(volumes.map(|volume| volume.name).collect())
    }

    pub(super) async fn read(&self) -> Result<Option<NodeObject>, ApiError> {
        self.client
            .get(
                &format!("read the Node {}", self.name()),
                NODES,
                self.name(),
            )
            .await
    }

    /// Returns whether that changed the Node.
    async fn set_scheduling(&self, wanted: Scheduling) -> Result<bool, ApiError> {
        let tried = match wanted {
            Scheduling::Cordoned => format!("cordon the Node {}", self.name()),
            Scheduling::Open => format!("uncordon the Node {}", self.name()),
        };
        for _ in 0..CORDON_ATTEMPTS {
            let Some(node) = self.read().await? else {
                return match wanted {
                    Scheduling::Cordoned => Err(ApiError::new(&tried, "there is no such Node")),
                    Scheduling::Open => Ok(false),
                };
            };
            let Some(patch) = cordon_patch(&node, wanted) else {
                return Ok(false);
            };
            match self.client.patch(&tried, NODES, self.name(), &patch).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                result => return result.map(|IgnoredAny| true),
            }
        }
        Err(ApiError::new(&tried, "something else keeps changing it"))
    }
}

fn kubelet_address(node: &NodeObject) -> Option<SocketAddr> {
    let of_kind = |kind| {
        node.status
            .addresses
            .iter()
            .find(|it| it.r#type == kind)?
            .address
            .parse()
            .ok()
    };
    let address = of_kind("InternalIP").or_else(|| of_kind("ExternalIP"))?;
    Some(SocketAddr::new(
        address,
        node.status.daemon_endpoints.kubelet_endpoint.port,
    ))
}

/// The version makes the patch fail if a person cordons the node between the read and the write.
fn cordon_patch(node: &NodeObject, wanted: Scheduling) -> Option<Value> {
    let cordons = wanted == Scheduling::Cordoned;
    let needed = if cordons {
        !node.spec.unschedulable
    } else {
        node.metadata.annotation(CORDONED).is_some()
    };
    needed.then(|| {
        json!({
            "metadata": {
                "resourceVersion": node.metadata.resource_version,
                "annotations": {CORDONED: cordons.then_some("true")},
            },
            "spec": {"unschedulable": cordons.then_some(true)},
        })
    })
}

#[cfg(test)]
mod tests {
    use super::{Scheduling::*, *};

    fn after(mut node: Value, steps: &[Scheduling]) -> Value {
        for wanted in steps {
            if let Some(patch) =
                cordon_patch(&serde_json::from_value(node.clone()).unwrap(), *wanted)
            {
                json_patch::merge(&mut node, &patch);
            }
        }
        node
    }

    #[test]
    fn only_its_own_cordon_is_undone() {
        let node =
            |spec| json!({"metadata": {"resourceVersion": "7", "annotations": {}}, "spec": spec});
        assert_eq!(
            after(node(json!({})), &[Cordoned])["spec"]["unschedulable"],
            true
        );
        for spec in [json!({}), json!({"unschedulable": true})] {
            assert_eq!(
                after(node(spec.clone()), &[Cordoned, Cordoned, Open, Open]),
                node(spec)
            );
        }
    }
}
