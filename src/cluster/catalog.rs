//! From a cluster's objects to each pool's rendering, with the checks of `validate`. Pure.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    base::{Diagnostic, Diagnostics},
    kubelet::Rules,
    manifest::{self, Object, ObjectKind, Pool, Spec},
    model::{Policies, Rendering},
    plan, render,
    yaml::Node,
};

pub type Key = (ObjectKind, String);

/// One object, and what is wrong with it alone.
#[derive(Clone)]
pub struct Input {
    /// `None` if not even its name could be read.
    pub object: Option<Object>,
    pub found: Diagnostics,
}

impl Input {
    pub fn read(kind: ObjectKind, name: &str, document: &Value) -> Self {
        let mut found = Diagnostics::default();
        let object = manifest::read(
            Node::from_json(&place_name(kind, name), document),
            &mut found,
        )
        .pop();
        Self { object, found }
    }

    pub fn pool(&self) -> Option<(&str, &Pool)> {
        match self.object.as_ref()? {
            Object {
                name,
                spec: Spec::Pool(pool),
                ..
            } => Some((name, pool)),
            _ => None,
        }
    }
}

/// What stands for a file's name in the places of an object from the API server.
fn place_name(kind: ObjectKind, name: &str) -> String {
    format!("{kind}/{name}")
}

#[derive(Default)]
pub struct Catalog {
    pub renderings: BTreeMap<String, Result<Rendering, Diagnostics>>,
    pub verdicts: BTreeMap<Key, Verdict>,
    /// Of all MachineConfigurations, unless they have a fault.
    pub policies: Option<Policies>,
}

#[derive(Default)]
pub struct Verdict {
    /// The object's own findings, and those of a rendering that point at it.
    pub found: Diagnostics,
    pub pools: Vec<String>,
}

impl Catalog {
    pub fn new(inputs: &BTreeMap<Key, Input>, rules: &Rules) -> Self {
        let assumptions = plan::Assumptions {
            rules: rules.clone(),
            ..Default::default()
        };
        let verdict = |input: &Input| Verdict {
            found: input.found.clone(),
            pools: Vec::new(),
        };
        let verdicts = inputs
            .iter()
            .map(|(key, input)| (key.clone(), verdict(input)))
            .collect();
        let mut catalog = Self {
            verdicts,
            ..Self::default()
        };
        let of_kind = |kind| {
            inputs
                .values()
                .filter_map(|input| input.object.as_ref())
                .filter(move |o| o.kind == kind)
        };
        let own_faults = |objects: &[&Object]| {
            let inputs = objects.iter().filter_map(|object| inputs.get(&key(object)));
            Vec::from_iter(inputs.flat_map(|input| input.found.errors()).cloned())
        };

        for pool in of_kind(ObjectKind::MachineConfigPool) {
            let Spec::Pool(spec) = &pool.spec else {
                continue;
            };
            let is_for_pool = |object: &Object| {
                object
                    .role
                    .as_deref()
                    .map(|role| render::serves(role, &pool.name))
            };
            let selects = |object: &&Object| match &spec.machine_config_selector {
                Some(selector) => selector.matches(&object.labels),
                None => is_for_pool(object).unwrap_or(false),
            };
            let mut configs = Vec::from_iter(of_kind(ObjectKind::MachineConfig).filter(selects));
            render::sort(&mut configs);
            let configurations = of_kind(ObjectKind::MachineConfiguration);
            let configurations =
                Vec::from_iter(configurations.filter(|object| is_for_pool(object).unwrap_or(true)));
            let used = [&configs[..], &configurations, &[pool]].concat();

            let mut found = Diagnostics::default();
            let rendering = render::merge(&configs, &configurations, &pool.name, &mut found);
            plan::validate(&rendering, &assumptions, &mut found);
            catalog.record(&used, Some(&pool.name), &found);
            found.extend(own_faults(&used));
            // Whom an unreadable object is for cannot be known, so it holds every pool.
            let unreadable = inputs.values().filter(|input| input.object.is_none());
            found.extend(unreadable.flat_map(|input| input.found.errors()).cloned());
            catalog.renderings.insert(
                pool.name.clone(),
                if found.has_errors() {
                    Err(found)
                } else {
                    Ok(rendering)
                },
            );
        }

        let common = Vec::from_iter(
            of_kind(ObjectKind::MachineConfiguration).filter(|object| object.role.is_none()),
        );
        let mut found = Diagnostics::default();
        let policies = render::merge(&[], &common, "", &mut found).policies;
        catalog.record(&common, None, &found);
        catalog.policies =
            (!found.has_errors() && own_faults(&common).is_empty()).then_some(policies);
        catalog
    }

