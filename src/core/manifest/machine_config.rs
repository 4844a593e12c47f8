//! The spec of a MachineConfig.

use super::{
    declared::Declared,
    ignition,
    names::host_path,
    refuse::{USE_THE_IMAGE, refuse, refuse_unless},
    source::DecodedTotal,
    static_pod,
};
use crate::{
    base::{Diagnostics, HostPath, Place},
    model::{SshKeys, StaticPodPatch, UnitExpectation},
    yaml::Fields,
};

#[derive(Clone, Debug, Default)]
pub struct MachineConfig {
    /// Files, folders, links and drop-ins.
    pub entries: Vec<Declared>,
    pub units: Vec<(String, UnitExpectation)>,
    /// By the user's name.
    pub ssh_keys: Vec<(String, SshKeys)>,
    pub static_pod_patches: Vec<StaticPodPatch>,
    pub unchecked_paths: Vec<UncheckedPath>,
}

#[derive(Clone, Debug)]
pub struct UncheckedPath {
    pub path: HostPath,
    pub place: Place,
}

pub fn read(
    spec: &mut Fields,
    object: &str,
    decoded: &mut DecodedTotal,
    found: &mut Diagnostics,
) -> MachineConfig {
    let config = spec
        .filled("config")
        .and_then(|field| ignition::read(&field, object, decoded, found))
        .unwrap_or_default();
    let patches = spec.list("staticPodPatches", found);
    let static_pod_patches = patches
        .iter()
        .filter_map(|field| static_pod::read(field, object, found))
        .collect();
    let mut unchecked_paths = Vec::new();
    for field in spec.list("uncheckedPaths", found) {
        let place = field.node.place.clone();
        unchecked_paths.extend(host_path(&field, found).map(|path| UncheckedPath { path, place }));
    }
    refuse(
        spec,
        &["kernelArguments", "extensions"],
        USE_THE_IMAGE,
        found,
    );
    refuse(
        spec,
        &["osImageURL", "baseOSExtensionsContainerImage"],
        "mcfgd does not update the OS: remove it",
        found,
    );
    refuse_unless(spec, "fips", &false.into(), USE_THE_IMAGE, found);
    refuse_unless(spec, "kernelType", &"default".into(), USE_THE_IMAGE, found);
    MachineConfig {
        entries: config.entries,
        units: config.units,
        ssh_keys: config.ssh_keys,
        static_pod_patches,
        unchecked_paths,
    }
}
