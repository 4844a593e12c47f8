//! What differs between two renderings of one role, for `diff` and `cluster pools -f`. Pure.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_analysis::{
    kubelet::{self, SettingChange},
    plan::Assumptions,
};
use mcfgd_core::{
    base::{HostPath, Overlay, Planned},
    manifest::ObjectKind,
    model::{Body, Entry, Rendering},
};
use serde::Serialize;
use serde_json::Value;

use super::commit;
use crate::{
    catalog::Inputs,
    forecast::{Forecast, forecast},
    outline,
};

pub struct RoleDiff {
    pub old: Rendering,
    pub new: Rendering,
    /// The paths that change, and the actions for them.
    pub forecast: Forecast,
    pub kubelet_settings: Vec<SettingChange>,
    /// Policies, and all else that is neither a path nor a patch.
    pub fields: Vec<FieldChange>,
}

/// Null stands for "not set".
#[derive(Serialize)]
pub struct FieldChange {
    pub name: String,
    pub old: Value,
    pub new: Value,
}

impl RoleDiff {
    pub fn new(old: Rendering, new: Rendering, assumptions: &Assumptions) -> Self {
        let kubelet_settings = kubelet::compare(
            &files(&old),
            &files(&new),
            assumptions.base_config,
            assumptions.kubelet_version,
        );
        Self {
            forecast: forecast(&old, &new),
            kubelet_settings,
            fields: changes(&other_fields(&old), &other_fields(&new)),
            old,
            new,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.forecast.paths.is_empty()
            && self.forecast.static_pods.is_empty()
            && self.forecast.ssh_users.is_empty()
            && self.fields.is_empty()
    }
}

/// The changes to the pools' own specs.
pub fn pool_changes(old: &Inputs, new: &Inputs) -> Vec<FieldChange> {
    let fields = |inputs: &Inputs| {
        let objects = inputs.values().filter_map(|input| input.object.as_ref());
        let mut fields = BTreeMap::new();
        for pool in objects.filter(|object| object.kind == ObjectKind::MachineConfigPool) {
            for (name, value) in commit::spec(pool).as_object().into_iter().flatten() {
                fields.insert(format!("{} {name}", pool.name), value.clone());
            }
        }
        fields
    };
    changes(&fields(old), &fields(new))
}

fn other_fields(rendering: &Rendering) -> BTreeMap<String, Value> {
    let rest = Rendering {
        entries: BTreeMap::new(),
        static_pod_patches: Vec::new(),
        file_patches: Vec::new(),
        ..rendering.clone()
    };
    let parts = outline::parts(&rest).into_iter();
    parts.map(|(place, part)| (place, part.value)).collect()
}

fn changes(old: &BTreeMap<String, Value>, new: &BTreeMap<String, Value>) -> Vec<FieldChange> {
    BTreeSet::from_iter(old.keys().chain(new.keys()))
        .into_iter()
        .filter(|name| old.get(*name) != new.get(*name))
        .map(|name| FieldChange {
            name: name.clone(),
            old: old.get(name).cloned().unwrap_or_default(),
            new: new.get(name).cloned().unwrap_or_default(),
        })
        .collect()
}

fn files(rendering: &Rendering) -> Overlay<'static> {
    let mut files = Overlay::default();
    for (path, entry) in &rendering.entries {
        if !entry.is_unfilled() {
            files.put(HostPath::clone(path), planned(entry));
        }
    }
    files
}

/// What the path holds on a node that had nothing there.
pub fn planned(entry: &Entry) -> Planned {
    match &entry.body {
        Body::Folder => Planned::Folder,
        Body::Link { target } => Planned::Link(target.clone()),
        Body::File { contents, append } => {
            let contents = contents.as_deref().unwrap_or_default();
            Planned::File([contents, append].concat().into())
        }
    }
}
