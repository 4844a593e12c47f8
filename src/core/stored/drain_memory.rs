//! What a drain carries from one pass to the next. The caller stores it, so it survives restarts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::time::{Moment, Now};

/// A smaller difference between the two clocks is left for later, so that the state is not written at every pass.
const SMALLEST_STEP: SignedDuration = SignedDuration::from_secs(2);
/// How much of a drain's time a reboot can lose.
const READING_LASTS: SignedDuration = SignedDuration::from_mins(5);

/// The times here are on the wall clock, so that they can be shown. When that clock is stepped, they move with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DrainMemory {
    /// What `doNotDisruptToleration` and `forceAfter` count from: the first pass that worked, moved on by outages.
    origin: Option<Timestamp>,
    /// Since when passes have failed. Nothing is evicted meanwhile, so no pod has used that time.
    interrupted: Option<Timestamp>,
    /// Both clocks, read together.
    reading: Option<Reading>,
    /// How far the wall clock has been stepped forward during the drain.
    stepped: SignedDuration,
    /// The UIDs of the pods that were there once the cordon had taken effect.
    residents: Option<BTreeSet<String>>,
    /// How far into the drain each pod, by UID, was first seen terminating.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    terminating: BTreeMap<String, SignedDuration>,
    /// How far into the drain the last pod went.
    #[serde(skip_serializing_if = "Option::is_none")]
    emptied: Option<SignedDuration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Reading {
    wall: Timestamp,
    moment: Moment,
}

impl DrainMemory {
    pub fn interrupt(&mut self, now: &Now) {
        self.follow_steps(now);
        self.interrupted.get_or_insert(now.wall);
    }

    /// Returns the time from which the drain's settings count.
    pub fn resume(&mut self, now: &Now) -> Timestamp {
        self.follow_steps(now);
        let interrupted = self.interrupted.take().unwrap_or(now.wall);
        let lost = now
            .wall
            .duration_since(interrupted)
            .max(SignedDuration::ZERO);
        let origin = self.origin.and_then(|origin| origin.checked_add(lost).ok());
        *self.origin.insert(origin.unwrap_or(now.wall))
    }

    /// By how much a time that another machine stamped on a pod must be moved, so that no step brings it nearer.
    pub fn stepped(&self) -> SignedDuration {
        self.stepped.max(SignedDuration::ZERO)
    }

    /// Compares the wall clock with the monotonic one. Across a boot they cannot be compared, so no time counts.
    fn follow_steps(&mut self, now: &Now) {
        if let Some(earlier) = &self.reading {
            let is_same_boot = earlier.moment.boot == now.moment.boot;
            let micros = if is_same_boot {
                now.moment.micros.saturating_sub(earlier.moment.micros)
            } else {
                0
            };
            let passed = SignedDuration::from_micros(i64::try_from(micros).unwrap_or(i64::MAX));
            let step = now.wall.duration_since(earlier.wall).saturating_sub(passed);
            if is_same_boot && step.abs() < SMALLEST_STEP && passed < READING_LASTS {
                return;
            }
            for time in [&mut self.origin, &mut self.interrupted] {
                *time = time.and_then(|time| time.checked_add(step).ok());
            }
            self.stepped = self.stepped.saturating_add(step);
        }
        self.reading = Some(Reading {
            wall: now.wall,
            moment: now.moment.clone(),
        });
    }

    /// For a node that was open to the scheduler: whatever came meanwhile is an ordinary pod.
    pub fn forget_residents(&mut self) {
        self.residents = None;
    }

    pub fn note_residents(&mut self, uids: impl Iterator<Item = String>) {
        self.residents.get_or_insert_with(|| uids.collect());
    }

    pub fn is_newcomer(&self, uid: &str) -> bool {
        let residents = self.residents.as_ref();
        residents.is_some_and(|residents| !residents.contains(uid))
    }

    /// Returns how long the pod has been terminating. `elapsed` is how long the drain has counted.
    pub fn note_terminating(&mut self, uid: &str, elapsed: SignedDuration) -> SignedDuration {
        elapsed.saturating_sub(*self.terminating.entry(uid.to_owned()).or_insert(elapsed))
    }

    pub fn note_occupied(&mut self) {
        self.emptied = None;
    }

    /// Returns how long the node has been without a pod that holds the drain.
    pub fn note_empty(&mut self, elapsed: SignedDuration) -> SignedDuration {
        elapsed.saturating_sub(*self.emptied.get_or_insert(elapsed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wall clock at `wall` seconds, when `uptime` seconds of the boot `boot` have passed.
    fn at(wall: i64, boot: &str, uptime: u64) -> Now {
        Now {
            wall: Timestamp::from_second(wall).unwrap(),
            moment: Moment {
                boot: boot.to_owned(),
                micros: uptime * 1_000_000,
            },
        }
    }

    fn seconds_counted(memory: &mut DrainMemory, now: &Now) -> i64 {
        now.wall.duration_since(memory.resume(now)).as_secs()
    }

    #[test]
    fn the_clocks_stand_still_while_passes_fail() {
        let steady = |second: u32| at(second.into(), "a", second.into());
        let mut memory = DrainMemory::default();
        memory.interrupt(&steady(0));
        assert_eq!(
            [100, 110].map(|second| seconds_counted(&mut memory, &steady(second))),
            [0, 10]
        );
        memory.interrupt(&steady(120));
        memory.interrupt(&steady(500));
        assert_eq!(
            [1120, 1130].map(|second| seconds_counted(&mut memory, &steady(second))),
            [20, 30]
        );
    }

    #[test]
    fn the_wait_for_volumes_counts_from_the_last_pods_end() {
        let seconds = SignedDuration::from_secs;
        let mut memory = DrainMemory::default();
        assert_eq!(memory.note_empty(seconds(100)), seconds(0));
        assert_eq!(memory.note_empty(seconds(130)), seconds(30));
        memory.note_occupied();
        assert_eq!(memory.note_empty(seconds(500)), seconds(0));
    }

    #[test]
    fn a_step_of_the_wall_clock_counts_as_no_time() {
        let mut memory = DrainMemory::default();
        for (now, counted, stepped) in [
            (at(10_000, "a", 50), 0, 0),
            (at(17_210, "a", 60), 10, 7200),
            (at(17_610, "a", 460), 410, 7200),
            (at(1_000, "a", 470), 420, 0),
            // The clock is far ahead after a reboot.
            (at(90_000, "b", 5), 420, 79_580),
            (at(90_010, "b", 15), 430, 79_580),
        ] {
            assert_eq!(seconds_counted(&mut memory, &now), counted, "{now:?}");
            assert_eq!(memory.stepped().as_secs(), stepped, "{now:?}");
        }
    }
}
