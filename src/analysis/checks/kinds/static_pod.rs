//! Static pod manifests. The kubelet only logs a fault in one, and the pod does not run.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    manifest::{KUBEADM_PODS, valid_name},
    yaml::Element,
};

use super::{format::Format, static_pod_keys::SCHEMA};
use crate::checks::{
    file::{Extent, File},
    parse::{self, items},
};

pub const FORMAT: Format = Format::yaml(|file| file.path.is_within(folder(file).as_str()), check);

const USUAL_FOLDER: &str = "/etc/kubernetes/manifests";
const BACKUP_SUFFIXES: [&str; 6] = [".bak", ".backup", ".orig", ".old", ".disabled", "~"];
/// The fields by which a pod refers to an object in the API server.
const API_REFERENCES: [&str; 9] = [
    "serviceAccountName",
    "imagePullSecrets",
    "configMap",
    "secret",
    "persistentVolumeClaim",
    "configMapRef",
    "secretRef",
    "configMapKeyRef",
    "secretKeyRef",
];

/// `staticPodPath`, which may also be a single file.
fn folder(file: &File) -> HostPath {
    let named = file.node.kubelet.static_pod_path();
    named.unwrap_or_else(|| HostPath::clean(USUAL_FOLDER))
}

fn check(file: &File, found: &mut Diagnostics) {
    let warn =
        |message: &str, remedy: &str| Diagnostic::warning(message).at(&file.whole()).help(remedy);
    let below = file.path.below(folder(file).as_str()).unwrap_or_default();
    if below.starts_with('.') || below.contains('/') {
        if file.name_ends_with(&[".yaml", ".yml", ".json"]) {
            let remedy = "put it directly in the static pod folder, under a name that does not start with a dot";
            found.push(warn(
                "the kubelet skips this file, because of its path",
                remedy,
            ));
        }
        return;
    }
    if file.name_ends_with(&BACKUP_SUFFIXES) {
        let remedy = "start the name with a dot, or put the file in another folder";
        found.push(warn(
            "the kubelet runs this file too, whatever its name ends in",
            remedy,
        ));
    }
    let stem = file.path.name().split('.').next().unwrap_or_default();
    if KUBEADM_PODS.contains(&stem) && file.extent == Extent::Whole {
        let message = "this replaces a control-plane manifest, which kubeadm writes for each node and at each upgrade";
        found.push(warn(
            message,
            "use `spec.staticPodPatches`, or for etcd kubeadm's own `patches`",
        ));
    }
    let Some(documents) = parse::yaml(file, found) else {
        return;
    };
    // An empty file is the way to turn off a pod that the platform ships.
    let Some(pod) = documents.first() else {
        return;
    };
    if is_configuration(pod) {
        let message = "the file is not a Pod, so the kubelet logs an error each time it reads it";
        found.push(warn(message, "keep other files out of this folder"));
        return;
    }
    if let Some(second) = documents.get(1) {
        let warning = Diagnostic::warning("the kubelet reads only the first document of a file");
        found.push(
            warning
                .at(&second.place)
                .help("give each pod a file of its own"),
        );
    }
    if text(pod, "kind") != Some("Pod") || text(pod, "apiVersion") != Some("v1") {
        let remedy = "a static pod's file needs `apiVersion: v1` and `kind: Pod`; keep other files out of this folder";
        found.push(not_run(pod, "the file is not a Pod").help(remedy));
        return;
    }
    SCHEMA.check(file, pod, found);
    check_pod(pod, found);
}

/// Whether it is another program's file, such as an audit policy, and nothing that was meant to run.
fn is_configuration(document: &Element) -> bool {
    let is_other_kind =
        text(document, "kind").is_some_and(|kind| !kind.eq_ignore_ascii_case("pod"));
    is_other_kind
        && ["spec", "items"]
            .iter()
            .all(|key| document.get(key).is_none())
}

fn check_pod(pod: &Element, found: &mut Diagnostics) {
    match pod
        .get("metadata")
        .and_then(|metadata| metadata.get("name"))
    {
        Some(name) => check_name(name, found),
        None => found.push(not_run(pod, "it has no `metadata.name`").help("give it a name")),
    }
    let spec = pod.get("spec").unwrap_or(pod);
    if spec.get("containers").is_none_or(Element::is_blank) {
        found.push(
            not_run(spec, "it has no `spec.containers`").help("give it at least one container"),
        );
    }
    let volumes = BTreeSet::from_iter(
        items(spec.get("volumes"))
            .iter()
            .filter_map(|volume| text(volume, "name")),
    );
    let mut names = BTreeSet::new();
    for container in items(spec.get("initContainers"))
        .iter()
        .chain(items(spec.get("containers")))
    {
        for key in ["name", "image"] {
            if container.get(key).is_none_or(Element::is_blank) {
                found.push(
                    not_run(container, &format!("a container has no `{key}`")).help("add it"),
                );
            }
        }
        if let Some(name) = container.get("name") {
            check_name(name, found);
            if !names.insert(name.as_str()) {
                found.push(not_run(name, "two containers have the same name").help("rename one"));
            }
        }
        for mount in items(container.get("volumeMounts")) {
            if !text(mount, "name").is_some_and(|name| volumes.contains(name)) {
                let remedy = "add a volume of that name to `spec.volumes`";
                found.push(
                    not_run(mount, "a mount names a volume that the pod does not have")
                        .help(remedy),
                );
            }
        }
    }
    warn_of_api_references(spec, found);
}

fn check_name(name: &Element, found: &mut Diagnostics) {
    if let Some(Err(rule)) = name.as_str().map(valid_name) {
        found.push(not_run(name, "this name is not valid").help(rule));
    }
}

fn warn_of_api_references(node: &Element, found: &mut Diagnostics) {
    for item in items(Some(node)) {
        warn_of_api_references(item, found);
    }
    for (key, value) in parse::pairs(Some(node)) {
        if API_REFERENCES.contains(&key.name.as_str()) && !value.is_blank() {
            let message = format!(
                "a static pod cannot use `{}`, and kubelet 1.34 does not run one that does",
                key.name
            );
            let remedy =
                "put what the pod needs in a file on the node, and mount that by `hostPath`";
            found.push(Diagnostic::warning(message).at(&key.place).help(remedy));
        } else if key.name != "nodeSelector" {
            warn_of_api_references(value, found);
        }
    }
}

fn text<'a>(map: &'a Element, key: &str) -> Option<&'a str> {
    map.get(key)?.as_str()
}

fn not_run(node: &Element, cause: &str) -> Diagnostic {
    Diagnostic::error(format!("the kubelet would not run this pod: {cause}")).at(&node.place)
}
