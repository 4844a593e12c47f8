//! The kubelet replaces a static pod only if its manifest gives it another uid. These marks see to that where a patch
//! alone would not.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, Digest, HostPath},
    manifest::KUBEADM_PODS,
    model::{GROUP, Origin, Rendering},
    stored::Shape,
    yaml,
};
use serde_json::{Value, json};

use super::{
    layout::{Layout, Site},
    static_pods::StaticPod,
};
use crate::plan::policy_for;

/// The managed files whose policy has a `RestartStaticPod` for one pod.
pub struct PodFiles {
    /// Of the last such policy.
    pub origin: Origin,
    /// A line for each, which changes with the file.
    listing: String,
}

/// By the pod's name.
pub fn pod_files(layout: &Layout, desired: &Rendering) -> BTreeMap<String, PodFiles> {
    let mut by_pod = BTreeMap::<_, PodFiles>::new();
    if !desired.policies.restart_static_pods() {
        return by_pod;
    }
    for (path, wanted) in &layout.wanted {
        let Some(policy) = policy_for(&desired.policies, path, &wanted.claim) else {
            continue;
        };
        let item = wanted.item.fingerprint();
        let form = match item.form {
            Shape::File(digest) => digest.short(32).to_owned(),
            Shape::Link(target) => target,
            Shape::Folder => String::new(),
        };
        let line = format!("{path} {form} {} {} {}\n", item.mode, item.uid, item.gid);
        for name in policy
            .actions
            .iter()
            .filter_map(|action| action.static_pod())
        {
            let listing = by_pod
                .remove(name)
                .map(|files| files.listing)
                .unwrap_or_default()
                + &line;
            let origin = policy.origin.clone();
            by_pod.insert(name.to_owned(), PodFiles { origin, listing });
        }
    }
    by_pod
}

/// As the digest is in the manifest, a change of the files restarts the pod, and so does a rollback.
pub fn mark_files(json: &mut Value, files: &PodFiles) {
    let digest = Digest::of(files.listing.as_bytes());
    annotate(json, "files", digest.short(32).into());
}

/// The text of `pod`'s manifest, once it is patched to `json`.
pub fn manifest_text(
    site: &Site,
    physical: &HostPath,
    pod: &StaticPod,
    json: &Value,
) -> Result<String, Diagnostic> {
    let plain = yaml::to_string(&with_own_uid(pod, json.clone()))?;
    let previous = site.context.ledger.owned.get(physical);
    let Some(previous) = previous.filter(|_| KUBEADM_PODS.contains(&pod.name.as_str())) else {
        return Ok(plain);
    };
    // After it rewrites a manifest, `kubeadm upgrade` waits for another pod than the one that ran. So the same
    // manifest never comes twice in a row: it takes turns with a marked one.
    let mut marked = json.clone();
    annotate(&mut marked, "rewritten", "true".into());
    let marked = yaml::to_string(&with_own_uid(pod, marked))?;
    let was_placed = |text: &str| previous.placed.form == Shape::File(Digest::of(text.as_bytes()));
    let is_rewritten = site
        .survey
        .seen
        .get(physical)
        .is_some_and(|seen| seen.renewed);
    let takes_mark = was_placed(if is_rewritten { &plain } else { &marked });
    Ok(if takes_mark { marked } else { plain })
}

/// RKE2 spells the uid out, and under the same uid the kubelet keeps the running containers.
fn with_own_uid(pod: &StaticPod, mut json: Value) -> Value {
    let uid = pod.json["metadata"]["uid"].as_str().unwrap_or_default();
    if !uid.is_empty() && json["metadata"]["uid"] == uid {
        json["metadata"]["uid"] = Digest::of(json.to_string().as_bytes()).short(32).into();
    }
    json
}

fn annotate(json: &mut Value, name: &str, value: Value) {
    let annotations = json!({ format!("{GROUP}/{name}"): value });
    json_patch::merge(json, &json!({ "metadata": { "annotations": annotations } }));
}
