//! What a node would do to get from one rendering to another, as far as that can be told without the node.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::{
    base::HostPath,
    model::{Entry, Rendering},
    plan::{Actions, Asked, Claim, for_removal, policy_for},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub config: String,
    /// Those that are added, changed or removed.
    pub paths: Vec<HostPath>,
    pub actions: Vec<String>,
    /// Static pods whose patches change, so that the kubelet starts them anew.
    pub static_pods: BTreeSet<String>,
}

pub fn forecast(from: &Rendering, to: &Rendering) -> Forecast {
    let (mut actions, mut paths) = (Actions::default(), Vec::new());
    for path in BTreeSet::from_iter(from.entries.keys().chain(to.entries.keys())) {
        let (old, new) = (from.entries.get(path), to.entries.get(path));
        let Some(entry) = new.or(old) else { continue };
        let (had, has) = (
            policy(from, path, old.unwrap_or(entry)),
            policy(to, path, entry),
        );
        let changes = old.map(on_disk) != new.map(on_disk);
        paths.extend(changes.then(|| path.clone()));
        let asked = match new {
            None => for_removal(has, had.as_ref()),
            // A policy that arrives later runs once for what was written without one.
            Some(_) => has.filter(|_| changes || had.is_none()),
        };
        if let Some(asked) = asked {
            actions.ask(&asked.actions, "");
        }
    }
    let patches = |rendering: &Rendering, pod: &str| {
        let patches = rendering
            .static_pod_patches
            .iter()
            .filter(|patch| patch.target == pod);
        Vec::from_iter(patches.map(|patch| (patch.patch_type, patch.content.clone())))
    };
    let pods = from
        .static_pod_patches
        .iter()
        .chain(&to.static_pod_patches)
        .map(|patch| &patch.target);
    Forecast {
        config: to.name.clone(),
        paths,
        actions: actions
            .finish()
            .0
            .iter()
            .map(|planned| planned.action.to_string())
            .collect(),
        static_pods: pods
            .filter(|pod| patches(from, pod) != patches(to, pod))
            .cloned()
            .collect(),
    }
}

fn policy(rendering: &Rendering, path: &HostPath, entry: &Entry) -> Option<Asked> {
    let claim = Claim {
        declared: path.clone(),
        object: String::new(),
        unit: entry.unit.clone(),
        patched: false,
    };
    policy_for(&rendering.policies, path, &claim)
}

fn on_disk(entry: &Entry) -> impl PartialEq {
    (&entry.body, entry.mode, &entry.user, &entry.group)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Content,
        model::{Action, Body, Policy},
    };

    /// One file with these contents, if any, and a policy for it, if any.
    fn rendering(contents: Option<&str>, action: Option<Action>) -> Rendering {
        let (path, origin) = (HostPath::clean("/etc/a"), || "test".to_owned().into());
        let mut rendering = Rendering::default();
        rendering.entries.extend(contents.map(|text| {
            let body = Body::File {
                contents: Some(text.into()),
                append: Content::default(),
            };
            let (mode, user, group, unit) = (None, None, None, None);
            (
                path.clone(),
                Entry {
                    body,
                    mode,
                    user,
                    group,
                    overwrite: true,
                    unit,
                    origin: origin(),
                    overrides: vec![],
                },
            )
        }));
        rendering.policies.files.extend(action.map(|action| {
            (
                path,
                Policy {
                    actions: vec![action],
                    origin: origin(),
                },
            )
        }));
        rendering
    }

    #[test]
    fn actions_follow_changed_paths_and_late_policies() {
        let (reboot, drain) = (|| Some(Action::Reboot), || Some(Action::Drain));
        for (from, to, paths, actions) in [
            (
                rendering(None, None),
                rendering(Some("1"), reboot()),
                1,
                "Drain Reboot",
            ),
            (
                rendering(Some("1"), reboot()),
                rendering(Some("2"), None),
                1,
                "",
            ),
            (
                rendering(Some("1"), drain()),
                rendering(None, None),
                1,
                "Drain",
            ),
            (
                rendering(Some("1"), drain()),
                rendering(Some("1"), reboot()),
                0,
                "",
            ),
            (
                rendering(Some("1"), None),
                rendering(Some("1"), drain()),
                0,
                "Drain",
            ),
        ] {
            let forecast = forecast(&from, &to);
            assert_eq!(
                (forecast.paths.len(), forecast.actions.join(" ").as_str()),
                (paths, actions),
                "{from:?} {to:?}"
            );
        }
    }
}
