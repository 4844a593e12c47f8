//! A trial pod's manifest in the kubelet's folder of static pods, and making sure that none is ever left there.

use mcfgd_core::{
    base::HostPath,
    stored::{Form, Item, Network},
};
use mcfgd_host::{DiskError, facts};
use serde_json::json;

use mcfgd_engine::{Event, Fault, store::Store};

use super::{NAMESPACE, PREFIX, new_name};
use crate::live::node::LocalNode;

/// A tmpfs that the kubelet mounts. The container sees it only if the kubelet's mounts reach the runtime.
pub const VOLUME: &str = "/mcfgd-trial";
const SUFFIX: &str = ".yaml";

/// The manifest is removed when this is dropped. After a crash, [`sweep`] removes it.
pub struct TrialPod<'a> {
    node: &'a LocalNode,
    path: HostPath,
    /// Of the pod and of its one container.
    pub name: String,
}

impl<'a> TrialPod<'a> {
    /// `folder` is physical.
    pub fn create(
        node: &'a LocalNode,
        folder: &HostPath,
        image: &str,
        network: Network,
    ) -> Result<Self, Fault> {
        Store::open(&node.root)?.fallback.note_trial_pod()?;
        let name = new_name();
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": NAMESPACE, "labels": {"app.kubernetes.io/managed-by": "mcfgd"}},
            "spec": {
                // It requests nothing, so only the limit on the number of pods could make it preempt another.
                "containers": [{
                    "name": name,
                    "image": image,
                    "imagePullPolicy": "Never",
                    "volumeMounts": [{"name": "trial", "mountPath": VOLUME}],
                }],
                "volumes": [{"name": "trial", "emptyDir": {"medium": "Memory"}}],
                "hostNetwork": network == Network::Host,
                "dnsPolicy": "Default",
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": 1,
                "tolerations": [{"operator": "Exists"}],
            },
        });
        let pod = Self {
            node,
            path: folder.join(&format!("{name}{SUFFIX}")),
            name,
        };
        let item = Item::new(
            Form::File(manifest.to_string().as_str().into()),
            0o600,
            facts::owner().ids(),
        );
        mcfgd_host::converge(&node.root, &[(&pod.path, Some(&item))])?;
        Ok(pod)
    }
}

impl Drop for TrialPod<'_> {
    fn drop(&mut self) {
        if let Err(error) = mcfgd_host::reconverge(&self.node.root, &[(&self.path, None)]) {
            self.node.tell(Event::Trouble(&format!(
                "{error}; the next reconcile tries again"
            )));
        }
    }
}

/// Removes the manifests that a crash has left. Call it with the lock held.
pub fn sweep(node: &LocalNode, store: &Store) -> Result<(), Fault> {
    if !store.fallback.may_have_trial_pod()? {
        return Ok(());
    }
    if let Some(named) = node.kubelet().static_pod_path() {
        let tree = node.root.tree();
        let folder = tree
            .resolve(&named)
            .map_err(DiskError::of("read", &named))?;
        let names = tree
            .list(&folder)
            .map_err(DiskError::of("read", &folder))?
            .unwrap_or_default();
        let is_ours = |name: &&String| {
            (name.starts_with(PREFIX) && name.ends_with(SUFFIX)) || mcfgd_host::is_staging(name)
        };
        let left = Vec::from_iter(names.iter().filter(is_ours).map(|name| folder.join(name)));
        mcfgd_host::converge(
            &node.root,
            &Vec::from_iter(left.iter().map(|path| (path, None))),
        )?;
    }
    Ok(store.fallback.note_no_trial_pod()?)
}
