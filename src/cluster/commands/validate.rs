//! What a cluster would say to a set of objects, found out with no cluster.

use std::collections::BTreeMap;

use mcfgd_analysis::plan::Assumptions;
use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    manifest::ObjectKind,
    model::{GROUP, Rendering},
};

use super::{commit, untried};
use crate::{
    catalog::{Catalog, Inputs},
    crd::{self, PoolStatus},
    object::Key,
    outline::{self, Outline},
    rendered,
    view::{Stored, View},
};

/// Adds what the API server would refuse. An object that has an error already is left out, so as not to repeat it.
pub fn check_for_api(inputs: &Inputs, found: &mut Diagnostics) {
    let schemas: BTreeMap<_, _> = ObjectKind::ALL
        .into_iter()
        .filter_map(|kind| Some((kind, found.record(crd::Checker::new(kind))?)))
        .collect();
    for object in inputs.values().filter_map(|input| input.object.as_ref()) {
        let has_errors = found
            .errors()
            .any(|error| error.object.as_ref() == Some(&object.name));
        if !has_errors && let Some(checker) = schemas.get(&object.kind) {
            let diagnostics = checker.check(&object.node).into_iter();
            found.extend(diagnostics.map(|diagnostic| diagnostic.object(&object.name)));
        }
    }
}

/// Renders each pool as the controller would, and adds what it would find. A pool that is refused is left out.
pub fn render_pools(
    mut inputs: Inputs,
    assumptions: &Assumptions,
    found: &mut Diagnostics,
) -> BTreeMap<String, Rendering> {
    commit::add_defaults(&mut inputs);
    let renderings = report(Catalog::new(&inputs, assumptions), &inputs, found);
    for rendering in renderings.values() {
        untried::warn(&Outline::default(), rendering, found);
    }
    renderings
}

/// As [`render_pools`], for pools that may have renderings already.
pub(super) fn render_view(
    view: &View,
    assumptions: &Assumptions,
    found: &mut Diagnostics,
) -> BTreeMap<String, Rendering> {
    let mut inputs = view.inputs.clone();
    commit::add_defaults(&mut inputs);
    let catalog = Catalog::of_cluster(
        &inputs,
        assumptions,
        &|new| view.renderings_in_use(new),
        &|new, _| view.assume_secrets(new),
    );
    let renderings = report(catalog, &inputs, found);
    let outlines = view.outlines();
    for (pool, rendering) in &renderings {
        let status = view
            .stored
            .get(&Key::pool(pool))
            .map(Stored::status::<PoolStatus>)
            .unwrap_or_default();
        if status
            .history
            .iter()
            .all(|entry| entry.name != rendering.name)
        {
            let verified = status
                .configuration
                .as_ref()
                .map(|verified| verified.name.as_str());
            untried::warn(outline::or_nothing(&outlines, verified), rendering, found);
        }
    }
    renderings
}

fn report(
    catalog: Catalog,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> BTreeMap<String, Rendering> {
    for (key, findings) in &catalog.findings {
        found.extend(findings.found.iter().cloned());
        if key.kind != ObjectKind::MachineConfigPool && findings.pools.is_empty() {
            found.push(unselected(key, inputs));
        }
    }
    let mut renderings = BTreeMap::new();
    for (pool, rendering) in catalog.renderings {
        match rendering {
            Ok(rendering) => {
                found.extend(rendered::pack(&rendering).err());
                renderings.insert(pool, rendering);
            }
            Err(refusal) => found.extend(refusal.errors().cloned()),
        }
    }
    renderings
}

fn unselected(key: &Key, inputs: &Inputs) -> Diagnostic {
    let Key { kind, name } = key;
    let object = inputs.get(key).and_then(|input| input.object.as_ref());
    Diagnostic::warning(format!("no pool selects the {kind} {name}"))
        .at(object.map(|object| &object.place))
        .object(name)
        .help(format!("set its label {GROUP}/role to a pool's name"))
}
