//! From a cluster's objects to each pool's rendering, with the checks of `validate`. Pure.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use mcfgd_analysis::plan::{self, Assumptions};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    manifest::{self, Object, ObjectKind, Pool, Spec},
    model::{Policies, Rendering},
    render::{self, InUse},
    yaml::Element,
};
use serde_json::Value;

use super::{exposure, object::Key};

pub type Inputs = BTreeMap<Key, Input>;

/// An object that an operator wrote, and what is wrong with it alone.
#[derive(Clone)]
pub struct Input {
    /// `None` if not even its name could be read.
    pub object: Option<Object>,
    pub found: Diagnostics,
}

impl Input {
    pub fn read(key: &Key, document: &Value) -> Self {
        let mut found = Diagnostics::default();
        let node = Element::from_json(&key.to_string(), document);
        let object = manifest::read(node, &mut found).pop();
        Self { object, found }
    }

    /// The name and the spec, if this is a pool.
    pub fn pool(&self) -> Option<(&str, &Pool)> {
        let object = self.object.as_ref()?;
        match &object.spec {
            Spec::Pool(pool) => Some((&object.name, pool)),
            _ => None,
        }
    }
}

/// For an object from a file, whose errors were reported when the file was read.
impl From<Object> for Input {
    fn from(object: Object) -> Self {
        Self {
            object: Some(object),
            found: Diagnostics::default(),
        }
    }
}

/// Whether `object` goes into the rendering of the pool `name`.
pub fn selects(name: &str, pool: &Pool, object: &Object) -> bool {
    let has_role_for_pool = object
        .role
        .as_deref()
        .is_some_and(|role| render::serves(role, name));
    match object.kind {
        ObjectKind::MachineConfig => match &pool.machine_config_selector {
            Some(selector) => selector.matches(&object.labels),
            None => has_role_for_pool,
        },
        ObjectKind::MachineConfiguration => object.role.is_none() || has_role_for_pool,
        ObjectKind::MachineConfigPool => object.name == name,
        ObjectKind::Secret => false,
    }
}

/// Gives a new rendering what is known of its Secrets.
type AddSecrets<'a> = &'a dyn Fn(&mut Rendering, &mut Diagnostics);

fn validate(rendering: &Rendering, assumptions: &Assumptions, in_use: InUse) -> Diagnostics {
    let validate_with = |earlier: &[Rendering]| {
        let assumptions = Assumptions {
            in_use: earlier.iter().collect(),
            ..assumptions.clone()
        };
        let mut found = Diagnostics::default();
        plan::validate(rendering, &assumptions, &mut found);
        found
    };
    // The earlier renderings matter only to errors, so they are unpacked only if there is one.
    let found = validate_with(&[]);
    if found.has_errors() {
        validate_with(&in_use(rendering))
    } else {
        found
    }
}

#[derive(Default)]
pub struct Catalog {
    /// For each pool, its rendering or why that is refused.
    pub renderings: BTreeMap<String, Result<Rendering, Diagnostics>>,
    pub findings: BTreeMap<Key, Findings>,
    /// Those of all MachineConfigurations with no role label, unless they have an error.
    pub policies: Option<Policies>,
}

/// What the checks found out about one object.
pub struct Findings {
    /// The object's own diagnostics, and those of a rendering that point at it.
    pub found: Diagnostics,
    /// The pools that select it.
    pub pools: Vec<String>,
}

impl Catalog {
    /// For pools that have no rendering yet.
    pub fn new(inputs: &Inputs, assumptions: &Assumptions) -> Self {
        Self::of_cluster(inputs, assumptions, &|_| Vec::new(), &|_, _| {})
    }

    pub fn of_cluster(
        inputs: &Inputs,
        assumptions: &Assumptions,
        in_use: InUse,
        add_secrets: AddSecrets,
    ) -> Self {
        let mut catalog = Self::default();
        for (key, input) in inputs {
            let findings = Findings {
                found: input.found.clone(),
                pools: Vec::new(),
            };
            catalog.findings.insert(key.clone(), findings);
        }
        for (name, pool) in inputs.values().filter_map(Input::pool) {
            let rendering =
                catalog.render_pool(name, pool, inputs, assumptions, in_use, add_secrets);
            catalog.renderings.insert(name.to_owned(), rendering);
        }
        catalog.policies = catalog.common_policies(inputs);
        // A slip may be the reason why no pool selects an object. A pool itself is never rendered.
        for object in objects(inputs) {
            if let Some(findings) = catalog.findings.get_mut(&Key::of(object))
                && (findings.pools.is_empty() || object.kind == ObjectKind::MachineConfigPool)
            {
                findings.found.extend(object.slips.iter().cloned());
            }
        }
        catalog
    }

