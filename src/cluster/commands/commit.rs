//! The objects of a commit, and how they relate to what the API server holds.

use std::collections::btree_map::Entry;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    manifest::{Object, ObjectKind},
};
use serde_json::Value;

use crate::{
    catalog::{Input, Inputs},
    defaults,
    object::Key,
    view::View,
};

/// What a command is given with `-f`.
pub struct Commit {
    pub inputs: Inputs,
    /// Whether the cluster's other objects are to be deleted.
    pub prune: bool,
}

/// Objects from files, by their names. A second object of one name is an error.
pub fn index(objects: Vec<Object>, found: &mut Diagnostics) -> Inputs {
    let mut inputs = Inputs::new();
    for object in objects {
        match inputs.entry(Key::of(&object)) {
            Entry::Vacant(slot) => _ = slot.insert(object.into()),
            Entry::Occupied(first) => {
                let twice = format!("there are two {}s named {}", object.kind, object.name);
                let first = first.get().object.as_ref().map(|first| &first.place);
                let error = Diagnostic::error(twice).at(&object.place).at(first);
                found.push(error.object(&object.name).help("rename or remove one"));
            }
        }
    }
    inputs
}

/// Adds the objects that the controller would create.
pub fn add_defaults(inputs: &mut Inputs) {
    for (key, document) in defaults::documents(defaults::Workers::default()) {
        inputs
            .entry(key)
            .or_insert_with_key(|key| Input::read(key, &document));
    }
}

impl Commit {
    /// The objects that a prune would delete. Those that the controller created are in no repository, and stay.
    pub fn pruned<'a>(&self, view: &'a View) -> Vec<&'a Key> {
        if !self.prune {
            return Vec::new();
        }
        let defaults = defaults::documents(defaults::Workers::default());
        let is_the_controllers = |key: &Key| {
            let is_applied = view.stored.get(key).is_some_and(|stored| stored.is_applied);
            defaults.contains_key(key) && !is_applied
        };
        let others = view
            .inputs
            .keys()
            .filter(|key| !self.inputs.contains_key(key));
        others.filter(|key| !is_the_controllers(key)).collect()
    }

    /// The objects that the API server lacks, or holds in another form.
    pub(crate) fn unapplied(&self, view: &View) -> Vec<&Key> {
        let is_applied = |key: &Key, given: &Input| {
            let stored = view
                .inputs
                .get(key)
                .and_then(|stored| stored.object.as_ref());
            match (&given.object, stored) {
                (Some(given), Some(stored)) => is_applied(given, stored),
                _ => false,
            }
        };
        let unapplied = self
            .inputs
            .iter()
            .filter(|(key, given)| !is_applied(key, given));
        unapplied.map(|(key, _)| key).collect()
    }
}

/// Tools add labels of their own. A pool may also have fields that were set by hand, such as `paused`.
fn is_applied(given: &Object, stored: &Object) -> bool {
    let has_label = |(key, value)| stored.labels.get(key) == Some(value);
    let given_spec = spec(given);
    let stored_spec = spec(stored);
    let has_spec = match (given.kind, &given_spec) {
        (ObjectKind::MachineConfigPool, Value::Object(fields)) => fields
            .iter()
            .all(|(name, value)| stored_spec.get(name) == Some(value)),
        (ObjectKind::MachineConfigPool, _) => true,
        _ => given_spec == stored_spec,
    };
    has_spec && given.role == stored.role && given.labels.iter().all(has_label)
}

/// The spec without the empty values that kubectl or the API server may drop. Null if nothing is left.
pub fn spec(object: &Object) -> Value {
    object
        .node
        .get("spec")
        .map_or(Value::Null, |spec| without_empty(spec.to_json()))
}

fn without_empty(value: Value) -> Value {
    let value = match value {
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, value)| (name, without_empty(value)))
            .filter(|(_, value)| !value.is_null())
            .collect(),
        Value::Array(items) => items.into_iter().map(without_empty).collect(),
        plain => plain,
    };
    match &value {
        Value::Object(fields) if fields.is_empty() => Value::Null,
        Value::Array(items) if items.is_empty() => Value::Null,
        _ => value,
    }
}
