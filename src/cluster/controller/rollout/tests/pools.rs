//! Several pools at once. A rendering's name lists its files, one letter each.

use std::collections::BTreeMap;

use super::*;
use crate::outline::{Outline, tests::outline};

#[derive(Clone)]
struct Pool {
    name: String,
    target: String,
    paused: bool,
    memory: Memory,
    nodes: Vec<NodeInfo>,
}

/// What a pool's step comes to.
struct Outcome {
    memory: Memory,
    /// The rendering for each node, by name.
    assignments: BTreeMap<String, Option<String>>,
    text: String,
}

fn parse(text: &str) -> Pool {
    let (head, rest) = text.split_once('[').unwrap();
    let (remembered, members) = rest.split_once(']').unwrap();
    let (name, target) = head.trim().split_once(' ').unwrap();
    Pool {
        name: name.trim_end_matches('!').to_owned(),
        target: target.to_owned(),
        paused: name.ends_with('!'),
        memory: memory(remembered),
        nodes: nodes(members),
    }
}

fn renderings(pool: &Pool) -> impl Iterator<Item = &str> {
    let on_nodes = pool
        .nodes
        .iter()
        .flat_map(|node| [node.current(), node.desired.as_deref()]);
    on_nodes
        .flatten()
        .chain(verified(pool))
        .chain([pool.target.as_str()])
}

fn verified(pool: &Pool) -> Option<&str> {
    Some(&pool.memory.verified.as_ref()?.rendering)
}

fn step(pools: &[Pool], known: &mut BTreeMap<String, Outline>) -> Vec<Outcome> {
    for name in pools.iter().flat_map(renderings) {
        known
            .entry(name.to_owned())
            .or_insert_with(|| outline(name.matches(char::is_alphabetic)));
    }
    let outlines = known
        .iter()
        .map(|(name, outline)| (name.as_str(), outline))
        .collect();
    let members = Vec::from_iter(pools.iter().map(|pool| Vec::from_iter(&pool.nodes)));
    let rollouts = pools.iter().zip(&members).map(|(pool, nodes)| PoolRollout {
        name: &pool.name,
        rollout: Rollout {
            target: pool.target.clone(),
            paused: pool.paused,
            outlines: &outlines,
            history: Vec::from_iter(verified(pool)),
            ..rollout(nodes, 1)
        },
        memory: pool.memory.clone(),
    });
    let steps = step_all(rollouts.collect());
    pools
        .iter()
        .map(|pool| outcome(&steps[pool.name.as_str()].1))
        .collect()
}

fn outcome(step: &Step) -> Outcome {
    let phase = match &step.phase {
        Phase::Waiting(WaitsFor::Halt { pool, .. }) => format!("Halted by {pool}"),
        Phase::Waiting(_) => "Waiting".to_owned(),
        Phase::OutsideWindow(_) => "OutsideWindow".to_owned(),
        phase => format!("{phase:?}"),
    };
    let paused = String::from_iter(
        step.paused
            .iter()
            .map(|node| format!(", {} paused", node.name)),
    );
    let given = step.assignments.iter();
    Outcome {
        memory: step.memory.clone(),
        assignments: given
            .map(|given| (given.node.name.clone(), given.rendering.clone()))
            .collect(),
        text: format!("{} {phase}{paused}", assigned(step))
            .trim()
            .to_owned(),
    }
}

