//! The policies of a converted MachineConfig. OpenShift reboots for any change, so its objects come with none.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    manifest::{Object, Spec},
    model::{Action, Body, GROUP},
    render,
    stored::Claim,
    yaml::Element,
};
use serde_json::json;

use super::edit;
use crate::{generate::usual_policy::usual_action, kubelet::Distribution, plan::policy_for};

const RUNTIME_UNITS: [&str; 2] = ["containerd.service", "crio.service"];
/// The settings of OpenShift's operator that every export has.
const OPERATOR_DEFAULTS: [(&str, &str); 3] = [
    ("managementState", "Managed"),
    ("logLevel", "Normal"),
    ("operatorLogLevel", "Normal"),
];

pub type Policies = BTreeMap<HostPath, Vec<Action>>;

/// Adds one for each path of `config` that has none, neither in `policies` nor in `given`.
pub fn add_usual(
    config: &Object,
    given: &[Object],
    host: &Distribution,
    policies: &mut Policies,
    found: &mut Diagnostics,
) {
    let (Spec::Config(_), Some(role)) = (&config.spec, &config.role) else {
        return;
    };
    let objects = Vec::from_iter(given.iter().chain([config]).cloned());
    // The caller checks the finished objects.
    let rendering = render::render(&objects, role, &mut Diagnostics::default()).rendering;
    let files = rendering
        .entries
        .iter()
        .filter(|(_, entry)| entry.body != Body::Folder);
    let files = files.map(|(path, entry)| (path, entry.unit.clone()));
    let patched = rendering
        .patched_files()
        .into_iter()
        .map(|path| (path, None));
    let is_other_runtime =
        |unit: &&str| RUNTIME_UNITS.contains(unit) && *unit != host.runtime_unit_for(role);
    for (path, unit) in files.chain(patched) {
        let claim = Claim {
            declared: path.clone(),
            object: config.name.clone(),
            unit,
            patched: false,
            ssh_user: None,
        };
        if policies.contains_key(path) || policy_for(&rendering.policies, path, &claim).is_some() {
            continue;
        }
        let Some(action) = usual_action(path, host, role) else {
            let warning = Diagnostic::warning(format!(
                "mcfgd does not know what reads {path}, so nothing is restarted for it"
            ));
            let remedy =
                "if a service reads it only when it starts, add a policy: see docs/policies.md";
            found.push(warning.object(&config.name).help(remedy));
            continue;
        };
        if let Some(unit) = action.unit().filter(is_other_runtime) {
            let warning = Diagnostic::warning(format!(
                "{path} is for {unit}, so it has no effect on {} hosts",
                host.name
            ));
            let remedy =
                "name the kind of host with --host, or see docs/recipes.md for containerd's files";
            found.push(warning.object(&config.name).help(remedy));
            // Without a policy, a rollout would wait for that unit to read the file.
            policies.insert(path.clone(), vec![Action::None]);
        } else if action != Action::None {
            policies.insert(path.clone(), vec![action]);
        }
    }
}

/// It has the name of `config`, so that `delete` takes the two together.
pub fn document(config: &Object, policies: &Policies) -> Option<Element> {
    let role = config.role.as_ref().filter(|_| !policies.is_empty())?;
    let policy = |(path, actions): (&HostPath, &Vec<Action>)| json!({"path": path, "actions": Vec::from_iter(actions.iter().map(Action::to_manifest))});
    let document = json!({
        "kind": "MachineConfiguration",
        "metadata": {"name": config.name, "labels": {format!("{GROUP}/role"): role}},
        "spec": {"nodeDisruptionPolicy": {"files": Vec::from_iter(policies.iter().map(policy))}},
    });
    Some(Element::placed(&config.place, &document))
}

/// OpenShift's MachineConfiguration. A setting of its operator that is not at its default stays, and is refused.
pub fn translate(mut configuration: Element) -> Element {
    for (key, default) in OPERATOR_DEFAULTS {
        let path = ["spec", key];
        if edit::get(&configuration, &path).and_then(Element::as_str) == Some(default) {
            edit::take(&mut configuration, &path);
        }
    }
    configuration
}