    /// Gives each finding to the objects that it points at.
    fn record(&mut self, used: &[&Object], pool: Option<&str>, found: &Diagnostics) {
        let points_at = |finding: &Diagnostic, object: &Object| {
            finding
                .places
                .iter()
                .any(|place| *place.file == place_name(object.kind, &object.name))
        };
        for object in used {
            let Some(verdict) = self.verdicts.get_mut(&key(object)) else {
                continue;
            };
            verdict.pools.extend(pool.map(str::to_owned));
            // A name alone may belong to objects of two kinds, so places go first.
            let names = |finding: &Diagnostic| {
                finding.object.as_ref() == Some(&object.name)
                    && !used
                        .iter()
                        .any(|other| other.name == object.name && points_at(finding, other))
            };
            verdict.found.extend(
                found
                    .iter()
                    .filter(|finding| points_at(finding, object) || names(finding))
                    .cloned(),
            );
        }
    }
}

pub fn key(object: &Object) -> Key {
    (object.kind, object.name.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{cluster::object::document, model::GROUP};

    fn catalog(objects: &[(ObjectKind, &str, Option<&str>, Value)]) -> Catalog {
        let pools = ["master", "worker", "gpu"]
            .map(|name| (ObjectKind::MachineConfigPool, name, None, json!({})));
        let inputs = objects
            .iter()
            .chain(&pools)
            .map(|(kind, name, role, spec)| {
                let labels = BTreeMap::from_iter(role.map(|role| (format!("{GROUP}/role"), role)));
                let document =
                    document(*kind, json!({"name": name, "labels": labels}), spec.clone());
                (
                    (*kind, name.to_string()),
                    Input::read(*kind, name, &document),
                )
            });
        Catalog::new(&inputs.collect(), &Rules::default())
    }

    fn config<'a>(
        name: &'a str,
        role: Option<&'a str>,
        path: &str,
    ) -> (ObjectKind, &'a str, Option<&'a str>, Value) {
        let files = json!([{"path": path, "contents": {"source": "data:,x"}}]);
        let spec =
            json!({"config": {"ignition": {"version": "3.4.0"}, "storage": {"files": files}}});
        (ObjectKind::MachineConfig, name, role, spec)
    }

    fn policy<'a>(name: &'a str, action: &str) -> (ObjectKind, &'a str, Option<&'a str>, Value) {
        let spec = json!({"nodeDisruptionPolicy": {"files": [{"path": "/etc", "actions": [{"type": action}]}]}});
        (ObjectKind::MachineConfiguration, name, None, spec)
    }

    /// For gpu, master and worker: the objects in the rendering.
    fn outcomes(catalog: &Catalog) -> Vec<String> {
        let outcome = |rendering: &Result<Rendering, _>| {
            rendering
                .as_ref()
                .map_or("held".into(), |r| r.objects.join(" "))
        };
        catalog.renderings.values().map(outcome).collect()
    }

    fn at_fault(catalog: &Catalog) -> Vec<String> {
        let faulty = catalog
            .verdicts
            .iter()
            .filter(|(_, verdict)| verdict.found.has_errors());
        faulty
            .map(|((kind, name), _)| place_name(*kind, name))
            .collect()
    }

    #[test]
    fn a_custom_pool_inherits_worker_and_an_unlabelled_object_reaches_nobody() {
        let catalog = catalog(&[
            config("a", Some("gpu"), "/a"),
            config("b", Some("worker"), "/b"),
            config("c", None, "/c"),
        ]);
        assert_eq!(outcomes(&catalog), ["b a", "", "b"]);
    }

    #[test]
    fn a_fault_holds_only_the_pools_that_select_it_and_blames_only_its_object() {
        for path in ["relative", "/etc/systemd/system/whole.service"] {
            let catalog = catalog(&[
                config("a", Some("gpu"), path),
                config("b", Some("worker"), "/b"),
                policy("a", "None"),
            ]);
            assert_eq!(outcomes(&catalog), ["held", "", "b"]);
            assert_eq!(at_fault(&catalog), ["MachineConfig/a"]);
        }
    }

    #[test]
    fn policies_that_disagree_hold_every_pool_and_are_both_blamed() {
        let catalog = catalog(&[
            policy("a", "None"),
            policy("b", "Reboot"),
            config("b", Some("worker"), "/b"),
        ]);
        assert_eq!(outcomes(&catalog), ["held"; 3]);
        assert_eq!(
            at_fault(&catalog),
            ["MachineConfiguration/a", "MachineConfiguration/b"]
        );
        assert_eq!(catalog.policies, None);
    }
}
