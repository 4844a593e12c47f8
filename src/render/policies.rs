//! The merge of MachineConfigurations. None wins over another: they agree, or both are refused.

use std::fmt::Display;

use crate::{
    base::{Diagnostic, Diagnostics, text},
    manifest::{Object, Spec},
    model::{Policies, Policy},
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
            agree(
                path,
                merged
                    .files
                    .entry(path.clone())
                    .or_insert_with(|| policy.clone()),
                policy,
                found,
            );
        }
        for (unit, policy) in &spec.units {
            agree(
                unit,
                merged
                    .units
                    .entry(unit.clone())
                    .or_insert_with(|| policy.clone()),
                policy,
                found,
            );
        }
        if let Some(policy) = &spec.sshkey {
            agree(
                "sshkey",
                merged.sshkey.get_or_insert_with(|| policy.clone()),
                policy,
                found,
            );
        }
        // Only the object named `cluster` has these.
        merged.default_files = spec.default_files.clone().or(merged.default_files);
        merged.default_units = spec.default_units.clone().or(merged.default_units);
        merged.drain = spec.drain.unwrap_or(merged.drain);
    }
    merged
}

/// The order of actions does not count, since they run in a fixed one.
fn agree(subject: impl Display, first: &Policy, second: &Policy, found: &mut Diagnostics) {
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
