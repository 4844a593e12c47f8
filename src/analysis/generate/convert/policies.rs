//! The policies of a converted MachineConfig. OpenShift reboots for any change, so its objects come with none.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, text},
    manifest::{Object, Spec},
    model::{Action, Body, GROUP},
    render,
    stored::Claim,
    yaml::Element,
};
use serde_json::json;

use super::edit;
use crate::{generate::usual_policy::usual_action, kubelet::Distribution, plan::policy_for};

/// A warning names this many paths at most.
const MOST_NAMED: usize = 3;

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
    let mut unknown = Vec::new();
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
        let action = match host.snippet_folder() {
            Some(folder) if path.is_within(folder) => {
                Some(Action::Restart(host.unit_for(role).to_owned()))
            }
            _ => usual_action(path),
        };
        match action {
            Some(Action::None) => {}
            Some(action) => _ = policies.insert(path.clone(), vec![action]),
            None => unknown.push(path),
        }
    }
    if !unknown.is_empty() {
        let mut names = Vec::from_iter(unknown.iter().take(MOST_NAMED).map(ToString::to_string));
        names.extend(
            (unknown.len() > MOST_NAMED).then(|| format!("{} more", unknown.len() - MOST_NAMED)),
        );
        let warning = Diagnostic::warning(format!(
            "mcfgd does not know what reads {}, so nothing is restarted for it",
            text::list(names)
        ));
        let remedy =
            "if a service reads it only when it starts, add a policy: see docs/policies.md";
        found.push(warning.object(&config.name).help(remedy));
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

/// OpenShift's MachineConfiguration, without the settings of its operator that every export has.
pub fn translate(mut configuration: Element) -> Element {
    for key in ["managementState", "logLevel", "operatorLogLevel"] {
        edit::take(&mut configuration, &["spec", key]);
    }
    configuration
}
