//! Patches to the static pods whose manifests the platform generates.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    Claim, Form, Item,
    item::unreadable,
    layout::{Layout, Site, Wanted},
};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath, Tree},
    kubelet::Kubelet,
    model::{PatchType, Rendering, StaticPodPatch},
    yaml,
};

/// The kubelet never looks a class up, so a static pod needs the number too.
const SYSTEM_PRIORITIES: [(&str, i64); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];
const DEFAULT_GRACE_SECONDS: u64 = 30;

pub struct StaticPod {
    /// Its manifest.
    pub declared: HostPath,
    pub name: String,
    pub namespace: String,
    json: Value,
}

pub struct PatchedPod {
    pub declared: HostPath,
    /// The number that mcfgd added to the patch's class.
    pub priority_added: Option<i64>,
}

impl StaticPod {
    pub fn parse(declared: &HostPath, bytes: &[u8]) -> Option<Self> {
        let json = yaml::parse(declared.as_str(), bytes)
            .ok()?
            .first()?
            .to_json();
        let name = json["metadata"]["name"]
            .as_str()
            .filter(|_| json["kind"] == "Pod")?
            .to_owned();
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

    pub fn is_same_pod(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

/// The pods that the kubelet would run. It skips what it cannot read, and so does this.
fn static_pods(tree: &dyn Tree, kubelet: &Kubelet) -> Vec<StaticPod> {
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
    tree.target_kind(&usual).is_ok_and(|kind| kind.is_some())
        || static_pods(tree, kubelet)
            .iter()
            .any(|pod| pod.name == "kube-apiserver")
}

/// Adds the patched manifests to `layout`. A patch that is applied already and no longer fits is a standing fault.
pub fn patch(
    site: &Site,
    layout: &mut Layout,
    kubelet: &Kubelet,
    desired: &Rendering,
    standing: &mut Diagnostics,
    found: &mut Diagnostics,
) -> Vec<PatchedPod> {
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    desired.static_pod_patches.iter().for_each(|patch| {
        by_target
            .entry(patch.target.as_str())
            .or_default()
            .push(patch)
    });
    let pods = if by_target.is_empty() {
        Vec::new()
    } else {
        static_pods(layout.tree(), kubelet)
    };
    let mut patched = Vec::new();
    for (target, patches) in by_target {
        let Some(last) = patches.last() else { continue };
        let mut matching = pods.iter().filter(|pod| pod.name == target).peekable();
        if matching.peek().is_none() {
            let place = kubelet
                .static_pod_path()
                .map_or("staticPodPath, which is not set".to_owned(), |p| {
                    p.to_string()
                });
            let missing =
                Diagnostic::warning(format!("no static pod named {target} is in {place}, so it is not patched"))
                    .help("it is patched when its manifest appears; a pod served through staticPodURL is out of reach");
            found.push(last.origin.blame(missing));
        }
        let applied = patches.iter().all(|patch| {
            site.context
                .ledger
                .rendering
                .static_pod_patches
                .contains(patch)
        });
        for pod in matching {
            match patch_one(site, layout, pod, &patches) {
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
) -> Result<Option<PatchedPod>, Diagnostic> {
    let Some((last, earlier)) = patches.split_last() else {
        return Ok(None);
    };
    let (json, priority_added) = apply(pod, patches)?;
    if json == pod.json {
        return Ok(None);
    }
    let blame = |fault| last.origin.blame(fault);
    let text =
        yaml::to_string(&json).map_err(|cause| blame(Diagnostic::error(cause.to_string())))?;
    let form = Form::File(text.into_bytes().into());
    let physical = layout
        .tree()
        .locate(&pod.declared)
        .map_err(unreadable(&pod.declared))
        .map_err(blame)?;
    if let Some(wanted) = layout
        .wanted
        .remove(&physical)
        .filter(|wanted| matches!(wanted.item.form, Form::File(_)))
    {
        layout.add(
            physical,
            Wanted {
                item: Item {
                    form,
                    ..wanted.item
                },
                ..wanted
            },
        )?;
    } else {
        let original = site.original(&physical).map_err(blame)?;
        let item = match &original {
            Some(
                original @ Item {
                    form: Form::File(_),
                    ..
                },
            ) => Item {
                form,
                ..original.clone()
            },
            _ => Item::new(form, 0o600, site.context.owner.ids()),
        };
        let claim = Claim {
            declared: pod.declared.clone(),
            object: last.origin.object.clone(),
            unit: None,
            patched: true,
        };
        let mut overrides: Vec<_> = earlier
            .iter()
            .map(|patch| patch.origin.object.clone())
            .collect();
        overrides.retain(|object| *object != claim.object);
        layout.add(
            physical,
            Wanted {
                claim,
                origin: last.origin.clone(),
                overrides,
                item,
                original,
                drop_in: None,
            },
        )?;
    }
    Ok(Some(PatchedPod {
        declared: pod.declared.clone(),
        priority_added,
    }))
}

/// The patched pod, and the priority if that was added.
fn apply(pod: &StaticPod, patches: &[&StaticPodPatch]) -> Result<(Value, Option<i64>), Diagnostic> {
    let (mut json, mut priority_added) = (pod.json.clone(), None);
    for patch in patches {
        let refuse = |cause: String, remedy: &str| {
            patch.origin.blame(
                Diagnostic::error(format!("the patch of {} {cause}", pod.declared)).help(remedy),
            )
        };
        let before = json.clone();
        match patch.patch_type {
            PatchType::MergePatch => json_patch::merge(&mut json, &patch.content),
            PatchType::Json => serde_json::from_value::<json_patch::Patch>(patch.content.clone())
                .map_err(|_| "it is no list of operations".to_owned())
                .and_then(|operations| {
                    json_patch::patch(&mut json, &operations).map_err(|cause| cause.to_string())
                })
                .map_err(|cause| {
                    refuse(
                        format!("does not fit: {cause}"),
                        "compare its paths with the manifest",
                    )
                })?,
        }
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

/// Warns of static pods that a graceful shutdown would cut short.
pub fn check_shutdown(tree: &dyn Tree, kubelet: &Kubelet, found: &mut Diagnostics) {
    let phases = kubelet.shutdown_phases();
    for pod in if phases.is_empty() {
        Vec::new()
    } else {
        static_pods(tree, kubelet)
    } {
        let priority = pod.json["spec"]["priority"].as_i64().unwrap_or(0);
        let phase = phases
            .iter()
            .rposition(|(lowest, _)| i64::from(*lowest) <= priority)
            .unwrap_or(0);
        if phase == 0 && phases.len() > 1 {
            let first = format!(
                "the static pod {} is killed in the first phase of a shutdown, with ordinary pods",
                pod.name
            );
            let remedy = "set `priorityClassName: system-node-critical` in a staticPodPatches entry, which adds the number too";
            found.push(Diagnostic::warning(first).help(remedy));
        }
        let grace = pod.json["spec"]["terminationGracePeriodSeconds"]
            .as_u64()
            .unwrap_or(DEFAULT_GRACE_SECONDS);
        if let Some(length) = phases
            .get(phase)
            .map(|(_, length)| length.as_secs())
            .filter(|length| *length < grace)
        {
            let cut = format!(
                "the static pod {} has a terminationGracePeriodSeconds of {grace}, but its phase of a shutdown lasts {length} s",
                pod.name
            );
            found.push(Diagnostic::warning(cut).help(
                "shorten the pod's grace period, or lengthen the kubelet's shutdown periods",
            ));
        }
    }
}
