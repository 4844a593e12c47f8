//! The spec of a MachineConfiguration.

use super::{
    health_check,
    names::{host_path, unit_name},
    refuse::{refuse, refuse_unless},
};
use crate::{
    base::{Diagnostics, HostPath},
    model::{Action, DrainPolicy, HealthCheck, Origin, Policy},
    yaml::{Field, Fields},
};

/// The name of the one MachineConfiguration that may hold defaults and `drain`.
pub const CLUSTER: &str = "cluster";
const MAX_ACTIONS: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct MachineConfiguration {
    pub files: Vec<(HostPath, Policy)>,
    pub units: Vec<(String, Policy)>,
    pub sshkey: Option<Policy>,
    pub default_files: Option<Policy>,
    pub default_units: Option<Policy>,
    pub drain: Option<DrainPolicy>,
    pub health_checks: Vec<(String, HealthCheck)>,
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
    // An export from OpenShift carries its operator's settings, at these defaults.
    let remedy = "it configures OpenShift's operator, not mcfgd: remove it";
    for (key, default) in [
        ("managementState", "Managed"),
        ("logLevel", "Normal"),
        ("operatorLogLevel", "Normal"),
    ] {
        refuse_unless(spec, key, &default.into(), remedy, found);
    }
    refuse(
        spec,
        &[
            "managedBootImages",
            "observedConfig",
            "unsupportedConfigOverrides",
        ],
        remedy,
        found,
    );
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
    let types = [
        ("None", Action::None),
        ("DaemonReload", Action::DaemonReload),
        ("Reload", Action::Reload(String::new())),
        ("Restart", Action::Restart(String::new())),
        ("Drain", Action::Drain),
        ("Reboot", Action::Reboot),
    ];
    let kind = fields
        .require("type", found)
        .and_then(|field| field.one_of(&types, found));
    let mut reload = fields.filled("reload");
    let mut restart = fields.filled("restart");
    fields.finish_allowing_blanks(found);
    let action = match kind? {
        Action::Reload(_) => service(field, "reload", reload.take(), found).map(Action::Reload),
        Action::Restart(_) => service(field, "restart", restart.take(), found).map(Action::Restart),
        plain => Some(plain),
    };
    for stray in reload.into_iter().chain(restart) {
        let remedy = "`reload` goes with `type: Reload`, and `restart` with `type: Restart`";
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
