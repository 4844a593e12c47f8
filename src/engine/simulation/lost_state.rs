//! Hosts that lose the state folder at every boot, in a way that mcfgd cannot see beforehand.

use mcfgd_analysis::settings::Source;
use mcfgd_core::stored::State;

use super::{
    boot, reconcile,
    world::{Broken, Files, Policy, Quality, World},
};
use crate::state::Transitions;

const SCHEDULES: u64 = 500;

/// What a boot takes besides the state.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    files: bool,
    rescue_record: bool,
}

/// What is left, outside the state folder, to tell of an earlier reboot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Witness {
    RescueRecord,
    Node,
    Both,
    Neither,
}

impl World {
    pub fn lose(&mut self, loss: Loss) {
        self.state = State::default();
        self.has_permit = false;
        if loss.files {
            self.files = Files::default();
        }
        if loss.rescue_record {
            self.rescue = None;
        }
    }
}

/// The same rendering with a Reboot is wanted throughout, while the machine crashes and the API server comes and goes.
fn run_schedule(seed: u64, source: Source, witness: Witness) -> World {
    let mut world = World::new(seed, None);
    world.settings.source = source;
    world.is_in_cluster = matches!(witness, Witness::Node | Witness::Both);
    let loss = Loss {
        files: world.random.bool(),
        rescue_record: matches!(witness, Witness::Node | Witness::Neither),
    };
    world.loss = Some(loss);
    let is_fatal = !loss.rescue_record && world.random.bool();
    world.assign(
        Policy::Reboot,
        if is_fatal {
            Quality::Unbootable
        } else {
            Quality::Good
        },
    );
    for _ in 0..20 {
        match world.random.u8(..8) {
            0 => boot(&mut world),
            _ => reconcile(&mut world),
        }
    }
    world.calm_down();
    for _ in 0..10 {
        world.pass_minutes(10);
        reconcile(&mut world);
    }
    world
}

fn never_loops_or_stays_cordoned(source: Source, witness: Witness) {
    let mut stopped = 0;
    for seed in 0..SCHEDULES {
        let world = run_schedule(seed, source, witness);
        let is_stranded = world.broken.contains(&Broken::NeverBooted);
        assert!(
            world.reboots <= 2 && !world.is_cordoned && !is_stranded,
            "seed {seed}: {} reboots, {:?}\n{}",
            world.reboots,
            world.broken,
            world.log.join("\n")
        );
        stopped += u64::from(world.state.has_forgotten_a_reboot());
    }
    assert!(stopped > SCHEDULES / 2, "{stopped}");
}

#[test]
fn the_rescue_record_is_enough_on_a_node_in_no_cluster() {
    never_loops_or_stays_cordoned(Source::Directory, Witness::RescueRecord);
}

#[test]
fn the_node_is_enough_in_either_mode() {
    for source in [Source::Directory, Source::Cluster] {
        for witness in [Witness::Node, Witness::Both] {
            never_loops_or_stays_cordoned(source, witness);
        }
    }
}

/// With neither, a boot is the same as the machine's first.
#[test]
fn it_finds_the_loop_when_nothing_at_all_is_kept() {
    assert!(run_schedule(0, Source::Directory, Witness::Neither).reboots > 2);
}
