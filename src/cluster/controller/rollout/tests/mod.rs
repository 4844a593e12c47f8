mod pools;
mod values;
mod windows;

use std::sync::LazyLock;

use mcfgd_core::model::{NodeReport, NodeState, Waiting};

use super::*;
use crate::{
    crd::{LostCanaries, Trial},
    node::{Cordon, Occupancy},
};

const NOW: i64 = 10_000;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn closed(opens: i64) -> Closed {
    Closed {
        opens: Some(at(opens)),
        time_zone: "UTC".to_owned(),
    }
}

/// Nodes a, b, c…, each as `CURRENT` or `CURRENT>DESIRED` (`-` is none), then flags after commas. `@x` is a zone.
fn nodes(text: &str) -> Vec<NodeInfo> {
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
        NodeInfo {
            name: name.into(),
            created: at(if flag("new") {
                NOW
            } else {
                2 * i64::from(flag("late"))
            }),
            zone: flags
                .iter()
                .find_map(|flag| flag.strip_prefix('@'))
                .unwrap_or_default()
                .to_owned(),
            other_taints: flag("tainted").then(Vec::new),
            is_stopped: flag("stopped"),
            control_plane: flag("cp"),
            occupancy: match (flag("pods"), flag("full")) {
                (true, _) => Occupancy::Partial,
                (_, true) => Occupancy::Full,
                _ => Occupancy::Unknown,
            },
            ready: !flag("down"),
            cordon: flag("cordoned")
                .then_some(Cordon::Other)
                .or(flag("draining").then_some(Cordon::Mcfgd)),
            desired: named(desired),
            started_at: Some(at(if flag("overdue") { 0 } else { NOW })),
            report: (!flag("silent")).then(|| NodeReport {
                current: named(current),
                attempted: named(if flag("unaware") { current } else { desired }),
                state,
                verified: !flag("unverified"),
                passed: !flag("unverified"),
                failed: flag("failed"),
                waiting: if flag("window") {
                    Some(Waiting::Window(closed(NOW + 3600)))
                } else {
                    flag("held").then_some(Waiting::Pool)
                },
                judged_soak: flags
                    .iter()
                    .find_map(|flag| flag.strip_prefix("judged"))
                    .map(|second| at(NOW + second.parse::<i64>().unwrap()).to_string()),
                ..NodeReport::default()
            }),
            ..NodeInfo::default()
        }
    };
    ('a'..).zip(text.split_whitespace()).map(node).collect()
}

/// `1` is "1 is verified"; `1 a:2` adds "a tries 2"; `1/xy` adds "x and y were lost as canaries"; `1@x` adds "it is the turn of zone x".
fn memory(text: &str) -> Memory {
    let zone = text.split_once('@').map(|(_, zone)| zone.to_owned());
    let text = text.split('@').next().unwrap();
    let (text, lost) = text.split_once('/').unwrap_or((text, ""));
    let (verified, trial) = text.split_once(' ').unwrap_or((text, ""));
    Memory {
        zone,
        verified: (verified != "-").then(|| Verified {
            rendering: verified.to_owned(),
            at: at(1),
        }),
        trial: trial.split_once(':').map(|(node, to)| Trial {
            rendering: to.into(),
            node: node.into(),
            ..Trial::default()
        }),
        lost: (!lost.is_empty()).then(|| LostCanaries {
            rendering: "2".to_owned(),
            nodes: lost.chars().map(String::from).collect(),
        }),
        ..Memory::default()
    }
}

fn rollout<'a>(nodes: &'a [&'a NodeInfo], max_unavailable: usize) -> Rollout<'a> {
    const NAMES: [&str; 7] = ["0", "1", "2", "3", "4", "9", "bad"];
    static OUTLINES: LazyLock<Outlines> = LazyLock::new(|| {
        NAMES
            .map(|name| (name, outline::or_nothing(&Outlines::new(), None)))
            .into()
    });
    static RECORDED: LazyLock<BTreeSet<&str>> = LazyLock::new(|| NAMES.into());
    static REQUESTS: LazyLock<Requests> = LazyLock::new(Requests::default);
    Rollout {
        target: "2".into(),
        sources: const { &BTreeSet::new() },
        history: Vec::new(),
        recorded: &RECORDED,
        outlines: &OUTLINES,
        requests: &REQUESTS,
        nodes,
        max_unavailable,
        paused: false,
        closed: None,
        waits_for: None,
        soak_time: Duration::ZERO,
        progress_deadline: Duration::from_secs(600),
        now: at(NOW),
    }
}

fn assigned(step: &Step) -> String {
    Vec::from_iter(step.assignments.iter().map(|given| {
        format!(
            "{}:{}",
            given.node.name,
            given.rendering.as_deref().unwrap_or("-")
        )
    }))
    .join(" ")
}

fn phase_name(step: &Step) -> String {
    let phase = format!("{:?}", step.phase);
    phase.split('(').next().unwrap().to_owned()
}

/// Lets a node finish what it was assigned.
fn answer(node: &mut NodeInfo, result: Progress) {
    let report = node.report.as_mut().unwrap();
    report.attempted.clone_from(&node.desired);
    report.failed = result == Progress::Failed;
    if report.failed {
        report.state = NodeState::Degraded;
    } else {
        report.state = NodeState::Done;
        report.current.clone_from(&node.desired);
    }
}

/// The cells of a table whose columns are separated by `|`.
fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    let lines = table.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| {
        Vec::from_iter(line.split('|').map(str::trim))
            .try_into()
            .unwrap()
    })
}

