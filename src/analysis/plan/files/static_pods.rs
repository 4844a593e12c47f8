//! The static pods that a node has.

use mcfgd_core::{
    base::{HostPath, Tree},
    yaml,
};
use serde_json::Value;

use crate::kubelet::{Kubelet, Pod};

pub struct StaticPod {
    /// Its manifest.
    pub declared: HostPath,
    pub name: String,
    pub namespace: String,
    pub json: Value,
}

impl StaticPod {
    pub fn parse(declared: &HostPath, bytes: &[u8]) -> Option<Self> {
        let json = yaml::parse(declared.as_str(), bytes)
            .ok()?
            .first()?
            .to_json();
        if json["kind"] != "Pod" {
            return None;
        }
        let name = json["metadata"]["name"].as_str()?.to_owned();
        let namespace = json["metadata"]["namespace"]
            .as_str()
            .filter(|name| !name.is_empty())
            .unwrap_or("default");
        Some(Self {
            declared: declared.clone(),
            name,
            namespace: namespace.to_owned(),
            json,
        })
    }

    /// With the name that its mirror pod has on the Node `node`, unless that is empty.
    pub(crate) fn for_admission(&self, node: &str) -> Pod {
        let name = match node {
            "" => self.name.clone(),
            _ => format!("{}-{node}", self.name),
        };
        Pod::of_manifest(&self.namespace, name, &self.json["spec"])
    }

    pub(crate) fn is_same_pod(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

/// The pods that the kubelet would run. It skips what it cannot read, and so does this.
pub fn static_pods(tree: &dyn Tree, kubelet: &Kubelet) -> Vec<StaticPod> {
    let Some(place) = kubelet.static_pod_path() else {
        return Vec::new();
    };
    let files = match tree.list(&place) {
        Ok(Some(names)) => names
            .iter()
            .filter(|name| !name.starts_with('.'))
            .map(|name| place.join(name))
            .collect(),
        _ => vec![place],
    };
    files
        .iter()
        .filter_map(|file| StaticPod::parse(file, &tree.read(file).ok()??))
        .collect()
}

pub fn runs_control_plane(tree: &dyn Tree, kubelet: &Kubelet) -> bool {
    let usual = HostPath::clean("/etc/kubernetes/manifests/kube-apiserver.yaml");
    // RKE2 writes its API server's manifest only some time after its first start.
    kubelet.unit() == "rke2-server.service"
        || tree.target_kind(&usual).is_ok_and(|kind| kind.is_some())
        || static_pods(tree, kubelet)
            .iter()
            .any(|pod| pod.name == "kube-apiserver")
}
