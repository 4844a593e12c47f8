//! Seeded schedules of a cluster's life, through the same [`decide`](super::decision::decide) as the real controller.
//!
//! `MCFGD_SEEDS` asks for a longer sweep, and `MCFGD_SEED` prints one schedule.

mod machine;
mod promises;
mod renderings;
mod world;

use std::thread;

use fastrand::Rng;

use self::{
    renderings::{BAD, FILES, Files, UNLOADED},
    world::World,
};
use crate::crd::{Condition, ConditionType, Reason};

const EVENTS: usize = 14;
/// Each pool may need a release and a retry, and a retry in one may free another.
const MOST_COMMANDS: usize = 6;

fn disturb(world: &mut World, random: &mut Rng) {
    let pool = random.usize(..world.pools.len());
    let file: Files = 1 << random.usize(..FILES.len());
    match random.u8(..32) {
        0..=6 => world.edit(world.objects ^ file),
        7..=8 => world.edit(world.earlier_objects),
        9..=10 => world.add_node(pool, random),
        11 => world.lose_objects(),
        12..=14 => world.restore(if random.bool() { file } else { Files::MAX }),
        15 => world.pools[pool].spec.paused ^= true,
        16 => world.roll_back(pool),
        17 => world.retry(pool),
        18 => world.release(pool),
        19..=20 => world.wait(random.i64(30..900)),
        event => {
            // What happens to the canary matters most.
            let canary = world.canary(pool).filter(|_| random.bool());
            let Some(at) = canary.or_else(|| random.choice(0..world.machines.len())) else {
                return;
            };
            world.note(|| format!("event {event} on node {at}"));
            let now = world.now;
            let machine = &mut world.machines[at];
            match event {
                21..=24 => _ = world.machines.remove(at),
                25..=27 => machine.set_up(!machine.node.ready),
                28 => machine.register_again(now),
                29 => machine.toggle_cordon(),
                30 => machine.is_blind ^= true,
                _ => machine.has_outage = true,
            }
        }
    }
}

/// The pools that are not complete, each with what it says.
fn unfinished(world: &World) -> Vec<(usize, &Condition)> {
    let pools = world.pools.iter().enumerate();
    let ready = pools.map(|(at, pool)| {
        (
            at,
            Condition::find(&pool.status.conditions, ConditionType::Ready).unwrap(),
        )
    });
    ready.filter(|(_, ready)| !ready.is_true()).collect()
}

fn play(seed: u64, is_traced: bool) {
    let random = &mut Rng::with_seed(seed);
    let mut world = World::new(seed, is_traced, random);
    for _ in 0..EVENTS {
        disturb(&mut world, random);
        world.tick(random);
    }

    world.edit((world.objects | world.missing) & !(BAD | UNLOADED));
    for pool in &mut world.pools {
        pool.spec.paused = false;
    }
    world.settle();
    for (_, ready) in unfinished(&world) {
        let names_a_command =
            ready.message.contains("`mcfgd cluster ") || ready.message.contains("`kubectl ");
        assert!(
            names_a_command || ready.has_reason(Reason::Waiting),
            "seed {seed}: {ready:?}"
        );
    }

    // On healthy nodes, the commands that the pools name are all that it takes.
    world.heal();
    for _ in 0..=MOST_COMMANDS {
        let stuck = unfinished(&world);
        if stuck.is_empty() {
            return promises::all_have_their_objects(&world);
        }
        let asks_for = |verb: &str| {
            let is_named = |at: &usize| {
                let command = format!("`mcfgd cluster {verb} {}`", world.pools[*at].name);
                stuck
                    .iter()
                    .any(|(_, ready)| ready.message.contains(&command))
            };
            (0..world.pools.len()).filter(is_named).collect::<Vec<_>>()
        };
        let (releases, retries) = (asks_for("release"), asks_for("retry"));
        assert!(
            !releases.is_empty() || !retries.is_empty(),
            "seed {seed}: {stuck:?}"
        );
        releases.into_iter().for_each(|pool| world.release(pool));
        retries.into_iter().for_each(|pool| world.retry(pool));
        world.settle();
    }
    panic!("seed {seed}: no command helps: {:?}", unfinished(&world));
}

#[test]
fn no_schedule_spreads_an_unproven_change_or_strands_a_pool() {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().unwrap())
    };
    if let Some(seed) = number("MCFGD_SEED") {
        return play(seed, true);
    }
    let seeds = number("MCFGD_SEEDS").unwrap_or(10_000);
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for first in 0..threads as u64 {
            scope.spawn(move || {
                (first..seeds)
                    .step_by(threads)
                    .for_each(|seed| play(seed, false))
            });
        }
    });
}
