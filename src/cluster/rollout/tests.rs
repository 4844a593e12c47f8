use super::*;
use crate::{cluster::NodeReport, model::NodeState};

const NOW: i64 = 10_000;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Nodes a, b, c…, each as `CURRENT` or `CURRENT>DESIRED` (`-` is none), then flags after commas.
fn nodes(text: &str) -> Vec<Machine> {
    let named = |name: &str| (name != "-").then(|| name.to_owned());
    let node = |(name, text): (char, &str)| {
        let mut parts = text.split(',');
        let versions = parts.next().unwrap();
        let (current, desired) = versions.split_once('>').unwrap_or((versions, versions));
        let flags = Vec::from_iter(parts);
        let flag = |name| flags.contains(&name);
        let state = match (flag("failed") || flag("drifted"), current == desired) {
            (true, _) => NodeState::Degraded,
            (_, true) => NodeState::Done,
            _ => NodeState::Working,
        };
        let (current, attempted, verified) = (named(current), named(desired), !flag("unverified"));
        Machine {
            name: name.into(),
            created: at(if flag("new") {
                NOW
            } else {
                2 * i64::from(flag("late"))
            }),
            ready: !flag("down"),
            cordon: flag("cordoned")
                .then_some(Cordon::Other)
                .or(flag("draining").then_some(Cordon::Mcfgd)),
            desired: named(desired),
            assigned_at: Some(at(if flag("overdue") { 0 } else { NOW })),
            report: (!flag("silent")).then(|| NodeReport {
                current,
                attempted,
                state,
                verified,
                failed: flag("failed"),
                reason: String::new(),
            }),
            ..Machine::default()
        }
    };
    ('a'..).zip(text.split_whitespace()).map(node).collect()
}

/// `1` is "1 is verified"; `1 a:2` adds "a tries 2".
fn memory(text: &str) -> Memory {
    let (verified, trial) = text.split_once(' ').unwrap_or((text, ""));
    Memory {
        verified: (verified != "-").then(|| (verified.to_owned(), at(1))),
        trial: trial.split_once(':').map(|(node, to)| Trial {
            rendering: to.into(),
            node: node.into(),
            good_since: None,
        }),
    }
}