#[test]
fn which_pool_goes_next() {
    let mut wrong = Vec::new();
    for [case, pools, expected] in rows(include_str!("pools.txt")) {
        let pools = Vec::from_iter(pools.split(';').map(parse));
        let outcomes = step(&pools, &mut BTreeMap::new());
        let got = Vec::from_iter(outcomes.into_iter().map(|outcome| outcome.text)).join("; ");
        if got != expected {
            wrong.push(format!("{case}: {got}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Plays one pass of the controller, and lets some nodes finish. The file `B` fails on every node.
fn play(pools: &mut [Pool], known: &mut BTreeMap<String, Outline>, random: &mut fastrand::Rng) {
    let outcomes = step(pools, known);
    for (pool, outcome) in pools.iter_mut().zip(outcomes) {
        pool.memory = outcome.memory;
        for node in &mut pool.nodes {
            if let Some(rendering) = outcome.assignments.get(&node.name) {
                node.desired.clone_from(rendering);
            } else if node.ready && random.bool() {
                let fails = node.desired.as_ref().is_some_and(|name| name.contains('B'));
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
    }
}

/// `MCFGD_SEEDS` asks for a longer sweep.
fn seeds() -> u64 {
    std::env::var("MCFGD_SEEDS").map_or(100, |text| text.parse().unwrap())
}

fn random_pools(random: &mut fastrand::Rng) -> Vec<Pool> {
    let pool = |name: &str| {
        let own = &name[..1];
        let members = format!("{own} ").repeat(random.usize(1..4));
        parse(&format!("{name} {own} [{own}] {members}"))
    };
    ["db", "gpu", "master", "worker"].map(pool).into()
}

fn toggle(file: char, pool: &mut Pool) {
    if pool.target.contains(file) {
        pool.target.retain(|other| other != file);
    } else {
        pool.target.push(file);
    }
}

/// Good edits come and go and pools are paused and resumed, while one bad edit stands in all pools.
#[test]
fn a_bad_edit_is_on_one_node_at_most_and_its_removal_lets_every_pool_finish() {
    let mut known = BTreeMap::new();
    for seed in 0..seeds() {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pools = random_pools(&mut random);
        let bad_from = random.usize(..20);
        for round in 0..40 {
            let edit = random.choice(['x', 'y']).unwrap();
            let is_editing = random.u8(..6) == 0;
            for pool in &mut pools {
                if round == bad_from {
                    toggle('B', pool);
                }
                if is_editing && random.bool() {
                    toggle(edit, pool);
                }
                if random.u8(..12) == 0 {
                    pool.paused = !pool.paused;
                }
            }
            play(&mut pools, &mut known, &mut random);
            let has_bad =
                |node: &&NodeInfo| node.desired.as_ref().is_some_and(|name| name.contains('B'));
            let reached = pools.iter().flat_map(|pool| &pool.nodes).filter(has_bad);
            assert!(reached.count() <= 1, "seed {seed}, round {round}");
        }
        for pool in &mut pools {
            toggle('B', pool);
            pool.paused = false;
        }
        for _ in 0..60 {
            play(&mut pools, &mut known, &mut random);
        }
        let is_done = |pool: &Pool| pool.nodes.iter().all(|node| node.has(&pool.target));
        assert!(pools.iter().all(is_done), "seed {seed}");
    }
}

#[test]
fn master_goes_after_every_pool_that_can_move_and_no_other_holds_it() {
    let mut known = BTreeMap::new();
    for seed in 0..seeds() {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pools = random_pools(&mut random);
        for pool in &mut pools {
            toggle('x', pool);
            match random.u8(..4) {
                _ if pool.name == "master" => {}
                0 => pool.paused = true,
                1 => {
                    pool.nodes[0].ready = false;
                    // A node that is down says nothing about what it is assigned.
                    pool.nodes[0].report = None;
                }
                _ => {}
            }
        }
        let can_move = |pool: &&Pool| !pool.paused && pool.nodes.iter().all(|node| node.ready);
        let is_done = |pool: &Pool| pool.nodes.iter().all(|node| node.has(&pool.target));
        for _ in 0..60 {
            play(&mut pools, &mut known, &mut random);
            let (master, others): (Vec<_>, Vec<_>) =
                pools.iter().partition(|pool| pool.name == "master");
            if master[0].nodes.iter().any(|node| node.wants("mx")) {
                assert!(
                    others.into_iter().filter(can_move).all(is_done),
                    "seed {seed}"
                );
            }
        }
        assert!(pools.iter().filter(can_move).all(is_done), "seed {seed}");
    }
}
