//! The spec of a MachineConfiguration.

use super::{
    health_check,
    names::{host_path, path_shape, unit_name, unit_name_shape},
    settings, static_pod,
};
use crate::{
    base::{Diagnostics, HostPath},
    model::{Action, DrainPolicy, HealthCheck, Origin, Policy, Setting},
    yaml::{Field, Fields, Shape},
};

/// The name of the one MachineConfiguration that may hold defaults and `drain`.
pub const CLUSTER: &str = "cluster";
const MAX_ACTIONS: usize = 10;
const ACTIONS: [(&str, Action); 7] = [
    ("None", Action::None),
    ("DaemonReload", Action::DaemonReload),
    ("Reload", Action::Reload(String::new())),
    ("Restart", Action::Restart(String::new())),
    ("RestartStaticPod", Action::RestartStaticPod(String::new())),
    ("Drain", Action::Drain),
    ("Reboot", Action::Reboot),
];

#[derive(Clone, Debug, Default)]
pub struct MachineConfiguration {
    pub files: Vec<(HostPath, Policy)>,
    pub units: Vec<(String, Policy)>,
    pub sshkey: Option<Policy>,
    pub default_files: Option<Policy>,
    pub default_units: Option<Policy>,
    pub drain: Option<DrainPolicy>,
    pub health_checks: Vec<(String, HealthCheck)>,
    pub settings: Vec<(String, Setting)>,
}

pub fn shape() -> Shape {
    Shape::map("What nodes do after a path changes. There may be many; their entries merge, and two that disagree are refused.")
        .required("spec", spec_shape())
        .rule(
            "self.metadata.name == 'cluster' \
             || !(has(self.spec.defaultNodeDisruptionPolicySpecAction) || has(self.spec.drain))",
            "only the MachineConfiguration named 'cluster' may hold defaultNodeDisruptionPolicySpecAction and drain",
        )
}

fn spec_shape() -> Shape {
    let defaults =
        Shape::map("Actions for a change that no policy matches. With none, nothing is restarted.")
            .optional("files", actions_shape("For files."))
            .optional(
                "units",
                actions_shape("For drop-ins declared under `systemd.units`."),
            );
    let toleration = Shape::duration(
        "How long a pod that is marked karpenter.sh/do-not-disrupt, or has no controller, may hold a drain, as in \
         `0s`, `90m` or `1d`. It never overrides a PodDisruptionBudget.",
    );
    let force_after =
        Shape::duration("When all pods that remain are deleted, whatever their budgets say.");
    let drain = Shape::map("When a pod that holds a drain is overruled. Both times count from the drain's start, and are off by default.")
        .optional("doNotDisruptToleration", toleration)
        .optional("forceAfter", force_after);
    // An export from OpenShift carries its operator's settings, at their defaults.
    let default = |value| Shape::not_in_api().only([value]);
    let remedy = "it configures OpenShift's operator, not mcfgd: remove it";
    Shape::map("The policies.")
        .optional("nodeDisruptionPolicy", policies_shape())
        .optional("defaultNodeDisruptionPolicySpecAction", defaults)
        .optional("drain", drain)
        .optional("healthChecks", health_check::shape())
        .optional("settings", settings::shape())
        .refused(&["managementState"], default("Managed"), remedy)
        .refused(&["logLevel", "operatorLogLevel"], default("Normal"), remedy)
        .refused(
            &[
                "managedBootImages",
                "observedConfig",
                "unsupportedConfigOverrides",
            ],
            Shape::not_in_api(),
            remedy,
        )
}

