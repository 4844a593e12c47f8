//! A pool whose windows are closed. The change from 1 to 2 drains a node, and that from 0 to 2 does not.

use super::*;
use crate::controller::rollout::windows::Transition;

#[test]
fn only_a_node_that_may_not_know_windows_is_kept_from_its_change() {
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
        ("an old node is passed over", "1,old 1", "1", "b:2 Canary"),
        (
            "also by a verified rendering",
            "2 1,old 1,old,down",
            "2",
            "OutsideWindow",
        ),
        (
            "and so is one that may come back old",
            "2 1,stopped",
            "2",
            "OutsideWindow",
        ),
        (
            "unless the change needs no drain",
            "2 0,old",
            "2",
            "b:2 Rolling",
        ),
        ("an old joiner waits", "2 -,old,new", "2", "OutsideWindow"),
        (
            "unless it has its taint",
            "2 -,old,tainted",
            "2",
            "b:2 Rolling",
        ),
        (
            "an old node's drain is called off",
            "2 1>2,old,draining",
            "2",
            "b:- Rolling",
        ),
        (
            "but not its reboot",
            "2 1>2,old,draining,down",
            "2",
            "Rolling",
        ),
    ] {
        let nodes = nodes(before);
        let nodes = Vec::from_iter(&nodes);
        let to_2 = |from| Transition {
            from,
            to: "2".to_owned(),
        };
        let outside = Outside {
            closed: closed(NOW + 60),
            draining: vec![to_2(Some("1".to_owned())), to_2(None)],
        };
        let rollout = Rollout {
            outside: Some(outside),
            ..rollout(&nodes, 1)
        };
        let step = rollout.step(memory(remembered));
        let withdrawn = String::from_iter(
            step.withdrawals
                .iter()
                .map(|node| format!("{}:-", node.name)),
        );
        let phase = format!("{:?}", step.phase);
        let got = format!(
            "{}{withdrawn} {}",
            assigned(&step),
            phase.split('(').next().unwrap()
        );
        if got.trim() != expected || !step.overdue.is_empty() {
            wrong.push(format!("{case}: {got}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
