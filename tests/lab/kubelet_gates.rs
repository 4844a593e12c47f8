//! Measures a kubelet's feature gates, and compares them with the tables in src/analysis/kubelet/startup/gates/.
//!
//! `KUBELET_BINARY` names another kubelet than the lab's. With `UPDATE_GATES=1` the test writes what it measured
//! into the tables, which is how a release is added.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
};

use crate::{
    harness::{Lab, Node, source},
    kubelet_sets::boot_with_chosen_kubelet,
};

const NAME_WIDTH: usize = 56;
const COLUMN_WIDTH: usize = 12;

struct Gate {
    name: String,
    stage: String,
    default: bool,
    is_locked: bool,
}

impl Gate {
    fn word(&self) -> String {
        let default = if self.default { "on" } else { "off" };
        match self.stage.as_str() {
            _ if self.is_locked => format!("locked-{default}"),
            "ALPHA" if self.default => "alpha-on".to_owned(),
            "ALPHA" => "alpha".to_owned(),
            "BETA" => format!("beta-{default}"),
            _ => default.to_owned(),
        }
    }
}

/// What the kubelet says against these values. It checks them first, and then fails to find its configuration.
fn complaints<'a>(node: &Node, values: impl Iterator<Item = (&'a Gate, bool)>) -> String {
    let values = Vec::from_iter(values.map(|(gate, value)| format!("{}={value}", gate.name)));
    let command = format!(
        "kubelet --config=/none --feature-gates={}",
        values.join(",")
    );
    node.try_sh(&command).exits(1).stderr
}

fn gates(node: &Node) -> Vec<Gate> {
    let metrics =
        node.sh("curl -sfk --retry 20 --retry-connrefused https://127.0.0.1:10250/metrics");
    let mut gates = Vec::new();
    for line in metrics
        .lines()
        .filter(|line| line.starts_with("kubernetes_feature_enabled{"))
    {
        let [_, name, _, stage, value] = Vec::from_iter(line.split('"'))[..] else {
            panic!("{line}")
        };
        gates.push(Gate {
            name: name.to_owned(),
            stage: stage.to_owned(),
            default: value.ends_with('1'),
            is_locked: false,
        });
    }
    let said = complaints(node, gates.iter().map(|gate| (gate, !gate.default)));
    for gate in &mut gates {
        let (name, default) = (&gate.name, gate.default);
        gate.is_locked = said.contains(&format!("gate {name} to {}, feature is locked", !default));
    }
    gates
}

/// Two gates' positions differ in some bit. So for each pair, one of these runs has the first on and the second off.
fn dependencies(node: &Node, gates: &[Gate]) -> BTreeMap<String, BTreeSet<String>> {
    let unlocked = Vec::from_iter(gates.iter().filter(|gate| !gate.is_locked));
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for bit in 0..=unlocked.len().ilog2() {
        for on in [0, 1] {
            let values = unlocked
                .iter()
                .enumerate()
                .map(|(at, gate)| (*gate, at >> bit & 1 == on));
            let said = complaints(node, values);
            let pieces = Vec::from_iter(
                said.split(" is enabled, but depends on features that are disabled: ["),
            );
            for pair in pieces.windows(2) {
                let gate = pair[0].rsplit([' ', '[']).next().unwrap();
                let needs = pair[1].split(']').next().unwrap().split(' ');
                found
                    .entry(gate.to_owned())
                    .or_default()
                    .extend(needs.map(str::to_owned));
            }
        }
    }
    found
}

/// `table` with the column of `release` replaced or added.
fn with_states(table: &str, release: &str, gates: &[Gate]) -> String {
    let (comments, rows): (Vec<_>, Vec<_>) = table.lines().partition(|line| line.starts_with('#'));
    let (heading, comments) = comments.split_last().unwrap();
    let mut releases = Vec::from_iter(heading.split_whitespace().skip(1));
    if !releases.contains(&release) {
        releases.push(release);
    }
    let column = releases.iter().position(|known| *known == release).unwrap();
    let mut states = BTreeMap::from_iter(gates.iter().map(|gate| (gate.name.as_str(), Vec::new())));
    for row in rows {
        let (name, words) = row.split_once(' ').unwrap();
        states.insert(name, words.split_whitespace().collect());
    }
    let line = |name: &str, words: &[&str]| {
        let cells = String::from_iter(words.iter().map(|word| format!("{word:COLUMN_WIDTH$}")));
        format!("{name:<0$} {1}\n", NAME_WIDTH - 1, cells.trim_end())
    };
    let mut text = comments.join("\n") + "\n" + &line("#", &releases);
    for (name, mut words) in states {
        let word = gates.iter().find(|gate| gate.name == name).map(Gate::word);
        words.resize(releases.len(), "-");
        words[column] = word.as_deref().unwrap_or("-");
        text += &line(name, &words);
    }
    text
}

/// `table` with the lines of `release` replaced or added.
fn with_dependencies(
    table: &str,
    release: &str,
    found: BTreeMap<String, BTreeSet<String>>,
) -> String {
    let (comments, rows): (Vec<_>, Vec<_>) = table.lines().partition(|line| line.starts_with('#'));
    let others = rows.into_iter().filter(|row| !row.starts_with(release));
    let mut rows = BTreeSet::from_iter(others.map(str::to_owned));
    for (gate, needs) in found {
        rows.insert(format!(
            "{release} {gate} {}",
            Vec::from_iter(needs).join(" ")
        ));
    }
    comments.join("\n") + "\n" + &String::from_iter(rows.into_iter().map(|row| row + "\n"))
}

fn compare(name: &str, update: impl FnOnce(&str) -> String) {
    let path = source("src/analysis/kubelet/startup/gates").join(name);
    let table = fs::read_to_string(&path).unwrap();
    let measured = update(&table);
    if env::var_os("UPDATE_GATES").is_some() {
        fs::write(path, measured).unwrap();
    } else {
        let diff = similar::TextDiff::from_lines(&table, &measured);
        assert!(table == measured, "{name}:\n{}", diff.unified_diff());
    }
}

/// Gives the kubelet every flag of its `--help`. mcfgd may object to a value, but must know each name.
fn assert_flags_are_known(node: &Node) {
    let flags = node.sh(r"kubelet --help | sed -nE 's/^ +(-., )?(--[a-z0-9-]+).*/\2=1/p' | xargs");
    assert!(flags.contains("--max-pods=1"), "{flags}");
    node.write("/root/flags", &format!("KUBELET_EXTRA_ARGS={flags}"));
    let said = node
        .try_sh("mcfgd new flags /etc/default/kubelet=/root/flags | mcfgd plan -f - -o json")
        .stdout;
    assert!(said.contains("cannot read the value"), "{said}");
    for complaint in ["does not know the flag", "has no flag"] {
        assert!(!said.contains(complaint), "{said}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_gates_and_flags_are_those_that_the_kubelet_reports() {
    let node = boot_with_chosen_kubelet(&Lab::new());
    let version = node.sh("kubelet --version");
    let release = format!("1.{}", version.split('.').nth(1).unwrap());
    let gates = gates(&node);
    assert!(gates.len() > 100 && gates.iter().any(|gate| gate.is_locked));

    compare("states.txt", |table| with_states(table, &release, &gates));
    compare("dependencies.txt", |table| {
        with_dependencies(table, &release, dependencies(&node, &gates))
    });
    assert_flags_are_known(&node);
}
