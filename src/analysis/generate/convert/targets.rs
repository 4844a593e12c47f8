//! The MachineConfigs for a source that picks its pools with a selector.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    model::{GROUP, MASTER, WORKER},
    yaml::{Element, Field},
};
use serde_json::json;

use super::{Converter, edit, kind, source_name};
use crate::generate::bundle::name_part;

/// OpenShift numbers a pool's second and later objects of one kind here. The highest counts.
const NUMBER: &str = "machineconfiguration.openshift.io/mc-name-suffix";

pub struct Target {
    pub name: String,
    pub role: String,
    number: Option<u8>,
}

impl Converter<'_> {
    /// One for each pool.
    pub(super) fn targets(
        &self,
        source: &Element,
        selector: Option<Field>,
        found: &mut Diagnostics,
    ) -> Vec<Target> {
        let roles = match selector {
            Some(selector) => self.pools.selected(&selector, self.role, found),
            None => Vec::from_iter(self.fallback_role(source, found).map(str::to_owned)),
        };
        let mut name = source_name(source);
        let own_kind = kind(source).unwrap_or_default();
        // Objects of different kinds may share a name, but they all become MachineConfigs.
        let clashes = |(kind, other): &(String, String)| *other == name && kind != own_kind;
        if self.names.iter().any(clashes) {
            name = format!("{name}-{}", own_kind.to_lowercase());
        }
        let number = number_of(source, found);
        let target = |role: &String| Target {
            name: match roles.len() {
                1 => name.clone(),
                _ => format!("{name}-{}", name_part(role)),
            },
            role: role.clone(),
            number,
        };
        roles.iter().map(target).collect()
    }
}

fn number_of(source: &Element, found: &mut Diagnostics) -> Option<u8> {
    let annotation = edit::get(source, &["metadata", "annotations", NUMBER])?;
    let number = annotation.as_str()?.parse().ok()?;
    let warning = Diagnostic::warning(
        "this overrides the pool's earlier objects only in the keys that it sets",
    );
    let remedy = "leave out an earlier object whose other keys you no longer want";
    found.push(warning.at(&annotation.place).help(remedy));
    Some(number)
}

impl Target {
    /// Faults in it are reported at `origin`.
    pub fn machine_config(&self, spec: &serde_json::Value, origin: &Element) -> Element {
        let metadata = json!({"name": self.name, "labels": {format!("{GROUP}/role"): self.role}});
        let config = json!({"kind": "MachineConfig", "metadata": metadata, "spec": spec});
        Element::placed(&origin.place, &config)
    }

    /// Its file in a folder where the last name wins. A custom pool's comes after the one for all workers, and each
    /// comes before the snippets of `kubelet set`.
    pub fn file_in(&self, folder: &str) -> HostPath {
        let is_built_in = [MASTER, WORKER].contains(&self.role.as_str());
        let rank = if is_built_in { 55 } else { 56 };
        let number = self.number.map(|number| format!("_{number:02}"));
        let name = format!("{rank}{}-{}.conf", number.unwrap_or_default(), self.name);
        HostPath::clean(folder).join(&name)
    }
}
