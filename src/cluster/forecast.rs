//! What a node would do to get from one rendering to another, as far as that can be told without the node.

use std::collections::BTreeSet;

use mcfgd_analysis::plan::{Actions, for_removal, policy_for};
use mcfgd_core::{
    base::HostPath,
    model::{Action, Entry, Rendering},
    stored::{Asked, Claim},
};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub config: String,
    /// Those that are added, changed or removed.
    pub paths: Vec<HostPath>,
    pub actions: Vec<String>,
    #[serde(skip)]
    pub planned: Vec<Action>,
    #[serde(skip)]
    pub drains: bool,
    /// The paths for which nothing is restarted, because no policy matches them.
    pub without_policy: Vec<HostPath>,
    /// Static pods whose patches change, so that the kubelet starts them anew.
    pub static_pods: BTreeSet<String>,
    /// Users whose SSH keys change.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ssh_users: BTreeSet<String>,
}

pub fn forecast(from: &Rendering, to: &Rendering) -> Forecast {
    let mut actions = Actions::default();
    let mut paths = Vec::new();
    let mut without_policy = Vec::new();
    for path in &paths_of(from) | &paths_of(to) {
        let old = from.entry(path);
        let new = to.entry(path);
        let old_policy = policy(from, path, old.or(new));
        let new_policy = policy(to, path, new.or(old));
        let changes = differs(from, to, path);
        if changes {
            paths.push(path.clone());
        }
        let asked = if !has(to, path) {
            for_removal(new_policy, old_policy.as_ref())
        } else {
            // A file that was written with no policy gets its actions when a policy arrives.
            new_policy.filter(|_| changes || old_policy.is_none())
        };
        match asked {
            Some(asked) => actions.ask(&asked.actions, ""),
            None if changes => without_policy.push(path.clone()),
            None => {}
        }
    }
    let keys =
        |rendering: &Rendering, user| rendering.ssh_keys.get(user).map(|keys| keys.keys.clone());
    let users = from.ssh_keys.keys().chain(to.ssh_keys.keys());
    let ssh_users = BTreeSet::from_iter(
        users
            .filter(|user| keys(from, *user) != keys(to, *user))
            .cloned(),
    );
    let removes_keys = ssh_users.iter().any(|user| !to.ssh_keys.contains_key(user));
    match (&to.policies.sshkey, &from.policies.sshkey) {
        (Some(policy), _) if !ssh_users.is_empty() => actions.ask(&policy.actions, ""),
        (None, Some(policy)) if removes_keys => actions.ask(&policy.actions, ""),
        _ => {}
    }
    let (actions, _) = actions.finish();
    Forecast {
        config: to.name.clone(),
        paths,
        without_policy,
        actions: actions
            .iter()
            .map(|planned| planned.action.to_string())
            .collect(),
        planned: actions
            .iter()
            .map(|planned| planned.action.clone())
            .collect(),
        drains: actions.iter().any(|planned| planned.action.is_disruptive()),
        static_pods: changed_static_pods(from, to),
        ssh_users,
    }
}

/// Whether `path` differs between the renderings, with no policy of `None` to say that it may go untried.
pub fn needs_loading(from: &Rendering, to: &Rendering, path: &HostPath) -> bool {
    let entry = to.entry(path).or(from.entry(path));
    let mut asked = policy(to, path, entry);
    if !has(to, path) {
        asked = for_removal(asked, policy(from, path, entry).as_ref());
    }
    differs(from, to, path) && asked.is_none_or(|asked| asked.actions != [Action::None])
}

fn paths_of(rendering: &Rendering) -> BTreeSet<&HostPath> {
    let entries = rendering.entries.keys();
    entries.chain(rendering.patched_files()).collect()
}

fn has(rendering: &Rendering, path: &HostPath) -> bool {
    rendering.entries.contains_key(path) || !rendering.patches_of(path).is_empty()
}

fn differs(from: &Rendering, to: &Rendering, path: &HostPath) -> bool {
    from.entry(path).map(on_disk) != to.entry(path).map(on_disk)
        || from.edits_of(path) != to.edits_of(path)
}

fn changed_static_pods(from: &Rendering, to: &Rendering) -> BTreeSet<String> {
    let patches = |rendering: &Rendering, pod: &str| {
        let all = rendering.static_pod_patches.iter();
        let of_pod = all.filter(|patch| patch.target == pod);
        Vec::from_iter(of_pod.map(|patch| (patch.patch_type, patch.content.clone())))
    };
    from.static_pod_patches
        .iter()
        .chain(&to.static_pod_patches)
        .map(|patch| patch.target.clone())
        .filter(|pod| patches(from, pod) != patches(to, pod))
        .collect()
}

fn policy(rendering: &Rendering, path: &HostPath, entry: Option<&Entry>) -> Option<Asked> {
    let claim = Claim {
        declared: path.clone(),
        object: String::new(),
        unit: entry.and_then(|entry| entry.unit.clone()),
        patched: false,
        ssh_user: None,
    };
    policy_for(&rendering.policies, path, &claim)
}

fn on_disk(entry: &Entry) -> impl PartialEq {
    (
        &entry.body,
        &entry.filling,
        entry.mode,
        &entry.user,
        &entry.group,
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::document;
    use mcfgd_core::{
        base::Diagnostics,
        manifest::{self, ObjectKind},
        render,
    };

    /// `CONTENTS ACTION`: one file and its policy, with `-` for none.
    fn rendering(text: &str) -> Rendering {
        let (contents, action) = text.split_once(' ').unwrap();
        let name = json!({"name": "test"});
        let mut items = Vec::new();
        if contents != "-" {
            let file =
                json!({"path": "/etc/a", "contents": {"source": format!("data:,{contents}")}});
            let config = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}});
            items.push(document(
                ObjectKind::MachineConfig,
                name.clone(),
                json!({"config": config}),
            ));
        }
        if action != "-" {
            let policy = json!({"path": "/etc/a", "actions": [{"type": action}]});
            let spec = json!({"nodeDisruptionPolicy": {"files": [policy]}});
            items.push(document(ObjectKind::MachineConfiguration, name, spec));
        }
        let list = json!({"kind": "List", "items": items}).to_string();
        let mut found = Diagnostics::default();
        let objects = manifest::parse("test", list.as_bytes(), &mut found);
        let rendering = render::render(&objects, "worker", &mut found).rendering;
        assert_eq!(found.summary(), "");
        rendering
    }

    #[test]
    fn actions_follow_changed_paths_and_late_policies() {
        for (from, to, paths, actions) in [
            ("- -", "1 Reboot", 1, "Drain Reboot"),
            ("1 Reboot", "2 -", 1, ""),
            ("1 Drain", "- -", 1, "Drain"),
            ("1 Drain", "1 Reboot", 0, ""),
            ("1 -", "1 Drain", 0, "Drain"),
        ] {
            let forecast = forecast(&rendering(from), &rendering(to));
            assert_eq!(forecast.paths.len(), paths, "{from} to {to}");
            assert_eq!(forecast.actions.join(" "), actions, "{from} to {to}");
        }
    }
}
