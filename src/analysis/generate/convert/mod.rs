//! Other tools' objects as mcfgd's, with the policies that they need.
//!
//! A source is edited as a tree that keeps its positions, and then read as any manifest is. So what mcfgd refuses is
//! reported at its line in the source, and only what differs from a manifest needs code here.

mod butane;
mod edit;
mod ignition;
mod kubelet_config;
mod masks;
mod policies;
mod pools;
mod runtime_config;
mod targets;
mod units;

use std::path::Path;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, text},
    manifest::{self, Foreign, Object, ObjectKind},
    model::{GROUP, VERSION},
    yaml::{Element, Value},
};
use serde_json::json;

use self::{
    masks::{Masks, masked_in},
    policies::Policies,
    pools::{OPENSHIFT_ROLE, Pools},
};
use super::bundle::{arrange, name_part};
use crate::kubelet::Distribution;

/// OpenShift's controller puts this on the MachineConfigs that it makes.
const GENERATED: &str = "machineconfiguration.openshift.io/generated-by-controller-version";

/// A document, or its items if it is a list.
pub fn sources(mut document: Element) -> Vec<Element> {
    if let Value::List(items) = document.value {
        return items.into_iter().flat_map(sources).collect();
    }
    let is_list = kind(&document).is_some_and(|kind| kind.ends_with("List"));
    match edit::get_mut(&mut document, &["items"]).map(|items| &mut items.value) {
        Some(Value::List(items)) if is_list => items.drain(..).flat_map(sources).collect(),
        _ => vec![document],
    }
}

pub struct Converter<'a> {
    /// For a source that names no pool.
    role: Option<&'a str>,
    host: &'a Distribution,
    pools: Pools,
    /// The MachineConfigurations among the sources. A path that they cover gets no further policy.
    configurations: Vec<Object>,
    /// The kind and the name of each source but the pools.
    names: Vec<(String, String)>,
    masks: Masks,
}

impl<'a> Converter<'a> {
    pub fn new(sources: &[Element], role: Option<&'a str>, host: &'a Distribution) -> Self {
        // Their faults are reported when their own turn comes.
        let of_kind = |wanted: ObjectKind| {
            let sources = sources
                .iter()
                .filter(|it| kind(it) == Some(wanted.as_str()));
            Vec::from_iter(
                sources.flat_map(|it| manifest::read(it.clone(), &mut Diagnostics::default())),
            )
        };
        let mut masks = Masks::default();
        for source in sources {
            masks.add(
                source,
                role_in(source, "labels").or(role).unwrap_or_default(),
            );
        }
        let kinds = sources.iter().map(|it| (kind(it).unwrap_or_default(), it));
        let names = kinds.filter(|(kind, _)| *kind != ObjectKind::MachineConfigPool.as_str());
        Self {
            names: names
                .map(|(kind, it)| (kind.to_owned(), source_name(it)))
                .collect(),
            masks,
            role,
            host,
            pools: Pools::new(&of_kind(ObjectKind::MachineConfigPool)),
            configurations: of_kind(ObjectKind::MachineConfiguration),
        }
    }

    /// The objects for one source, each policy before its MachineConfig. They are of no use if `found` gains an error.
    pub fn convert(&self, source: Element, found: &mut Diagnostics) -> Vec<Object> {
        match (Foreign::of(&source), kind(&source)) {
            (Some(Foreign::Butane), _) => {
                self.machine_config(butane::translate(source, found), found)
            }
            (Some(Foreign::Ignition), _) => self.machine_config(ignition::wrap(source), found),
            (Some(Foreign::KubeletConfig), _) => kubelet_config::convert(self, &source, found),
            (Some(Foreign::ContainerRuntimeConfig), _) => {
                runtime_config::convert(self, &source, found)
            }
            (None, Some("MachineConfig")) => self.machine_config(source, found),
            (None, Some("MachineConfigPool")) => read(pools::translate(source), found),
            (None, Some("MachineConfiguration")) => read(policies::translate(source), found),
            (None, _) => {
                let error =
                    Diagnostic::error("mcfgd has nothing that corresponds to this document");
                found.push(error.at(&source.place).help(
                    "give a MachineConfig, KubeletConfig, ContainerRuntimeConfig, MachineConfigPool or \
                     MachineConfiguration, or a Butane or Ignition file",
                ));
                Vec::new()
            }
        }
    }

