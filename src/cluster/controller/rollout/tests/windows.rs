//! A pool whose windows are closed.

use super::*;

#[test]
fn a_node_gets_its_change_and_waits_for_the_window_by_itself() {
    let mut wrong = Vec::new();
    for (case, before, remembered, expected) in [
        ("a node decides for itself", "1 1", "1", "a:2 Canary"),
        (
            "and then waits, with no deadline",
            "1>2,window,overdue 1",
            "1 a:2",
            "OutsideWindow",
        ),
        ("it keeps its turn", "2 1>2,window 1", "2", "OutsideWindow"),
        (
            "a further edit goes to it",
            "9 1>9,window 1",
            "9",
            "b:2 Canary",
        ),
    ] {
        let nodes = nodes(before);
        let nodes = Vec::from_iter(&nodes);
        let rollout = Rollout {
            closed: Some(closed(NOW + 60)),
            ..rollout(&nodes, 1)
        };
        let step = rollout.step(memory(remembered));
        let got = format!("{} {}", assigned(&step), phase_name(&step));
        if got.trim() != expected || !step.overdue.is_empty() {
            wrong.push(format!("{case}: {got}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
