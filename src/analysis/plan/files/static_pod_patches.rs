//! Patches to the static pods whose manifests the platform generates.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::{Rendering, StaticPodPatch},
};
use serde_json::Value;

use super::{
    disk::unreadable,
    layout::{Layout, Site},
    patches::{edit, put},
    pod_marks::{PodFiles, manifest_text, mark_files, pod_files},
    static_pods::{StaticPod, static_pods},
};
use crate::kubelet::Kubelet;

/// The kubelet never looks a class up, so a static pod needs the number too.
const SYSTEM_PRIORITIES: [(&str, i64); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

pub struct PatchedPod {
    pub declared: HostPath,
    /// The number that mcfgd added to the patch's class.
    pub priority_added: Option<i64>,
}

/// Adds the patched manifests to `layout`. A fault of a patch that is applied already goes to `standing`.
pub fn place(
    site: &Site,
    layout: &mut Layout,
    kubelet: &Kubelet,
    desired: &Rendering,
    standing: &mut Diagnostics,
    found: &mut Diagnostics,
) -> Vec<PatchedPod> {
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for patch in &desired.static_pod_patches {
        by_target
            .entry(patch.target.as_str())
            .or_default()
            .push(patch);
    }
    let pod_files = pod_files(layout, desired);
    for name in pod_files.keys() {
        by_target.entry(name).or_default();
    }
    let pods = if by_target.is_empty() {
        Vec::new()
    } else {
        static_pods(layout.tree(), kubelet)
    };
    let mut patched = Vec::new();
    for (target, patches) in by_target {
        let files = pod_files.get(target);
        let origin = patches.last().map(|last| &last.origin);
        let Some(origin) = origin.or(files.map(|files| &files.origin)) else {
            continue;
        };
        let mut matching = pods.iter().filter(|pod| pod.name == target).peekable();
        if matching.peek().is_none() {
            let place = kubelet
                .static_pod_path()
                .map_or("staticPodPath, which is not set".to_owned(), |p| {
                    p.to_string()
                });
            let done = if patches.is_empty() {
                "restarted"
            } else {
                "patched"
            };
            let missing =
                Diagnostic::warning(format!("no static pod named {target} is in {place}, so it is not {done}"))
                    .help("it is patched when its manifest appears; a pod served through staticPodURL is out of reach");
            found.push(origin.blame(missing));
        }
        let applied = patches.iter().all(|patch| {
            site.context
                .ledger
                .rendering
                .static_pod_patches
                .contains(patch)
        });
        for pod in matching {
            match patch_one(site, layout, pod, &patches, files) {
                Ok(pod) => patched.extend(pod),
                Err(fault) if applied => standing.push(fault),
                Err(fault) => found.push(fault),
            }
        }
    }
    patched
}

fn patch_one(
    site: &Site,
    layout: &mut Layout,
    pod: &StaticPod,
    patches: &[&StaticPodPatch],
    files: Option<&PodFiles>,
) -> Result<Option<PatchedPod>, Diagnostic> {
    let (mut json, priority_added) = apply(pod, patches)?;
    let mut origins = Vec::from_iter(patches.iter().map(|patch| &patch.origin));
    if let Some(files) = files {
        mark_files(&mut json, files);
        if origins.is_empty() {
            origins.push(&files.origin);
        }
    }
    let Some(last) = origins.last().filter(|_| json != pod.json) else {
        return Ok(None);
    };
    let physical = layout.tree().locate(&pod.declared);
    physical
        .map_err(unreadable(&pod.declared))
        .and_then(|physical| manifest_text(site, &physical, pod, &json))
        .and_then(|text| put(site, layout, &pod.declared, &text, &origins))
        .map_err(|fault| last.blame(fault))?;
    Ok(Some(PatchedPod {
        declared: pod.declared.clone(),
        priority_added,
    }))
}

/// The patched pod, and the priority if that was added.
fn apply(pod: &StaticPod, patches: &[&StaticPodPatch]) -> Result<(Value, Option<i64>), Diagnostic> {
    let mut json = pod.json.clone();
    let mut priority_added = None;
    for patch in patches {
        let refuse = |cause: String, remedy: &str| {
            patch.origin.blame(
                Diagnostic::error(format!("the patch of {} {cause}", pod.declared)).help(remedy),
            )
        };
        let before = json.clone();
        edit(&mut json, patch.patch_type, &patch.content).map_err(|cause| {
            refuse(
                format!("does not fit: {cause}"),
                "compare its paths with the manifest",
            )
        })?;
        let identity = [
            "/apiVersion",
            "/kind",
            "/metadata/name",
            "/metadata/namespace",
        ];
        if let Some(field) = identity
            .into_iter()
            .find(|field| json.pointer(field) != before.pointer(field))
        {
            return Err(refuse(
                format!("changes {field}"),
                "a patch cannot turn one pod into another",
            ));
        }
        let whole =
            |container: &Value| container["name"].is_string() && container["image"].is_string();
        let runs = |pod: &Value| {
            pod["spec"]["containers"]
                .as_array()
                .is_some_and(|all| !all.is_empty() && all.iter().all(whole))
        };
        if runs(&before) && !runs(&json) {
            let remedy =
                "a MergePatch replaces a list whole: change one container with a JSON patch";
            return Err(refuse(
                "leaves no container, or one with no name or image".to_owned(),
                remedy,
            ));
        }
        let class = &json["spec"]["priorityClassName"];
        let sets_class = *class != before["spec"]["priorityClassName"]
            || patch.content.to_string().contains("priorityClassName");
        let priority = SYSTEM_PRIORITIES
            .iter()
            .find(|(name, _)| sets_class && class == name)
            .map(|(_, number)| *number);
        if let (Some(priority), Some(spec)) = (
            priority,
            json.get_mut("spec").and_then(Value::as_object_mut),
        ) && spec.get("priority") == before["spec"].get("priority")
            && spec.insert("priority".to_owned(), priority.into()) != Some(priority.into())
        {
            priority_added = Some(priority);
        }
    }
    Ok((json, priority_added))
}
