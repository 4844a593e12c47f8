//! The merge of MachineConfigurations. None wins over another: they agree, or both are refused.

use std::fmt::Display;

use crate::{
    base::{Diagnostic, Diagnostics, text},
    manifest::{Object, Spec},
    model::{HealthCheck, Policies, Policy, Setting},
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
            check_agreement(path, first, policy, found);
        }
        for (unit, policy) in &spec.units {
            let first = merged
                .units
                .entry(unit.clone())
                .or_insert_with(|| policy.clone());
            check_agreement(unit, first, policy, found);
        }
        if let Some(policy) = &spec.sshkey {
            let first = merged.sshkey.get_or_insert_with(|| policy.clone());
            check_agreement("sshkey", first, policy, found);
        }
        for (name, check) in &spec.health_checks {
            let first = merged
                .health_checks
                .entry(name.clone())
                .or_insert_with(|| check.clone());
            check_sameness(name, first, check, found);
        }
        for (key, setting) in &spec.settings {
            let first = merged
                .settings
                .entry(key.clone())
                .or_insert_with(|| setting.clone());
            check_setting(key, first, setting, found);
        }
        // Only the object named `cluster` has these.
        merged.default_files = spec.default_files.clone().or(merged.default_files);
        merged.default_units = spec.default_units.clone().or(merged.default_units);
        merged.drain = spec.drain.unwrap_or(merged.drain);
    }
    merged
}

/// Two policies agree if they have the same actions. The order is that of the first, by the objects' names.
fn check_agreement(
    subject: impl Display,
    first: &Policy,
    second: &Policy,
    found: &mut Diagnostics,
) {
    let within = |a: &Policy, b: &Policy| a.actions.iter().all(|action| b.actions.contains(action));
    if within(first, second) && within(second, first) {
        return;
    }
    let says = |policy: &Policy| {
        format!(
            "{} says {}",
            policy.origin.object,
            text::list(&policy.actions)
        )
    };
    let conflict = Diagnostic::error(format!(
        "two policies for {subject} disagree: {}; {}",
        says(first),
        says(second)
    ));
    found.push(
        second
            .origin
            .blame(conflict)
            .at(first.origin.place.as_ref())
            .help("make them equal, or remove one"),
    );
}

fn check_sameness(name: &str, first: &HealthCheck, second: &HealthCheck, found: &mut Diagnostics) {
    if first.test == second.test && first.timeout == second.timeout {
        return;
    }
    let objects = format!("{} and {}", first.origin.object, second.origin.object);
    let conflict = Diagnostic::error(format!(
        "two health checks named {name} differ, in {objects}"
    ));
    found.push(
        second
            .origin
            .blame(conflict)
            .at(first.origin.place.as_ref())
            .help("rename one of them"),
    );
}

fn check_setting(key: &str, first: &Setting, second: &Setting, found: &mut Diagnostics) {
    if first.value == second.value {
        return;
    }
    let says = |setting: &Setting| format!("{} says {}", setting.origin.object, setting.value);
    let conflict = Diagnostic::error(format!(
        "two values of the setting {key} disagree: {}; {}",
        says(first),
        says(second)
    ));
    found.push(
        second
            .origin
            .blame(conflict)
            .at(first.origin.place.as_ref())
            .help("make them equal, or remove one"),
    );
}
