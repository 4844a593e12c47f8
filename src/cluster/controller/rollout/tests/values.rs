//! Rendering 2 has a template that asks for one label.

use mcfgd_core::model::{NodeValues, Placeholder};

use super::*;

fn rack(value: &str) -> NodeValues {
    let key = Placeholder::Label("rack".to_owned());
    NodeValues(
        (value != "-")
            .then(|| (key, value.into()))
            .into_iter()
            .collect(),
    )
}

/// `labels` has for each node the value that it runs, the one that it was given, and that of its Node.
fn step(before: &str, labels: &str, memory: Memory) -> (String, String) {
    let mut nodes = nodes(before);
    for (node, values) in nodes.iter_mut().zip(labels.split(' ')) {
        let report = node.report.as_mut().unwrap();
        report.current_values = rack(&values[..1]).tag();
        report.attempted_values = rack(&values[1..2]).tag();
        node.given_values.clone_from(&report.attempted_values);
        node.values = rack(&values[2..]);
    }
    let nodes = Vec::from_iter(&nodes);
    let plain = rollout(&nodes, 1);
    let mut templated = Outline::default();
    templated.placeholders = rack("x").0.into_keys().collect();
    let mut outlines = plain.outlines.clone();
    outlines.insert("2", &templated);
    let rollout = Rollout {
        outlines: &outlines,
        ..plain
    };
    let step = rollout.step(memory);
    (assigned(&step), phase_name(&step))
}

#[test]
fn values_take_their_turn_and_a_node_without_them_holds_no_other_up() {
    const CASES: &str = "\
        the canary has the label   | 1 1          | --- --x | 1 | b:2 | Canary
        no node has it             | 1 1          | --- --- | 1 |     | LacksValues
        the pool goes on           | 1 2 1        | --- xxx --x | 2 | c:2 | Rolling
        and ends without it        | 1 2          | --- xxx | 2 |     | LacksValues
        a label is removed         | 2 2          | xx- xxx | 2 |     | LacksValues
        nothing has changed        | 2 2          | xxx yyy | 2 |     | Complete
        all are relabelled         | 2 2          | xxy xxy | 2 | a:2 | Rolling
        one is at it               | 2 2          | xyy xxy | 2 |     | Rolling
        and has finished           | 2 2          | yyy xxy | 2 | b:2 | Rolling
        a bad value halts the rest | 2,failed 2   | xyy xxy | 2 |     | Halted
        a new value is tried there | 2,failed 2   | xyz xxy | 2 | a:2 | Rolling
        also on the canary         | 1>2,failed 1 | -yz --x | 1 a:2 | a:2 | Canary
        a new node has no label    | 2 -,new      | xxx --- | 2 |     | LacksValues";
    for [case, before, labels, remembered, assignments, phase] in rows(CASES) {
        let expected = (assignments.to_owned(), phase.to_owned());
        assert_eq!(step(before, labels, memory(remembered)), expected, "{case}");
    }
}

#[test]
fn a_new_value_ends_the_halt_that_the_old_one_caused() {
    let mut halted = memory("2");
    halted.failures.push(crate::crd::Failure {
        rendering: "2".into(),
        node: "a".into(),
        from: None,
        reason: String::new(),
        refused: true,
    });
    assert_eq!(step("2,failed 2", "xyz xxy", halted).0, "a:2");
}
