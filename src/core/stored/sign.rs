//! The health signs: what a cluster needs from any node.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::sysctl_key::SysctlKey;

/// One thing that the health gate looks at. It names enough to be looked at again with nothing else at hand.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sign {
    /// A unit that was active.
    Unit(String),
    /// All the active units that a change does not act on.
    OtherUnits,
    /// A unit that a policy names, and that was stopped or failing before the change.
    UntriedUnit(String),
    /// A oneshot that systemd skipped, since one of its conditions does not hold.
    SkippedUnit(String),
    /// The sysctls and the modules that a change sets.
    Kernel,
    /// A sysctl that mcfgd could not set back, with the value that it should have.
    Sysctl(SysctlKey, String),
    Healthz,
    Runtime,
    /// The cluster's API server answers this node.
    ApiServer,
    /// The API server on this node is ready.
    LocalApiServer,
    /// The Node is Ready.
    Node,
    Pressure,
    /// No running pod is rejected, evicted or killed together with others.
    RunningPods,
    /// These pods, as `namespace/name`, run and are Ready.
    Pods(BTreeSet<String>),
    TrialPod,
    /// A new pod reaches this.
    Traffic(Destination),
    /// This registry answers a pull.
    Pull(String),
    KubeletPort,
    /// As `namespace/name`.
    StaticPod(String),
    HealthCheck(String),
    /// Nothing that can be looked at again. The next change replaces it.
    Change,
}

impl Sign {
    pub fn unit(&self) -> Option<&str> {
        match self {
            Self::Unit(unit) | Self::UntriedUnit(unit) | Self::SkippedUnit(unit) => Some(unit),
            _ => None,
        }
    }

    /// Whether `other` is about the same thing. For pods, it must name most of these.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Pods(these), Self::Pods(those)) => {
                these.intersection(those).count() * 2 > these.len()
            }
            _ => self == other || (self.unit().is_some() && self.unit() == other.unit()),
        }
    }

    pub fn is_one_pod(&self) -> bool {
        matches!(self, Self::Pods(pods) if pods.len() == 1)
    }

    /// Whether another machine can make it fail.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::ApiServer | Self::Pull(_) | Self::Traffic(_))
    }

    /// Whether looking at it starts nothing, so that a command which only reads may do so.
    pub fn is_passive(&self) -> bool {
        !matches!(
            self,
            Self::TrialPod | Self::Traffic(_) | Self::Pull(_) | Self::HealthCheck(_)
        )
    }

    /// Whether it tells of something that happened, so that a later look shows nothing.
    pub fn is_past(&self) -> bool {
        matches!(self, Self::Kernel | Self::RunningPods | Self::Change)
    }
}

/// What most pods need to reach. Each is known by its role, since a change may give it another address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Destination {
    /// The Service `kubernetes`.
    ApiService,
    /// The kubelet's `clusterDNS`.
    ClusterDns,
    /// Those in the kubelet's `resolvConf`, to which the cluster's DNS forwards.
    NameServers,
}

/// A sign that was not seen to hold, though that is no ground for a rollback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub sign: Sign,
    pub reason: String,
}

impl Doubt {
    pub fn new(sign: Sign, reason: impl Into<String>) -> Self {
        Self {
            sign,
            reason: reason.into(),
        }
    }
}
