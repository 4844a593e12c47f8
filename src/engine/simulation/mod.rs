//! Drives the real `reconcile` through seeded schedules of changes, faults, crashes and reboots,
//! on a node that exists only in memory, and checks the promises of docs/design.md throughout.
//!
//! `SIMULATION_SCHEDULES` sets the number of schedules.

mod boots;
mod changes;
mod effects;
mod host;
mod lost_state;
mod signs;
mod sysctl;
mod world;

use std::{
    collections::BTreeMap,
    ops::Range,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake},
};

use jiff::civil::time;
use mcfgd_core::{
    model::{Day, DisruptionLimits, Window},
    stored::{Activity, Blame, Sign, State},
};
use mcfgd_host::Caller;

use self::world::{AGENT, Broken, Omission, Policy, UNITS, World};
use crate::{Goal, Host, Outcome, Request, Transitions, state::Verification};

const SCHEDULES: u64 = 10_000;
const EVENTS: usize = 30;
/// Enough for every retry and every reboot that one change may take.
const CALM_PASSES: usize = 12;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// `None` if the process dies, which is when it waits and nothing will wake it.
fn run<T>(process: impl Future<Output = T>) -> Option<T> {
    let woken = Arc::new(Woken(AtomicBool::new(true)));
    let waker = woken.clone().into();
    let mut process = pin!(process);
    while woken.0.swap(false, Ordering::Relaxed) {
        if let Poll::Ready(result) = process.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(result);
        }
    }
    None
}

/// One reconcile of the daemon.
fn reconcile(world: &mut World) {
    let mut state = world.start_process();
    let was_draining = state.drain().is_some();
    let request = Request::new(Goal::Source, Caller::Daemon);
    // A fault is no breach: the daemon tries again.
    if let Some(Ok(report)) = run(crate::reconcile(world, &mut state, &request)) {
        let is_untimely = |note: &String| note.starts_with("the change needs a drain or a reboot");
        if report.outcome == Outcome::Waiting && report.notes.iter().any(is_untimely) {
            world.expect(state.drain().is_none(), Broken::DrainingOutsideLimits);
            world
                .milestones
                .extend(was_draining.then_some(host::DRAIN_CALLED_OFF));
        }
        if world.save(&state).is_ok() && !world.is_dead {
            check_proof(world, &state);
        }
    }
    if world.is_going_down {
        boot(world);
    }
    check_at_rest(world);
}

fn boot(world: &mut World) {
    loop {
        world.power_on();
        world.boot_early();
        // The boot unit may fail.
        if !world.is_going_down && world.random.u8(..4) > 0 {
            let mut state = world.start_process();
            drop(run(crate::finish(world, &mut state)));
        }
        if !world.is_going_down {
            return world.start_services();
        }
    }
}

/// A node is verified only if every sign was seen to hold, after every reader had loaded its files.
fn check_proof(world: &mut World, state: &State) {
    let version = world.committed();
    if state.verification() != Verification::Complete || state.current.is_none() {
        return;
    }
    // A doubt that no disk would take ends with the process.
    if world.storage_was_dead {
        return;
    }
    // The node's own files worked before mcfgd came.
    let has_held = |sign| {
        world
            .seen
            .borrow()
            .get(&(sign, version))
            .copied()
            .unwrap_or(version == 0)
    };
    let was_seen = signs::essential_signs().all(has_held);
    world.expect(was_seen, Broken::VerifiedButNotSeen);
}

/// What must hold whenever no change is under way.
fn check_at_rest(world: &mut World) {
    if world.state.journal().is_some() {
        return;
    }
    world.expect(!world.state.has_forgotten_a_reboot(), Broken::FalseAlarm);
    let committed = world.committed();
    world.expect(
        world.files.iter().all(|file| *file == committed),
        Broken::MixedFiles,
    );
    let is_loaded = world.services[..AGENT]
        .iter()
        .all(|service| service.loaded == world.files);
    world.expect(
        is_loaded || world.state.verification() != Verification::Complete,
        Broken::VerifiedButNotLoaded,
    );
    world.expect(
        // A rollback restores the live value, also where a file with no policy would now set another.
        world.sysctl == committed
            || world.policy(committed) == Policy::None
            || world.state.verification() != Verification::Complete,
        Broken::SysctlLeftBehind,
    );
    world.expect(
        !world.is_cordoned || world.state.activity != Activity::Idle,
        Broken::CordonForgotten,
    );
}