    fn machine_config(&self, mut source: Element, found: &mut Diagnostics) -> Vec<Object> {
        if edit::get(&source, &["metadata", "annotations", GENERATED]).is_some() {
            let name = text::brief(&source_name(&source)).to_string();
            let warning = Diagnostic::warning(format!(
                "OpenShift generated the MachineConfig {name}, so it is left out"
            ));
            found.push(
                warning
                    .at(&source.place)
                    .help("convert the objects that you wrote"),
            );
            return Vec::new();
        }
        if edit::get(&source, &["metadata", "name"]).is_none() {
            let name = name_from_file(&source);
            edit::put(&mut source, &["metadata", "name"], &json!(name));
        }
        let given = role_in(&source, "labels").map(str::to_owned);
        // A role under `annotations` is a slip, which the reader finds only if there is no label.
        let has_role = given.is_some() || role_in(&source, "annotations").is_some();
        if !has_role && let Some(role) = self.fallback_role(&source, found) {
            let label = format!("{GROUP}/role");
            edit::put(&mut source, &["metadata", "labels", &label], &json!(role));
        }
        let role = given.as_deref().or(self.role).unwrap_or_default();
        if let Some(fault) = self.needed_but_masked(&source, role) {
            found.push(fault);
            return Vec::new();
        }
        let mut policies = Policies::new();
        if let Some(spec) = edit::get_mut(&mut source, &["spec"]) {
            ignition::translate(spec, found);
            policies = units::translate(spec, &self.masks.seen_by(role), found);
        }
        self.with_policies(source, policies, found)
    }

    /// The later checks do not know the kind of host, and so not these units.
    fn needed_but_masked(&self, source: &Element, role: &str) -> Option<Diagnostic> {
        let needed = [self.host.unit_for(role), self.host.runtime_unit_for(role)];
        masked_in(source).find_map(|unit| {
            let name = units::unit_name(unit).filter(|name| needed.contains(name))?;
            let error = Diagnostic::error(format!("{name} is masked, but the node needs it"));
            Some(
                error
                    .at(&unit.place)
                    .help("remove the mask, or name the kind of host with --host"),
            )
        })
    }

    fn fallback_role(&self, source: &Element, found: &mut Diagnostics) -> Option<&'a str> {
        if self.role.is_none() {
            let error = Diagnostic::error("this names no pool, so its role is not known");
            found.push(
                error
                    .at(&source.place)
                    .help("give --role, such as --role worker"),
            );
        }
        self.role
    }

    /// `policies` are those that the conversion itself calls for. Every other path gets its usual one.
    fn with_policies(
        &self,
        config: Element,
        mut policies: Policies,
        found: &mut Diagnostics,
    ) -> Vec<Object> {
        let Some(config) = read(config, found).pop() else {
            return Vec::new();
        };
        policies::add_usual(
            &config,
            &self.configurations,
            self.host,
            &mut policies,
            found,
        );
        let mut objects =
            policies::document(&config, &policies).map_or_else(Vec::new, |it| read(it, found));
        objects.push(config);
        objects
    }
}

fn kind(source: &Element) -> Option<&str> {
    source.get("kind")?.as_str()
}

/// `map` is a key of the metadata. A role that is no string counts as blank, and the reader refuses it.
fn role_in<'a>(source: &'a Element, map: &str) -> Option<&'a str> {
    let map = edit::get(source, &["metadata", map])?;
    let role = map
        .get(OPENSHIFT_ROLE)
        .or(map.get(&format!("{GROUP}/role")))?;
    Some(role.as_str().unwrap_or_default())
}

fn source_name(source: &Element) -> String {
    match edit::get(source, &["metadata", "name"]).and_then(Element::as_str) {
        Some(name) => name.to_owned(),
        None => name_from_file(source),
    }
}

fn name_from_file(source: &Element) -> String {
    let stem = Path::new(&*source.place.file)
        .file_stem()
        .unwrap_or_default();
    name_part(&stem.to_string_lossy())
}

/// Reads an object of one of mcfgd's kinds, under mcfgd's API group.
fn read(mut object: Element, found: &mut Diagnostics) -> Vec<Object> {
    edit::put(
        &mut object,
        &["apiVersion"],
        &json!(format!("{GROUP}/{VERSION}")),
    );
    edit::take(&mut object, &["status"]);
    if let Some(labels) = edit::get_mut(&mut object, &["metadata", "labels"]) {
        pools::rename_role(labels);
    }
    arrange(&mut object);
    manifest::read(object, found)
}
