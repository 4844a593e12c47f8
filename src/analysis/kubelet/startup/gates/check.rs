//! Checks the entries of `featureGates`.

use mcfgd_core::base::{Diagnostics, text::closest};
use serde_json::Value;

use super::table::{self, Dependency, Gate, deciding_entry, is_on};
use crate::kubelet::{
    discovery::version::{KNOWN, NEXT, Release},
    schema::key::Key,
    startup::problem::{Consequence, Problem, is_typo},
};

fn key(name: &str) -> Key {
    Key::parse("featureGates").join(name)
}

/// Checks each entry of `set`, a value of `featureGates`, on its own.
pub fn check_each(set: &Value, release: Release) -> Vec<Problem> {
    let entries = set.as_object().into_iter().flatten();
    let problems = entries.filter_map(|(name, value)| check_one(name, value.as_bool()?, release));
    problems.take(Diagnostics::MOST).collect()
}

fn check_one(name: &str, value: bool, release: Release) -> Option<Problem> {
    let key = key(name);
    let is_known = KNOWN.contains(&release);
    // In the release after the last known one, no gate has come back and no lock has been lifted.
    let is_foreseeable = is_known || release == NEXT;
    let stops = |cause: String, remedy: &str| {
        Some(Problem::in_name(
            Consequence::Stops,
            key.clone(),
            format!("`{key}` {cause}"),
            remedy,
        ))
    };
    let may_stop = |cause: &str, remedy: &str| {
        Some(Problem::in_name(
            Consequence::Uncertain,
            key.clone(),
            format!("`{key}` {cause}"),
            remedy,
        ))
    };
    let Some(gate) = Gate::find(name) else {
        let near = closest(name, table::names());
        let remedy = match near {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!(
                "remove it; if it is newer than 1.{}, list it under `extraKubeletKeys` in mcfgd's config.yaml",
                KNOWN.end()
            ),
        };
        return if is_known || (is_foreseeable && near.is_some_and(|near| is_typo(name, near))) {
            stops("is not a feature gate".into(), &remedy)
        } else {
            may_stop(
                "is unknown to mcfgd, and stops a kubelet that lacks it",
                &remedy,
            )
        };
    };
    match gate.state(release) {
        None if is_foreseeable => {
            stops("is not a feature gate of this release".into(), "remove it")
        }
        Some(state) if is_foreseeable && state.is_locked && value != state.default => {
            stops(format!("is locked to {}", state.default), "remove it")
        }
        _ if is_known => None,
        _ => may_stop(
            &format!("may stop the kubelet: mcfgd does not know the feature gates of 1.{release}"),
            "check in the release's list of feature gates that it exists, is not locked, and needs no gate that is off",
        ),
    }
}

/// Finds the gates that are on under `set` while a gate that they need is off.
pub fn check_dependencies(set: &Value, release: Release) -> Vec<Problem> {
    if set.as_object().is_none_or(|entries| entries.is_empty()) {
        return Vec::new();
    }
    let mut problems = Vec::new();
    for Dependency { gate, needs } in table::dependencies(release) {
        if is_on(gate, set, release) != Some(true) || is_on(needs, set, release) != Some(false) {
            continue;
        }
        // The entries that are set come first, so that one of them gets the blame.
        let entries = [gate, needs]
            .into_iter()
            .filter_map(|name| deciding_entry(name, set, release));
        let mut keys = Vec::from_iter(entries.map(key));
        keys.extend([key(gate), key(needs)]);
        problems.push(Problem::new(
            Consequence::Stops,
            keys,
            format!("the feature gate {gate} is on, and needs {needs}, which is off"),
            format!("set `{}: true` or `{}: false`", key(needs), key(gate)),
        ));
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::*;

    fn consequence(name: &str, value: bool, release: Release) -> Option<Consequence> {
        check_one(name, value, release).map(|problem| problem.consequence)
    }

    #[test]
    fn unknown_removed_and_locked_gates_stop_the_kubelet() {
        assert_eq!(consequence("NodeSwap", false, 33), None);
        assert_eq!(consequence("NodeSwap", false, 34), Some(Consequence::Stops));
        assert_eq!(
            consequence("NodeSwap", true, NEXT),
            Some(Consequence::Uncertain)
        );
        assert_eq!(consequence("AppArmor", true, 34), Some(Consequence::Stops));
        assert_eq!(consequence("Nonsense", true, 34), Some(Consequence::Stops));
        assert_eq!(
            consequence("Nonsense", true, NEXT),
            Some(Consequence::Uncertain)
        );
        assert_eq!(
            consequence("memoryQOS", true, NEXT),
            Some(Consequence::Stops)
        );
    }

    #[test]
    fn on_a_release_that_is_not_known_no_gate_passes_in_silence() {
        for name in table::names().chain(["Nonsense"]) {
            for value in [true, false] {
                assert!(consequence(name, value, NEXT).is_some(), "{name}");
                for release in [KNOWN.start() - 1, NEXT + 1] {
                    assert_eq!(
                        consequence(name, value, release),
                        Some(Consequence::Uncertain)
                    );
                }
            }
        }
    }
}