/// Once the faults end, the node must come to rest with what the cluster wants, or have a reason not to.
fn check_in_the_end(world: &mut World) {
    world.calm_down();
    for _ in 0..CALM_PASSES {
        world.pass_minutes(10);
        reconcile(world);
    }
    let running = world.services[0].loaded[0];
    if world.may_fail(running) && world.unprovable.contains(&running) && !world.starts_pods() {
        return world.expect(
            world.state.verification() == Verification::Missing,
            Broken::VerifiedButNotSeen,
        );
    }
    world.expect(
        world.state.activity == Activity::Idle && !world.is_cordoned,
        Broken::NeverAtRest,
    );
    world.expect(
        world.rescue.is_none() && !world.is_marked_rebooting,
        Broken::NeverAtRest,
    );
    let is_well = (0..UNITS.len()).all(|service| world.is_up(service)) && world.starts_pods();
    // A doubt about the past, such as files that a boot forgot, rightly lasts until the next change.
    let open_signs = world.state.proof.open_signs();
    let has_no_doubt = open_signs.iter().all(Sign::is_past);
    world.expect(is_well && has_no_doubt, Broken::LeftUnwell);
    let wanted = world.wanted;
    let has_reason = world
        .state
        .rolled_back
        .as_ref()
        .is_some_and(|rolled_back| rolled_back.config == wanted.to_string());
    world.expect(
        world.committed() == wanted || has_reason,
        Broken::NeverAtRest,
    );
    let is_blamed = has_reason
        && world
            .state
            .rolled_back
            .as_ref()
            .is_some_and(|it| it.blame == Blame::Change);
    world.expect(
        !is_blamed || world.may_fail(wanted),
        Broken::BlamedForTheHost,
    );
}

fn random_limits(random: &mut fastrand::Rng) -> DisruptionLimits {
    // The simulation's wall clock stands at midnight.
    let closed = Window {
        days: Day::WEEK.into(),
        start: time(1, 0, 0, 0),
        end: time(2, 0, 0, 0),
        time_zone: "UTC".to_owned(),
    };
    let mut limits = DisruptionLimits::default();
    match random.u8(..8) {
        0 => limits.windows.push(closed),
        1 | 2 => limits.paused = true,
        _ => {}
    }
    limits
}

fn run_schedule(seed: u64, omission: Option<Omission>) -> World {
    let mut world = World::new(seed, omission);
    for _ in 0..EVENTS {
        match world.random.u8(..24) {
            0..=2 => world.assign_new_version(),
            // The object is deleted, and the agent may not hear of it before the next reconcile.
            3 => world.wanted = world.committed(),
            4..=6 => {
                world.stored_assignment = world.wanted;
                world.stored_limits = world.limits.clone();
            }
            7 => world.budget_blocks = !world.budget_blocks,
            8 => world.pass_minutes(1),
            9 => boot(&mut world),
            10 => world.limits = random_limits(&mut world.random),
            11 | 12 => {
                let service = world.random.usize(..AGENT);
                world
                    .log
                    .push(format!("someone restarts {}", UNITS[service]));
                world.restart(service);
            }
            13 => world.ended_soak = Some(world.micros.to_string()),
            14 => world.has_no_room = world.random.u8(..3) == 0,
            _ => reconcile(&mut world),
        }
    }
    check_in_the_end(&mut world);
    world
}

/// For each promise that was broken, the first seed that broke it.
fn breaches(seeds: Range<u64>, omission: Option<Omission>) -> BTreeMap<Broken, u64> {
    let mut first = BTreeMap::new();
    for seed in seeds {
        for broken in run_schedule(seed, omission).broken {
            first.entry(broken).or_insert(seed);
        }
    }
    first
}

#[test]
fn no_schedule_breaks_a_promise() {
    let schedules =
        std::env::var("SIMULATION_SCHEDULES").map_or(SCHEDULES, |text| text.parse().unwrap());
    let mut seen = BTreeMap::<&str, u64>::new();
    for seed in 0..schedules {
        let world = run_schedule(seed, None);
        assert!(
            world.broken.is_empty(),
            "seed {seed}: {:?}\n{}",
            world.broken,
            world.log.join("\n")
        );
        for milestone in world.milestones {
            *seen.entry(milestone).or_default() += 1;
        }
    }
    println!("{seen:#?}");
    // The schedules are worth something only if they reach the hard cases.
    for milestone in host::MILESTONES.into_iter().chain(signs::TRIGGERS) {
        assert!(
            seen.get(milestone)
                .is_some_and(|count| *count >= schedules / 1000),
            "{milestone}: {seen:#?}"
        );
    }
}

#[test]
fn it_finds_a_failed_change_committed_if_a_rollback_is_recorded_only_in_the_state_file() {
    let found = breaches(0..2000, Some(Omission::RollbackFallback));
    assert!(
        found.contains_key(&Broken::FailedChangeCommitted),
        "{found:?}"
    );
    assert!(
        found.contains_key(&Broken::VerifiedButNotLoaded),
        "{found:?}"
    );
}

#[test]
fn it_finds_a_withdrawn_change_started_if_the_stored_assignment_is_trusted() {
    let found = breaches(0..2000, Some(Omission::Confirmation));
    assert!(
        found.contains_key(&Broken::StartedAfterWithdrawal),
        "{found:?}"
    );
    assert!(
        found.contains_key(&Broken::RebootedAfterWithdrawal),
        "{found:?}"
    );
}

#[test]
fn it_finds_a_machine_that_never_boots_if_there_is_no_rescue() {
    let found = breaches(0..200, Some(Omission::Rescue));
    assert!(found.contains_key(&Broken::NeverBooted), "{found:?}");
}

#[test]
fn it_finds_a_node_left_unwell_if_a_rollback_only_repeats_the_actions() {
    let found = breaches(0..200, Some(Omission::Revival));
    assert!(found.contains_key(&Broken::LeftUnwell), "{found:?}");
}
