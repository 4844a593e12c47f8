//! The merge of MachineConfigurations. None wins over another: they agree, or both are refused.

use std::fmt::Display;

use crate::{
    base::{Diagnostic, Diagnostics, text},
    manifest::{Object, Spec},
    model::{HealthCheck, Origin, Policies, Policy, Setting},
};

pub fn merge(configurations: &[&Object], found: &mut Diagnostics) -> Policies {
    let mut by_name = configurations.to_vec();
    by_name.sort_by_key(|&object| &object.name);
    let mut merged = Policies::default();
    for object in by_name {
        let Spec::Configuration(spec) = &object.spec else {
            continue;
        };
        for (path, policy) in &spec.files {
            let first = merged
                .files
                .entry(path.clone())
                .or_insert_with(|| policy.clone());
            found.extend(policy_conflict(path, first, policy));
        }
        for (unit, policy) in &spec.units {
            let first = merged
                .units
                .entry(unit.clone())
                .or_insert_with(|| policy.clone());
            found.extend(policy_conflict(unit, first, policy));
        }
        if let Some(policy) = &spec.sshkey {
            let first = merged.sshkey.get_or_insert_with(|| policy.clone());
            found.extend(policy_conflict("sshkey", first, policy));
        }
        for (name, check) in &spec.health_checks {
            let first = merged
                .health_checks
                .entry(name.clone())
                .or_insert_with(|| check.clone());
            found.extend(check_conflict(name, first, check));
        }
        for (key, setting) in &spec.settings {
            let first = merged
                .settings
                .entry(key.clone())
                .or_insert_with(|| setting.clone());
            found.extend(setting_conflict(key, first, setting));
        }
        // Only the object named `cluster` has these.
        merged.default_files = spec.default_files.clone().or(merged.default_files);
        merged.default_units = spec.default_units.clone().or(merged.default_units);
        merged.drain = spec.drain.unwrap_or(merged.drain);
    }
    merged
}

/// Two policies agree if they have the same actions. The order is that of the first, by the objects' names.
fn policy_conflict(subject: impl Display, first: &Policy, second: &Policy) -> Option<Diagnostic> {
    let within = |a: &Policy, b: &Policy| a.actions.iter().all(|action| b.actions.contains(action));
    let agree = within(first, second) && within(second, first);
    (!agree).then(|| {
        let sides = [first, second].map(|policy| (&policy.origin, text::list(&policy.actions)));
        disagreement(format!("two policies for {subject}"), sides)
    })
}

fn setting_conflict(key: &str, first: &Setting, second: &Setting) -> Option<Diagnostic> {
    (first.value != second.value).then(|| {
        let sides = [first, second].map(|setting| (&setting.origin, setting.value.to_string()));
        disagreement(format!("two values of the setting {key}"), sides)
    })
}

fn check_conflict(name: &str, first: &HealthCheck, second: &HealthCheck) -> Option<Diagnostic> {
    (first.test != second.test || first.timeout != second.timeout).then(|| {
        let objects = format!("{} and {}", first.origin.object, second.origin.object);
        let message = format!("two health checks named {name} differ, in {objects}");
        conflict(message, &first.origin, &second.origin).help("rename one of them")
    })
}

/// Each side is an object with what it says.
fn disagreement(what: String, [first, second]: [(&Origin, String); 2]) -> Diagnostic {
    let says = |(origin, value): &(&Origin, String)| format!("{} says {value}", origin.object);
    let message = format!("{what} disagree: {}; {}", says(&first), says(&second));
    conflict(message, first.0, second.0).help("make them equal, or remove one")
}

fn conflict(message: String, first: &Origin, second: &Origin) -> Diagnostic {
    second
        .blame(Diagnostic::error(message))
        .at(first.place.as_ref())
}
