//! The spec of a MachineConfig.

use super::{
    declared::Declared,
    file_patch, ignition,
    names::{host_path, path_shape},
    refuse::{USE_THE_IMAGE, empty_list, empty_string, only_false},
    source::DecodedTotal,
    static_pod,
};
use crate::{
    base::{Diagnostics, HostPath, Place},
    model::{FilePatch, SshKeys, StaticPodPatch, UnitExpectation},
    yaml::{Fields, Shape},
};

#[derive(Clone, Debug, Default)]
pub struct MachineConfig {
    /// Files, folders, links and drop-ins.
    pub entries: Vec<Declared>,
    pub units: Vec<(String, UnitExpectation)>,
    /// By the user's name.
    pub ssh_keys: Vec<(String, SshKeys)>,
    pub static_pod_patches: Vec<StaticPodPatch>,
    pub file_patches: Vec<FilePatch>,
    pub unchecked_paths: Vec<UncheckedPath>,
}

#[derive(Clone, Debug)]
pub struct UncheckedPath {
    pub path: HostPath,
    pub place: Place,
}

pub fn shape() -> Shape {
    Shape::map(
        "Files, drop-ins, SSH keys and patches for the nodes of each pool that selects this object, \
         usually by the label machineconfiguration.alauda.io/role.",
    )
    .required("spec", spec_shape())
    .rule(
        "self.metadata.name.startsWith('rendered-') == has(self.spec.rendered)",
        "names that start with 'rendered-' and spec.rendered belong together, and to the controller",
    )
    .rule(
        "!has(oldSelf.spec.rendered) || self.spec == oldSelf.spec",
        "a rendered MachineConfig cannot be changed; change the objects that it was made from",
    )
}

fn spec_shape() -> Shape {
    let unchecked_paths = Shape::list(
        "Files, or folders of files, whose content checks only warn. It covers only this object's files. The rules \
         for units and for the kubelet's platform keys still hold.",
        path_shape("An absolute path on the node."),
    );
    let rendered = Shape::map(
        "Set by the controller alone: all that one pool's nodes should have, policies included.",
    )
    .required(
        "pool",
        Shape::string("The pool that this was rendered for."),
    )
    .required(
        "data",
        Shape::string("The rendering: JSON, gzipped, in base64."),
    );
    let kernel_type =
        Shape::string("Not supported; must be empty or `default`.").only(["", "default"]);
    let no_updates = "mcfgd does not update the OS: remove it";
    Shape::map("What the nodes should have.")
        .optional("config", ignition::shape())
        .optional("staticPodPatches", static_pod::shape())
        .optional("filePatches", file_patch::shape())
        .optional("uncheckedPaths", unchecked_paths.max(100))
        .only_in_api("rendered", rendered)
        .refused(
            &["kernelArguments", "extensions"],
            empty_list(),
            USE_THE_IMAGE,
        )
        .refused(&["osImageURL"], empty_string(), no_updates)
        .refused(
            &["baseOSExtensionsContainerImage"],
            Shape::not_in_api(),
            no_updates,
        )
        .refused(&["fips"], only_false(), USE_THE_IMAGE)
        .refused(&["kernelType"], kernel_type, USE_THE_IMAGE)
        .rule(
            "!has(self.rendered) || !(has(self.config) || has(self.staticPodPatches) || has(self.filePatches))",
            "rendered excludes config, staticPodPatches and filePatches",
        )
}

pub fn read(
    spec: &mut Fields,
    object: &str,
    decoded: &mut DecodedTotal,
    found: &mut Diagnostics,
) -> MachineConfig {
    let mut config = spec
        .filled("config")
        .and_then(|field| ignition::read(&field, object, decoded, found))
        .unwrap_or_default();
    let patches = spec.list("staticPodPatches", found);
    let static_pod_patches = patches
        .iter()
        .filter_map(|field| static_pod::read(field, object, found))
        .collect();
    let file_patches = spec
        .list("filePatches", found)
        .iter()
        .filter_map(|field| file_patch::read(field, object, found))
        .collect();
    let mut unchecked_paths = Vec::new();
    for field in spec.list("uncheckedPaths", found) {
        let place = field.node.place.clone();
        unchecked_paths.extend(host_path(&field, found).map(|path| UncheckedPath { path, place }));
    }
    for entry in &mut config.entries {
        let is_meant = |unchecked: &UncheckedPath| entry.path.is_within(unchecked.path.as_str());
        if let Some(slip) = entry.mode_slip.take()
            && !unchecked_paths.iter().any(is_meant)
        {
            found.push(*slip);
        }
    }
    MachineConfig {
        entries: config.entries,
        units: config.units,
        ssh_keys: config.ssh_keys,
        static_pod_patches,
        file_patches,
        unchecked_paths,
    }
}
