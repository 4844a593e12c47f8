//! Objects and a role to what that role's nodes should have.

mod entries;
mod name;
mod policies;
mod secrets;
mod slips;
#[cfg(test)]
mod tests;
mod unchecked;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    base::{Diagnostic, Diagnostics},
    manifest::{Object, ObjectKind, Spec},
    model::{MASTER, Rendering, SshKeys, UnitExpectation, WORKER},
};

pub use name::{PREFIX, name};
pub use secrets::{HASH_KEY_BYTES, Secrets, add_known_secrets, add_secrets, secrets_among};

#[derive(Clone, Debug)]
pub struct Rendered {
    pub rendering: Rendering,
    pub skipped: Vec<Skipped>,
}

/// An object that is for another role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Skipped {
    pub name: String,
    pub role: String,
}

/// Every role that `objects` name; `worker` if they name none.
pub fn roles(objects: &[Object]) -> BTreeSet<String> {
    let selectable = objects
        .iter()
        .filter(|object| object.kind != ObjectKind::MachineConfigPool);
    let roles: BTreeSet<_> = selectable
        .filter_map(|object| object.role.clone())
        .collect();
    if roles.is_empty() {
        [WORKER.to_owned()].into()
    } else {
        roles
    }
}

/// Given a new rendering, returns those that its nodes have already. A new rule must not refuse or rename these.
pub type InUse<'a> = &'a dyn Fn(&Rendering) -> Vec<Rendering>;

/// Selects the objects for `role` and merges them. If `found` gains an error, the result must not be applied.
pub fn render(objects: &[Object], role: &str, found: &mut Diagnostics) -> Rendered {
    render_after(&|_| Vec::new(), objects, role, found)
}

/// As [`render`], for nodes that have a rendering already.
pub fn render_after(
    in_use: InUse,
    objects: &[Object],
    role: &str,
    found: &mut Diagnostics,
) -> Rendered {
    let mut unique: BTreeMap<_, &Object> = BTreeMap::new();
    for object in objects {
        let first = *unique.entry((object.kind, &object.name)).or_insert(object);
        if !std::ptr::eq(first, object) {
            let twice = Diagnostic::error(format!(
                "there are two {}s named {}",
                object.kind, object.name
            ));
            found.push(
                twice
                    .at(&object.place)
                    .at(&first.place)
                    .object(&object.name)
                    .help("rename or remove one"),
            );
        }
    }
    let mut configs = Vec::new();
    let mut configurations = Vec::new();
    let mut skipped = Vec::new();
    for object in unique.into_values() {
        let ignored = |reason: &str| {
            let message = format!("{} {} is ignored: {reason}", object.kind, object.name);
            Diagnostic::warning(message)
                .at(&object.place)
                .object(&object.name)
                .help("remove it from the manifests")
        };
        match (object.kind, &object.role) {
            (ObjectKind::Secret, _) => {}
            (ObjectKind::MachineConfigPool, _) => {
                found.push(ignored("pools work only in a cluster"))
            }
            // An export of a cluster holds these. With no label, each would reach every role.
            (ObjectKind::MachineConfig, None) if name::is_rendered(&object.name) => {
                found.push(ignored("it is a rendering of other objects"));
            }
            (_, Some(own)) if !serves(own, role) => {
                skipped.push(Skipped {
                    name: object.name.clone(),
                    role: own.clone(),
                });
            }
            (ObjectKind::MachineConfig, _) => configs.push(object),
            (ObjectKind::MachineConfiguration, _) => configurations.push(object),
        }
    }
    sort(&mut configs);
    Rendered {
        rendering: merge_after(in_use, &configs, &configurations, role, found),
        skipped,
    }
}

/// Whether an object labelled `own` is for nodes of `role`. A custom role inherits `worker`.
pub fn serves(own: &str, role: &str) -> bool {
    own == role || (own == WORKER && role != MASTER)
}

/// Sorts into merge order: first the objects for `worker`, then the others, each group by name.
pub fn sort(configs: &mut [&Object]) {
    configs.sort_by_key(|&object| (object.role.as_deref() != Some(WORKER), &object.name));
}

/// Merges objects that are already selected. A later one of `configs` overrides an earlier one.
pub fn merge(
    configs: &[&Object],
    configurations: &[&Object],
    role: &str,
    found: &mut Diagnostics,
) -> Rendering {
    merge_after(&|_| Vec::new(), configs, configurations, role, found)
}

/// As [`merge`], for nodes that have a rendering already.
pub fn merge_after(
    in_use: InUse,
    configs: &[&Object],
    configurations: &[&Object],
    role: &str,
    found: &mut Diagnostics,
) -> Rendering {
    let mut rendering = Rendering {
        role: role.to_owned(),
        ..Rendering::default()
    };
    let mut entries = entries::Entries::default();
    for object in configs {
        let Spec::Config(config) = &object.spec else {
            continue;
        };
        rendering.objects.push(object.name.clone());
        for declared in &config.entries {
            entries.add(&object.name, declared);
        }
        for (name, later) in &config.units {
            let earlier = rendering.units.get(name).unwrap_or(later);
            let merged = UnitExpectation {
                enabled: later.enabled.or(earlier.enabled),
                masked: later.masked.or(earlier.masked),
                origin: later.origin.clone(),
            };
            rendering.units.insert(name.clone(), merged);
        }
        rendering
            .static_pod_patches
            .extend_from_slice(&config.static_pod_patches);
        rendering
            .file_patches
            .extend_from_slice(&config.file_patches);
        for (user, keys) in &config.ssh_keys {
            add_ssh_keys(&mut rendering.ssh_keys, user, keys);
        }
        let unchecked = config
            .unchecked_paths
            .iter()
            .map(|unchecked| unchecked.path.clone());
        rendering.unchecked_paths.extend(unchecked);
    }
    rendering.entries = entries.finish(found);
    rendering.policies = policies::merge(configurations, found);
    rendering.name = name(&rendering);

    let objects = || configs.iter().chain(configurations);
    let mut unchecked = unchecked::confine(configs, &rendering, &[], found);
    // The earlier renderings may have to be unpacked, and seldom matter.
    if unchecked != rendering.unchecked_paths || objects().any(|object| !object.slips.is_empty()) {
        let in_use = in_use(&rendering);
        found.extend(objects().flat_map(|object| slips::judge(object, &rendering, &in_use)));
        unchecked = unchecked::confine(configs, &rendering, &in_use, found);
        rendering.unchecked_paths = unchecked;
        rendering.name = name(&rendering);
    }
    rendering
}

/// The keys of all objects add up, and each is kept once.
fn add_ssh_keys(merged: &mut BTreeMap<String, SshKeys>, user: &str, more: &SshKeys) {
    if more.keys.is_empty() {
        return;
    }
    let mut keys = merged
        .remove(user)
        .map(|earlier| earlier.keys)
        .unwrap_or_default();
    let mut seen = BTreeSet::from_iter(keys.clone());
    keys.extend(
        more.keys
            .iter()
            .filter(|key| seen.insert((*key).clone()))
            .cloned(),
    );
    let origin = more.origin.clone();
    merged.insert(user.to_owned(), SshKeys { keys, origin });
}
