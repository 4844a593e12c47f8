//! What each release's gates are. The lab test `kubelet_gates` measures a kubelet and writes the two tables.

use serde_json::Value;

use crate::kubelet::discovery::version::{KNOWN, Release};

const STATES: &str = include_str!("states.txt");
const DEPENDENCIES: &str = include_str!("dependencies.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    /// The gate that switches this one together with the others of its stage: `AllAlpha` or `AllBeta`.
    group: Option<&'static str>,
    pub default: bool,
    pub is_locked: bool,
}

impl State {
    /// `None` for the `-` of a release that lacks the gate.
    fn parse(word: &str) -> Option<Self> {
        let group = match word {
            "alpha" | "alpha-on" => Some("AllAlpha"),
            "beta-on" | "beta-off" => Some("AllBeta"),
            "on" | "off" | "locked-on" | "locked-off" => None,
            _ => return None,
        };
        Some(Self {
            group,
            default: word.ends_with("on"),
            is_locked: word.starts_with("locked"),
        })
    }
}

/// A gate that at least one known release has.
pub struct Gate {
    /// The rest of its row: one word for each known release.
    words: &'static str,
}

impl Gate {
    pub fn find(name: &str) -> Option<Self> {
        let words = rows(STATES).find_map(|row| row.strip_prefix(name)?.strip_prefix(' '))?;
        Some(Self { words })
    }

    /// Its state in `release`, or in the nearest known release. `None` if that lacks the gate.
    pub fn state(&self, release: Release) -> Option<State> {
        let column = release.clamp(*KNOWN.start(), *KNOWN.end()) - KNOWN.start();
        State::parse(self.words.split_whitespace().nth(column as usize)?)
    }

    /// Its last state, if it was removed in `release` or earlier.
    pub fn state_at_removal(&self, release: Release) -> Option<State> {
        if self.state(release).is_some() {
            return None;
        }
        KNOWN
            .rev()
            .filter(|earlier| *earlier < release)
            .find_map(|earlier| self.state(earlier))
    }
}

pub struct Dependency {
    pub gate: &'static str,
    pub needs: &'static str,
}

fn rows(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.starts_with('#'))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    rows(STATES).filter_map(|row| row.split(' ').next())
}

/// Empty for a release that is not known.
pub fn dependencies(release: Release) -> Vec<Dependency> {
    let prefix = format!("1.{release} ");
    let mut dependencies = Vec::new();
    for row in rows(DEPENDENCIES).filter_map(|row| row.strip_prefix(&prefix)) {
        let mut names = row.split(' ');
        if let Some(gate) = names.next() {
            dependencies.extend(names.map(|needs| Dependency { gate, needs }));
        }
    }
    dependencies
}

/// The entry of `featureGates` that decides whether the gate is on: its own, or else that of its group.
pub fn deciding_entry<'a>(name: &'a str, set: &Value, release: Release) -> Option<&'a str> {
    let group = Gate::find(name).and_then(|gate| gate.state(release)?.group);
    [name]
        .into_iter()
        .chain(group)
        .find(|entry| set[entry].is_boolean())
}

/// Whether the gate is on, where `set` is the configuration's `featureGates`. `None` if that cannot be known.
pub fn is_on(name: &str, set: &Value, release: Release) -> Option<bool> {
    if let Some(entry) = deciding_entry(name, set, release) {
        return set[entry].as_bool();
    }
    // When a gate is removed, its feature stays as the gate's last default had it.
    let state =
        Gate::find(name).and_then(|gate| gate.state(release).or(gate.state_at_removal(release)));
    match state {
        Some(State { default: true, .. }) => Some(true),
        // A later release may have turned it on.
        _ if release > *KNOWN.end() => None,
        _ => Some(false),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_table_has_a_state_for_each_known_release() {
        for row in rows(STATES) {
            let words = Vec::from_iter(row.split_whitespace().skip(1));
            assert_eq!(words.len(), KNOWN.count(), "{row}");
            assert!(
                words
                    .iter()
                    .all(|word| *word == "-" || State::parse(word).is_some()),
                "{row}"
            );
        }
    }

    #[test]
    fn dependencies_are_between_gates_of_their_release() {
        for release in KNOWN {
            for Dependency { gate, needs } in dependencies(release) {
                for name in [gate, needs] {
                    assert!(Gate::find(name).unwrap().state(release).is_some(), "{name}");
                }
            }
        }
    }

    #[test]
    fn a_gate_beats_its_group_which_beats_the_default() {
        let gate = "GracefulNodeShutdown";
        assert_eq!(is_on(gate, &Value::Null, 34), Some(true));
        assert_eq!(is_on(gate, &json!({"AllBeta": false}), 34), Some(false));
        assert_eq!(
            is_on(gate, &json!({"AllBeta": false, gate: true}), 34),
            Some(true)
        );
        assert_eq!(is_on("MemoryQoS", &Value::Null, 34), Some(false));
        assert_eq!(is_on("MemoryQoS", &Value::Null, KNOWN.end() + 1), None);
    }

    #[test]
    fn a_feature_outlives_its_gate() {
        assert_eq!(is_on("AppArmor", &Value::Null, 34), Some(true));
    }
}
