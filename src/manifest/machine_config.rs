//! The spec of a MachineConfig.

use super::{
    declared::Declared,
    ignition,
    refuse::{USE_THE_IMAGE, refuse, refuse_unless},
    source::DecodedTotal,
    static_pod,
};
use crate::{
    base::Diagnostics,
    model::{StaticPodPatch, UnitExpectation},
    yaml::Fields,
};

#[derive(Clone, Debug, Default)]
pub struct MachineConfig {
    /// Files, folders, links and drop-ins.
    pub entries: Vec<Declared>,
    pub units: Vec<(String, UnitExpectation)>,
    pub static_pod_patches: Vec<StaticPodPatch>,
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
        static_pod_patches,
    }
}
