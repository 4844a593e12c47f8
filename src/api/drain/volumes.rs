//! The wait for evicted pods' volumes to detach. A volume that is attached to a node which goes down cannot be
//! given to the pod's successor until the node is back.

use jiff::SignedDuration;
use serde_json::Value;

use crate::{error::ApiError, node::NodeApi, object::Pod};

/// How long a reboot waits for volumes.
pub const DETACH_LIMIT: SignedDuration = SignedDuration::from_mins(5);

impl NodeApi {
    /// The volumes that are attached to the node, without those of the pods that stay on it.
    pub(super) async fn volumes_to_detach(
        &self,
        staying: &[&Pod],
    ) -> Result<Vec<String>, ApiError> {
        let mut attached = self.attached_volumes().await?;
        for pod in staying {
            for claim in claims(pod) {
                if attached.is_empty() {
                    return Ok(attached);
                }
                let kept = self.volume_of(&pod.metadata.namespace, &claim).await?;
                attached.retain(|volume| Some(volume) != kept.as_ref());
            }
        }
        Ok(attached)
    }

    /// The name under which the Node lists a claim's volume. `None` unless a CSI driver provides it.
    async fn volume_of(&self, namespace: &str, claim: &str) -> Result<Option<String>, ApiError> {
        let tried = format!("read the PersistentVolumeClaim {namespace}/{claim}");
        let claims = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
        let claim: Option<Value> = self.client.get(&tried, &claims, claim).await?;
        let Some(name) = text(claim.as_ref(), "/spec/volumeName") else {
            return Ok(None);
        };
        let tried = format!("read the PersistentVolume {name}");
        let volumes = "/api/v1/persistentvolumes";
        let volume: Option<Value> = self.client.get(&tried, volumes, name).await?;
        let driver = text(volume.as_ref(), "/spec/csi/driver");
        let handle = text(volume.as_ref(), "/spec/csi/volumeHandle");
        Ok(driver
            .zip(handle)
            .map(|(driver, handle)| format!("kubernetes.io/csi/{driver}^{handle}")))
    }
}

fn text<'a>(object: Option<&'a Value>, pointer: &str) -> Option<&'a str> {
    object?.pointer(pointer)?.as_str()
}

/// The names of the PersistentVolumeClaims that a pod uses.
fn claims(pod: &Pod) -> impl Iterator<Item = String> {
    pod.spec.volumes.iter().filter_map(|volume| {
        if volume.ephemeral.is_some() {
            return Some(format!("{}-{}", pod.metadata.name, volume.name));
        }
        Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone())
    })
}
