//! The kubelet replaces a static pod only if its manifest gives it another uid.

use mcfgd_core::base::Digest;
use serde_json::Value;

use super::static_pods::StaticPod;

/// RKE2 spells the uid out, and under the same uid the kubelet keeps the running containers.
pub fn with_own_uid(pod: &StaticPod, mut json: Value) -> Value {
    let uid = pod.json["metadata"]["uid"].as_str().unwrap_or_default();
    if !uid.is_empty() && json["metadata"]["uid"] == uid {
        json["metadata"]["uid"] = Digest::of(json.to_string().as_bytes()).short(32).into();
    }
    json
}