fn policies_shape() -> Shape {
    let actions =
        actions_shape("What the node does, once for each change. `None` and `Reboot` stand alone.");
    let list = |description, key, subject| {
        let item = Shape::map("")
            .required(key, subject)
            .required("actions", actions.clone());
        Shape::list(description, item).max(1000).keyed_by(key)
    };
    let files = list(
        "A changed path takes the entry with the longest matching path: the file's own, or a folder's above it.",
        "path",
        path_shape("An absolute path: a file or a folder."),
    );
    let units = list(
        "A drop-in declared under `systemd.units` takes its unit's entry first.",
        "name",
        unit_name_shape(),
    );
    let sshkey =
        Shape::map("Accepted and reported, but never used: mcfgd does not manage SSH keys.")
            .optional("actions", actions);
    Shape::map("Actions by path and by unit.")
        .optional("files", files)
        .optional("units", units)
        .optional("sshkey", sshkey)
}

fn actions_shape(description: &'static str) -> Shape {
    let service =
        |description| Shape::map(description).required("serviceName", unit_name_shape().min(1));
    let action = Shape::map("")
        .required("type", Shape::one_of("What to do.", &ACTIONS))
        .optional("reload", service("The service to reload."))
        .optional("restart", service("The service to restart."))
        .optional("restartStaticPod", static_pod::target_shape())
        .rule(
            "(self.type == 'RestartStaticPod') == has(self.restartStaticPod)",
            "type RestartStaticPod needs restartStaticPod, and no other type may have it",
        )
        .rule(
            "(self.type == 'Reload') == has(self.reload)",
            "type Reload needs reload, and no other type may have it",
        )
        .rule(
            "(self.type == 'Restart') == has(self.restart)",
            "type Restart needs restart, and no other type may have it",
        );
    Shape::list(description, action).max(MAX_ACTIONS).rule(
        "size(self) < 2 || !self.exists(action, action.type == 'None' || action.type == 'Reboot')",
        "None and Reboot must each be the only action",
    )
}

pub fn read(spec: &mut Fields, object: &str, found: &mut Diagnostics) -> MachineConfiguration {
    let mut configuration = MachineConfiguration::default();
    if let Some(mut fields) = spec
        .filled("nodeDisruptionPolicy")
        .and_then(|field| field.map(found))
    {
        for field in fields.list("files", found) {
            configuration
                .files
                .extend(policy_item(&field, "path", host_path, object, found));
        }
        for field in fields.list("units", found) {
            configuration
                .units
                .extend(policy_item(&field, "name", unit_name, object, found));
        }
        if let Some(mut sshkey) = fields.filled("sshkey").and_then(|field| field.map(found)) {
            configuration.sshkey = sshkey
                .require("actions", found)
                .and_then(|field| policy(&field, &field, object, found));
            sshkey.finish_allowing_blanks(found);
        }
        fields.finish_allowing_blanks(found);
    }
    if let Some(mut fields) =
        cluster_only(spec, "defaultNodeDisruptionPolicySpecAction", object, found)
    {
        configuration.default_files = fields
            .filled("files")
            .and_then(|field| policy(&field, &field, object, found));
        configuration.default_units = fields
            .filled("units")
            .and_then(|field| policy(&field, &field, object, found));
        fields.finish_allowing_blanks(found);
    }
    if let Some(mut fields) = cluster_only(spec, "drain", object, found) {
        configuration.drain = Some(DrainPolicy {
            do_not_disrupt_toleration: fields
                .filled("doNotDisruptToleration")
                .and_then(|field| field.duration(found)),
            force_after: fields
                .filled("forceAfter")
                .and_then(|field| field.duration(found)),
        });
        fields.finish_allowing_blanks(found);
    }
    configuration.health_checks = health_check::read(spec, object, found);
    if let Some(mut fields) = spec.filled("settings").and_then(|field| field.map(found)) {
        for (key, value, place) in settings::read(&mut fields, found) {
            let origin = Origin {
                object: object.to_owned(),
                place: Some(place),
            };
            let setting = Setting { value, origin };
            configuration.settings.push((key, setting));
        }
        fields.finish(found);
    }
    configuration
}

fn cluster_only<'a>(
    spec: &mut Fields<'a>,
    key: &'static str,
    object: &str,
    found: &mut Diagnostics,
) -> Option<Fields<'a>> {
    let field = spec.filled(key)?;
    if object != CLUSTER {
        let remedy = format!("move it to the MachineConfiguration named `{CLUSTER}`");
        found.push(
            field
                .error(format!("is allowed only in `{CLUSTER}`"))
                .help(remedy),
        );
        return None;
    }
    field.map(found)
}