fn rollout<'a>(nodes: &'a [&'a Machine], max_unavailable: usize) -> Rollout<'a> {
    let (soak_time, progress_deadline) = (Duration::ZERO, Duration::from_secs(600));
    Rollout {
        target: "2".into(),
        nodes,
        max_unavailable,
        paused: false,
        soak_time,
        progress_deadline,
        now: at(NOW),
    }
}

fn assigned(step: &Step) -> String {
    Vec::from_iter(
        step.assignments
            .iter()
            .map(|(node, to)| format!("{}:{to}", node.name)),
    )
    .join(" ")
}

#[test]
fn who_gets_rendering_2() {
    use Phase::*;
    let mut wrong = Vec::new();
    for (case, before, remembered, max, expected, phase) in [
        ("one node first", "1 1 1", "1", 3, "a:2", Trying),
        (
            "a healthy one",
            "1,down 1,cordoned 1",
            "1",
            3,
            "c:2",
            Trying,
        ),
        ("one that runs mcfgd", "-,silent - -", "-", 3, "b:2", Trying),
        (
            "the rest wait for it",
            "1>2,draining 1 1",
            "1 a:2",
            3,
            "",
            Trying,
        ),
        ("then follow", "2 1 1 1", "1 a:2", 2, "b:2 c:2", Rolling),
        (
            "but not all at once the first time",
            "2 - - -",
            "- a:2",
            1,
            "b:2",
            Rolling,
        ),
        (
            "nor if it verified nothing",
            "2,unverified 1",
            "1 a:2",
            2,
            "",
            Unproven,
        ),
        ("nor if it went down", "2,down 1", "1 a:2", 2, "", Trying),
        (
            "a cordon passes the trial on",
            "2,unverified,cordoned 1",
            "1 a:2",
            2,
            "b:2",
            Trying,
        ),
        (
            "mcfgd's own does not",
            "1>2,down,draining 1",
            "1 a:2",
            2,
            "",
            Trying,
        ),
        (
            "until a person takes it over",
            "1>2,down,cordoned 1",
            "1 a:2",
            2,
            "b:2",
            Trying,
        ),
        (
            "as does deleting the canary",
            "1 1",
            "1 z:2",
            1,
            "a:2",
            Trying,
        ),
        (
            "the status was stored and the node not told",
            "1 1",
            "1 b:2",
            1,
            "b:2",
            Trying,
        ),
        (
            "a failed canary halts",
            "1>2,failed 1 1",
            "1 a:2",
            3,
            "",
            Halted,
        ),
        (
            "even cordoned",
            "1>2,failed,cordoned 1 1",
            "1 a:2",
            3,
            "",
            Halted,
        ),
        (
            "a later failure halts",
            "2 1>2,failed 1",
            "2",
            3,
            "",
            Halted,
        ),
        ("drift does not", "2 2,drifted 1", "2", 1, "c:2", Rolling),
        (
            "nor in mid-update",
            "2 1>2,drifted 1",
            "2",
            2,
            "c:2",
            Rolling,
        ),
        (
            "a drifted node is a poor canary",
            "1,drifted 1",
            "1",
            1,
            "b:2",
            Trying,
        ),
        (
            "but better than none",
            "1,drifted 1,drifted",
            "1",
            1,
            "a:2",
            Trying,
        ),
        (
            "the fix goes to the failed node",
            "1 1>9,failed 1",
            "1 b:9",
            1,
            "b:2",
            Trying,
        ),
        (
            "also past its trial",
            "9 1>9,failed 1",
            "9",
            1,
            "b:2",
            Trying,
        ),
        (
            "a canary in mid-drain follows",
            "1 1>9,draining",
            "1 b:9",
            2,
            "b:2",
            Trying,
        ),
        (
            "others finish what is verified",
            "1 0>1",
            "1",
            1,
            "",
            Rolling,
        ),
        (
            "unless a drain holds them",
            "1 0>1,draining 0",
            "1",
            1,
            "b:2",
            Trying,
        ),
        (
            "and no other node can try",
            "0>1,draining 1",
            "1",
            2,
            "b:2",
            Trying,
        ),
        (
            "a deleted object is called off",
            "2 2>9,failed 2>9",
            "2 b:9",
            2,
            "b:2 c:2",
            Rolling,
        ),
        (
            "also during a trial",
            "9>2 2>9,draining 2>9,failed 9",
            "9 a:2",
            3,
            "b:2 c:2",
            Trying,
        ),
        (
            "and with no node fit for one",
            "9 2>9 2>9",
            "9",
            2,
            "b:2 c:2",
            Rolling,
        ),
        (
            "even while halted",
            "1>2,failed 2>9 1",
            "2",
            1,
            "b:2",
            Halted,
        ),
        (
            "a node that is down gets the fix",
            "1 1,down 1,down",
            "1",
            1,
            "b:2",
            Rolling,
        ),
        (
            "also in mid-update",
            "1 1>9,down",
            "1 b:9",
            1,
            "b:2",
            Rolling,
        ),
        ("one at a time", "1 1>2,down 1,down", "1", 1, "", Rolling),
        (
            "unless that one is dead",
            "1 1>2,down,overdue 1,down",
            "1",
            1,
            "c:2",
            Rolling,
        ),
        ("and its cure is a trial", "1 2 1", "1", 1, "a:2", Rolling),
        (
            "any cause counts",
            "2,cordoned 2,down 1",
            "2",
            2,
            "",
            Blocked,
        ),
        (
            "unavailable nodes go first",
            "2 1 1,cordoned",
            "2",
            2,
            "c:2 b:2",
            Rolling,
        ),
        (
            "but only so many work",
            "2 1,cordoned 1,cordoned",
            "2",
            1,
            "b:2",
            Rolling,
        ),
        (
            "a joiner does not wait",
            "1>2 1 -,new,down",
            "2",
            1,
            "c:2",
            Rolling,
        ),
        (
            "and takes what is verified",
            "1>2,failed -,new",
            "1 a:2",
            1,
            "b:1",
            Halted,
        ),
        (
            "one that was labelled late is no joiner",
            "2 -,late -,late",
            "2",
            1,
            "b:2",
            Rolling,
        ),
        ("all there", "2 2", "2", 1, "", Complete),
        ("nobody there", "", "-", 1, "", Complete),
    ] {
        let nodes = nodes(before);
        let nodes = Vec::from_iter(&nodes);
        let step = rollout(&nodes, max).step(memory(remembered));
        if (assigned(&step).as_str(), &step.phase) != (expected, &phase) {
            wrong.push(format!("{case}: `{}`, {:?}", assigned(&step), step.phase));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_paused_pool_serves_only_joiners() {
    let nodes = nodes("1 1,down -,new");
    let nodes = Vec::from_iter(&nodes);
    let step = Rollout {
        paused: true,
        ..rollout(&nodes, 3)
    }
    .step(memory("1"));
    assert_eq!(
        (assigned(&step).as_str(), step.phase),
        ("c:1", Phase::Paused)
    );
}

#[test]
fn the_soak_starts_again_when_the_canary_falters() {
    let mut remembered = memory("1 a:2");
    for (second, before, wake, expected) in [
        (0, "2 1", Some(60), ""),
        (30, "2,down 1", None, ""),
        (40, "2 1", Some(100), ""),
        (99, "2 1", Some(100), ""),
        (100, "2 1", None, "b:2"),
    ] {
        let nodes = nodes(before);
        let nodes = Vec::from_iter(&nodes);
        let soaked = Rollout {
            soak_time: Duration::from_secs(60),
            now: at(NOW + second),
            ..rollout(&nodes, 2)
        };
        let step = soaked.step(remembered);
        assert_eq!(
            (step.wake, assigned(&step).as_str()),
            (wake.map(|wake| at(NOW + wake)), expected),
            "at {second}"
        );
        remembered = step.memory;
    }
}

#[test]
fn a_node_past_its_deadline_is_named() {
    let nodes = nodes("1>2,overdue 1>2 2,overdue");
    let nodes = Vec::from_iter(&nodes);
    let step = rollout(&nodes, 3).step(memory("2"));
    assert_eq!(
        (step.stalled, step.wake),
        (vec![nodes[0]], Some(at(NOW + 600)))
    );
}

/// Nodes finish in a random order, and the target changes under them.
#[test]
fn random_rollouts_keep_their_limits_and_end() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut fleet, max) = (nodes(&"1 ".repeat(random.usize(1..12))), random.usize(1..4));
        let (mut remembered, mut target) = (memory("1"), "2");
        for round in 0..200 {
            if round < 40 && random.u8(..8) == 0 {
                target = random.choice(["1", "2", "3", "bad"]).unwrap();
            } else if round == 40 {
                target = "4";
            }
            let view = fleet.clone();
            let view = Vec::from_iter(&view);
            let step = Rollout {
                target: target.into(),
                ..rollout(&view, max)
            }
            .step(remembered);
            for (node, to) in step.assignments {
                fleet
                    .iter_mut()
                    .find(|other| other.name == node.name)
                    .unwrap()
                    .desired = Some(to);
            }
            remembered = step.memory;
            assert!(
                fleet.iter().filter(|node| !node.is_available()).count() <= max,
                "seed {seed}"
            );
            assert!(
                fleet.iter().filter(|node| node.wants("bad")).count() <= 1,
                "seed {seed}"
            );
            for node in fleet.iter_mut().filter(|_| random.bool()) {
                let (bad, report) = (node.wants("bad"), node.report.as_mut().unwrap());
                report.attempted.clone_from(&node.desired);
                report.state = if bad {
                    NodeState::Degraded
                } else {
                    NodeState::Done
                };
                report.failed = bad;
                if !bad {
                    report.current.clone_from(&node.desired);
                }
            }
        }
        assert!(fleet.iter().all(|node| node.has("4")), "seed {seed}");
    }
}