    fn render_pool(
        &mut self,
        name: &str,
        pool: &Pool,
        inputs: &Inputs,
        assumptions: &Assumptions,
        in_use: InUse,
        add_secrets: AddSecrets,
    ) -> Result<Rendering, Diagnostics> {
        let selected = Vec::from_iter(objects(inputs).filter(|object| selects(name, pool, object)));
        let of_kind = |kind| Vec::from_iter(selected.iter().copied().filter(|o| o.kind == kind));
        let mut configs = of_kind(ObjectKind::MachineConfig);
        render::sort(&mut configs);
        let configurations = of_kind(ObjectKind::MachineConfiguration);

        let mut found = Diagnostics::default();
        let mut rendering =
            render::merge_after(in_use, &configs, &configurations, name, &mut found);
        if rendering.has_secrets() {
            add_secrets(&mut rendering, &mut found);
            found.extend(exposure::open_pool(pool, &rendering));
        }
        found.extend(validate(&rendering, assumptions, in_use));
        self.blame(&selected, &found);
        for object in &selected {
            if let Some(findings) = self.findings.get_mut(&Key::of(object)) {
                findings.pools.push(name.to_owned());
            }
        }

        found.extend(own_errors(&selected, inputs));
        // An object that cannot be read may be meant for any pool, so it stops them all.
        let unreadable = inputs.values().filter(|input| input.object.is_none());
        found.extend(unreadable.flat_map(|input| input.found.errors()).cloned());
        if found.has_errors() {
            Err(found)
        } else {
            Ok(rendering)
        }
    }

    fn common_policies(&mut self, inputs: &Inputs) -> Option<Policies> {
        let is_common = |object: &&Object| {
            object.kind == ObjectKind::MachineConfiguration && object.role.is_none()
        };
        let common = Vec::from_iter(objects(inputs).filter(is_common));
        let mut found = Diagnostics::default();
        // Each pool has judged the slips, by what it has in use.
        let as_if_in_use = |new: &Rendering| vec![new.clone()];
        let mut merged = Diagnostics::default();
        let policies = render::merge_after(&as_if_in_use, &[], &common, "", &mut merged).policies;
        found.extend(merged.into_iter().filter(|finding| !finding.is_slip));
        self.blame(&common, &found);
        found.extend(own_errors(&common, inputs));
        (!found.has_errors()).then_some(policies)
    }

    /// Gives each diagnostic to those of `objects` that it is about.
    fn blame(&mut self, objects: &[&Object], found: &Diagnostics) {
        for object in objects {
            if let Some(findings) = self.findings.get_mut(&Key::of(object)) {
                let its_own = found.iter().filter(|d| is_about(d, object, objects));
                findings.found.extend(its_own.cloned());
            }
        }
    }
}

fn objects(inputs: &Inputs) -> impl Iterator<Item = &Object> {
    inputs.values().filter_map(|input| input.object.as_ref())
}

fn own_errors(objects: &[&Object], inputs: &Inputs) -> Vec<Diagnostic> {
    objects
        .iter()
        .filter_map(|object| inputs.get(&Key::of(object)))
        .flat_map(|input| input.found.errors())
        .cloned()
        .collect()
}

/// Objects of two kinds may share a name, so the name counts only where no place tells them apart.
fn is_about(diagnostic: &Diagnostic, object: &Object, all: &[&Object]) -> bool {
    let has_place_in = |object: &Object| {
        let is_in_it = |file: &str| file == Key::of(object).to_string();
        diagnostic.places.iter().any(|place| is_in_it(&place.file))
    };
    let is_placed_namesake = |other: &&Object| other.name == object.name && has_place_in(other);
    has_place_in(object)
        || (diagnostic.object.as_ref() == Some(&object.name) && !all.iter().any(is_placed_namesake))
}
