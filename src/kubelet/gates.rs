//! Feature gates. One that the kubelet does not know, or that is set against its lock, stops it.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::{
    key::Key,
    problem::{Consequence, Problem, is_typo},
    version::{KNOWN, Release},
};
use crate::base::{Diagnostics, text::closest};

const TABLE: &str = include_str!("gates.txt");
/// The releases of the table's columns.
const MEASURED: RangeInclusive<Release> = 30..=34;
const ABSENT: &str = "-";

fn names() -> impl Iterator<Item = &'static str> {
    TABLE
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split(' ').next())
}

/// The table's word for the gate in the measured release that is nearest; `None` if no release has it.
fn state(name: &str, release: Release) -> Option<&'static str> {
    let row = TABLE
        .lines()
        .find(|line| name != "#" && line.split(' ').next() == Some(name))?;
    let column = release.clamp(*MEASURED.start(), *MEASURED.end()) - MEASURED.start();
    Some(
        row.split_whitespace()
            .nth(1 + column as usize)
            .unwrap_or(ABSENT),
    )
}

/// Whether the gate is on, given the configuration's `featureGates`; `None` if that is not known for the release.
pub fn is_on(name: &str, set: &Value, release: Release) -> Option<bool> {
    let state = state(name, release).unwrap_or(ABSENT);
    let group = match state {
        "alpha" | "alpha-on" => "AllAlpha",
        "beta-on" | "beta-off" => "AllBeta",
        _ => name,
    };
    let default = state.ends_with("on");
    // A gate that is on stays on in later releases; one that is off may not stay off.
    let default = (default || release <= *MEASURED.end()).then_some(default);
    set[name].as_bool().or(set[group].as_bool()).or(default)
}

/// The problems in `featureGates`.
pub fn check(set: &Value, release: Release) -> Vec<Problem> {
    let gates = set
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, on)| Some((name, on.as_bool()?)));
    gates
        .filter_map(|(name, on)| problem(name, on, release))
        .take(Diagnostics::MOST)
        .collect()
}

fn problem(name: &str, on: bool, release: Release) -> Option<Problem> {
    let key = Key::parse("featureGates").join(name);
    let problem = |consequence, cause, remedy: String| {
        Some(Problem::in_name(consequence, key.clone(), cause, remedy))
    };
    let is_measured = MEASURED.contains(&release);
    let was_there = MEASURED
        .clone()
        .any(|earlier| state(name, earlier).is_some_and(|state| state != ABSENT));
    match state(name, release) {
        None => {
            let near = closest(name, names());
            let escape = "remove it; if it is newer than 1.34, list it under `extraKubeletKeys` in mcfgd's config.yaml";
            let remedy = near.map_or(escape.into(), |near| format!("did you mean `{near}`?"));
            if is_measured
                || (KNOWN.contains(&release) && near.is_some_and(|near| is_typo(name, near)))
            {
                problem(
                    Consequence::Stops,
                    format!("`{key}` is not a feature gate"),
                    remedy,
                )
            } else {
                problem(
                    Consequence::Uncertain,
                    format!("`{key}` is unknown to mcfgd, and stops a kubelet that lacks it"),
                    remedy,
                )
            }
        }
        Some(ABSENT) if is_measured || (was_there && release > *MEASURED.end()) => problem(
            Consequence::Stops,
            format!("`{key}` is not a feature gate of this release"),
            "remove it".into(),
        ),
        Some(state @ ("locked-on" | "locked-off"))
            if release >= *MEASURED.start() && on != (state == "locked-on") =>
        {
            problem(
                Consequence::Stops,
                format!("`{key}` is locked to {}", !on),
                "remove it".into(),
            )
        }
        Some(ABSENT | "locked-on" | "locked-off" | "on" | "off") if !is_measured => problem(
            Consequence::Uncertain,
            format!(
                "`{key}` may not be a feature gate of this release, and would then stop the kubelet"
            ),
            "look it up in the release's list of feature gates".into(),
        ),
        Some(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_table_has_only_known_words() {
        const WORDS: [&str; 9] = [
            ABSENT,
            "alpha",
            "alpha-on",
            "beta-on",
            "beta-off",
            "on",
            "off",
            "locked-on",
            "locked-off",
        ];
        for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
            let states = Vec::from_iter(line.split_whitespace().skip(1));
            assert_eq!(states.len(), MEASURED.count(), "{line}");
            assert!(states.iter().all(|state| WORDS.contains(state)), "{line}");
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
        assert_eq!(is_on("MemoryQoS", &Value::Null, 35), None);
    }

    #[test]
    fn unknown_removed_and_locked_gates_stop_the_kubelet() {
        let consequence =
            |name, on, release| problem(name, on, release).map(|problem| problem.consequence);
        assert_eq!(consequence("NodeSwap", false, 33), None);
        assert_eq!(consequence("NodeSwap", false, 34), Some(Consequence::Stops));
        assert_eq!(
            consequence("NodeSwap", true, 36),
            Some(Consequence::Uncertain)
        );
        assert_eq!(consequence("AppArmor", true, 34), Some(Consequence::Stops));
        assert_eq!(consequence("Nonsense", true, 34), Some(Consequence::Stops));
        assert_eq!(
            consequence("Nonsense", true, 35),
            Some(Consequence::Uncertain)
        );
        assert_eq!(consequence("memoryQOS", true, 35), Some(Consequence::Stops));
    }
}