/// One item of `files` or `units`: its subject, which is the path or the unit under `key`, and its policy.
fn policy_item<T>(
    field: &Field,
    key: &'static str,
    read_key: impl Fn(&Field, &mut Diagnostics) -> Option<T>,
    object: &str,
    found: &mut Diagnostics,
) -> Option<(T, Policy)> {
    let mut fields = field.map(found)?;
    let named = fields.require(key, found);
    let subject = named.as_ref().and_then(|field| read_key(field, found));
    let actions = fields.require("actions", found);
    let policy = actions
        .and_then(|actions| policy(&actions, named.as_ref().unwrap_or(field), object, found));
    fields.finish_allowing_blanks(found);
    subject.zip(policy)
}

fn policy(list: &Field, subject: &Field, object: &str, found: &mut Diagnostics) -> Option<Policy> {
    if list.node.is_blank() {
        found.push(
            list.error("is empty")
                .help("to do nothing, write `- type: None`"),
        );
        return None;
    }
    let actions: Vec<_> = list
        .list(found)
        .iter()
        .map(|field| action(field, found))
        .collect();
    let count = actions.len();
    if count > MAX_ACTIONS {
        let fault = list.error(format!(
            "has {count} actions, more than the limit of {MAX_ACTIONS}"
        ));
        found.push(fault.help("remove some"));
        return None;
    }
    let stands_alone = |action: &&Action| matches!(action, Action::None | Action::Reboot);
    if count > 1
        && let Some(action) = actions.iter().flatten().find(stands_alone)
    {
        let fault = list.error(format!("has {action} beside other actions"));
        found.push(fault.help(format!("{action} stands alone: remove it or the others")));
        return None;
    }
    let actions: Vec<_> = actions.into_iter().collect::<Option<_>>()?;
    let origin = Origin {
        object: object.to_owned(),
        place: Some(subject.node.place.clone()),
    };
    (!actions.is_empty()).then_some(Policy { actions, origin })
}

fn action(field: &Field, found: &mut Diagnostics) -> Option<Action> {
    let mut fields = field.map(found)?;
    let kind = fields
        .require("type", found)
        .and_then(|field| field.one_of(&ACTIONS, found));
    let mut reload = fields.filled("reload");
    let mut restart = fields.filled("restart");
    let mut pod = fields.filled("restartStaticPod");
    fields.finish_allowing_blanks(found);
    let action = match kind? {
        Action::Reload(_) => service(field, "reload", reload.take(), found).map(Action::Reload),
        Action::Restart(_) => service(field, "restart", restart.take(), found).map(Action::Restart),
        Action::RestartStaticPod(_) => {
            if pod.is_none() {
                found.push(
                    field
                        .error("has no `restartStaticPod`")
                        .help("add `restartStaticPod: {name: POD}`"),
                );
            }
            static_pod::target(&pod.take()?, found).map(Action::RestartStaticPod)
        }
        plain => Some(plain),
    };
    for stray in reload.into_iter().chain(restart).chain(pod) {
        let remedy = "`reload` goes with `type: Reload`, `restart` with `type: Restart`, and `restartStaticPod` with `type: RestartStaticPod`";
        found.push(
            stray
                .error("does not belong to this type of action")
                .help(remedy),
        );
    }
    action
}

fn service(
    action: &Field,
    key: &str,
    field: Option<Field>,
    found: &mut Diagnostics,
) -> Option<String> {
    let Some(field) = field else {
        found.push(
            action
                .error("names no unit")
                .help(format!("add `{key}: {{serviceName: NAME.service}}`")),
        );
        return None;
    };
    let mut fields = field.map(found)?;
    let name = fields
        .require("serviceName", found)
        .and_then(|field| unit_name(&field, found));
    fields.finish_allowing_blanks(found);
    name
}