#[test]
fn who_gets_rendering_2() {
    let mut wrong = Vec::new();
    for [case, before, remembered, max, expected, phase] in rows(include_str!("nodes.txt")) {
        let nodes = nodes(before);
        let nodes = Vec::from_iter(&nodes);
        let step = rollout(&nodes, max.parse().unwrap()).step(memory(remembered));
        if assigned(&step) != expected || phase_name(&step) != phase {
            wrong.push(format!(
                "{case}: `{}`, {}",
                assigned(&step),
                phase_name(&step)
            ));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_return_waits_for_no_proof() {
    for (before, remembered, expected) in [
        ("2,unverified 9 9", "9 a:2", "b:2"),
        ("9,down 9,down", "9", "a:2"),
        ("2,down 9", "9 a:2", ""),
    ] {
        let nodes = nodes(before);
        let nodes = Vec::from_iter(&nodes);
        let back = Rollout {
            history: vec!["9", "2"],
            soak_time: Duration::from_secs(60),
            ..rollout(&nodes, 1)
        };
        assert_eq!(
            assigned(&back.step(memory(remembered))),
            expected,
            "{before}"
        );
    }
}

#[test]
fn a_canary_with_no_proof_is_replaced_unless_it_has_lost_its_proof() {
    for (states, expected) in [
        (["2,unverified"; 3], "b:2"),
        (["2", "2,unverified", "2,unverified"], ""),
    ] {
        let mut remembered = memory("1 a:2");
        let mut given = Vec::new();
        for (state, second) in states.into_iter().zip([0, 59, 120]) {
            let nodes = nodes(&format!("{state} 1"));
            let nodes = Vec::from_iter(&nodes);
            let later = Rollout {
                soak_time: Duration::from_secs(600),
                now: at(NOW + second),
                ..rollout(&nodes, 1)
            };
            let step = later.step(remembered);
            given.push(assigned(&step));
            remembered = step.memory;
        }
        assert_eq!(given, ["", "", expected]);
    }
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
        (100, "2 1", None, ""),
        (101, "2,judged60 1", None, ""),
        (102, "2,judged100,unverified 1", None, ""),
        (110, "2,judged100 1", Some(170), ""),
        (170, "2,judged100 1", None, ""),
        (171, "2,judged170 1", None, "b:2"),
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
fn a_canary_is_told_of_the_soaks_end() {
    let nodes = nodes("2 1");
    let nodes = Vec::from_iter(&nodes);
    let mut remembered = memory("1 a:2");
    remembered.trial.as_mut().unwrap().good_since = Some(at(NOW - 60));
    let soaked = Rollout {
        soak_time: Duration::from_secs(60),
        ..rollout(&nodes, 2)
    };
    let step = soaked.step(remembered);
    assert_eq!(assigned(&step), "");
    assert_eq!(step.ended_soak.unwrap().name, at(NOW).to_string());
}

#[test]
fn a_node_past_its_deadline_is_named() {
    let nodes = nodes("1>2,overdue 1>2 2,overdue");
    let nodes = Vec::from_iter(&nodes);
    let step = rollout(&nodes, 3).step(memory("2"));
    assert_eq!(
        (step.overdue, step.wake),
        (vec![nodes[0]], Some(at(NOW + 600)))
    );
}

/// Nodes finish in a random order, and the target changes under them.
#[test]
fn random_rollouts_keep_their_limits_and_end() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fleet = nodes(&"1 ".repeat(random.usize(1..12)));
        for node in &mut fleet {
            node.zone = random.choice(["", "x", "y"]).unwrap().to_owned();
        }
        let max = random.usize(1..4);
        let mut remembered = memory("1");
        let mut target = "2";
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
            for Assignment { node, rendering } in step.assignments {
                fleet
                    .iter_mut()
                    .find(|other| other.name == node.name)
                    .unwrap()
                    .desired = rendering;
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
                let fails = node.wants("bad");
                answer(
                    node,
                    if fails {
                        Progress::Failed
                    } else {
                        Progress::Done
                    },
                );
            }
        }
        assert!(fleet.iter().all(|node| node.has("4")), "seed {seed}");
    }
}

#[test]
fn a_zone_is_finished_before_the_next_begins() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fleet = nodes(&"1 ".repeat(random.usize(1..12)));
        for node in &mut fleet {
            node.zone = random.choice(["", "x", "y", "z"]).unwrap().to_owned();
        }
        let max = random.usize(1..6);
        let mut remembered = memory("1");
        for _ in 0..100 {
            let view = fleet.clone();
            let view = Vec::from_iter(&view);
            let step = rollout(&view, max).step(remembered);
            for node in &mut fleet {
                if step
                    .assignments
                    .iter()
                    .any(|given| given.node.name == node.name)
                {
                    node.desired = Some("2".to_owned());
                } else if random.bool() {
                    answer(node, Progress::Done);
                }
            }
            remembered = step.memory;
            let is_open = |zone: &&str| {
                let members = || fleet.iter().filter(|node| node.zone == *zone);
                members().any(|node| node.wants("2")) && !members().all(|node| node.has("2"))
            };
            assert!(
                ["", "x", "y", "z"].into_iter().filter(is_open).count() <= 1,
                "seed {seed}"
            );
        }
        assert!(fleet.iter().all(|node| node.has("2")), "seed {seed}");
    }
}
