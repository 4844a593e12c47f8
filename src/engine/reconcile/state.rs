//! The transitions between the node's activities, and what the end of a change does to the state. All are pure.
//!
//! ```text
//! Idle ──begin_drain──▶ Draining ──open──▶ Applying ──close──▶ Uncordoning ──uncordoned──▶ Idle
//!   │                      └───────────call_off_drain────────────────▲
//!   └──open──▶ Applying ──close──▶ Idle
//! ```

use std::{mem, time::Duration};

use jiff::Timestamp;
use mcfgd_analysis::{kubelet, settings::Settings};
use mcfgd_core::{
    model::Action,
    stored::{
        Activity, Afterwards, AskedBy, Baseline, Blame, Direction, Drain, Ending, Intent, Journal,
        Ledger, Moment, Now, Reach, RebootMarks, Record, RecordKind, Rollback, RolledBack, State,
        Subject, Trial, Unhealthy, Unverified, history,
    },
};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
/// How often the daemon drains or restarts for one change that the host keeps failing.
const MOST_DISTURBING_ATTEMPTS: u32 = 3;

/// How much of the node's configuration has been seen to work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verification {
    Complete,
    /// The last change passed its gate. Files still wait for the kubelet's next start, or a unit that an earlier
    /// change concerned is not running.
    Partial,
    #[default]
    Missing,
}

pub trait Transitions {
    fn begin_drain(&self, intent: &Intent, now: Timestamp) -> Drain;
    fn call_off_drain(&mut self);
    fn has_forgotten_a_reboot(&self) -> bool;
    fn may_uncordon(&self) -> bool;
    fn open(&mut self, journal: Journal) -> Journal;
    fn close(&mut self, journal: Journal, settings: &Settings, now: &Now) -> Record;
    fn commit(&mut self, journal: Journal, now: &Moment) -> Record;
    fn note_unverified(&mut self, unverified: Vec<Unverified>, now: &Moment);
    fn note_rollback(&mut self, journal: Journal, rollback: Rollback, now: &Now) -> Record;
    fn forget_moot(&mut self, ledger: &Ledger, settings: &Settings);
    fn resume(&mut self) -> bool;
    fn verification(&self) -> Verification;
}

impl Transitions for State {
    /// Starts a drain, or has the one under way serve `intent`. Its clocks go on.
    fn begin_drain(&self, intent: &Intent, now: Timestamp) -> Drain {
        let earlier = self.drain();
        Drain {
            started: earlier.map_or(now, |drain| drain.started),
            memory: earlier
                .map(|drain| drain.memory.clone())
                .unwrap_or_default(),
            intent: intent.clone(),
            reboots: false,
            blockers: Vec::new(),
            trouble: None,
        }
    }

    fn call_off_drain(&mut self) {
        if matches!(self.activity, Activity::Draining(_)) {
            self.activity = Activity::Uncordoning;
        }
    }

    fn has_forgotten_a_reboot(&self) -> bool {
        matches!(self.reboot_marks, RebootMarks::Forgotten { .. })
    }

    /// A node that is not healthy stays cordoned.
    fn may_uncordon(&self) -> bool {
        self.activity == Activity::Uncordoning && self.unhealthy.is_none()
    }

    /// Opens the journal of a change. A disruptive one takes the drain over.
    fn open(&mut self, mut journal: Journal) -> Journal {
        journal.afterwards = match mem::take(&mut self.activity) {
            Activity::Idle => Afterwards::Idle,
            Activity::Draining(drain) if !journal.record.disruptive => Afterwards::Drain(drain),
            Activity::Draining(_) | Activity::Uncordoning => Afterwards::Uncordon,
            Activity::Applying(open) => open.afterwards,
        };
        if journal.reboots() {
            self.reboot_marks = RebootMarks::Known;
        }
        self.last_revision = journal.record.number().unwrap_or(self.last_revision);
        self.activity = Activity::Applying(Box::new(journal.clone()));
        journal
    }

    /// Ends a change: it becomes the current revision, or the history says that it never was.
    fn close(&mut self, mut journal: Journal, settings: &Settings, now: &Now) -> Record {
        self.activity = mem::replace(&mut journal.afterwards, Afterwards::Idle).into();
        let repaired = mem::take(&mut journal.repaired);
        let record = match mem::replace(&mut journal.direction, Direction::Forward) {
            Direction::Forward => self.commit(journal, &now.moment),
            Direction::Back(rollback) => self.note_rollback(journal, rollback, now),
        };
        if record.kind == RecordKind::Repair {
            self.repairs.count(&repaired, record.result, now.wall);
        }
        history::append(&mut self.history, record.clone(), settings.history_limit);
        record
    }

    fn commit(&mut self, journal: Journal, now: &Moment) -> Record {
        let Journal {
            mut record,
            unverified,
            baseline,
            on_commit,
            ..
        } = journal;
        self.current.clone_from(&record.revision);
        self.hold = on_commit.hold;
        self.deferred = on_commit.deferred;
        self.from_cluster = on_commit.from_cluster;
        self.boot = Some(now.boot.clone());
        if !matches!(record.kind, RecordKind::Repair | RecordKind::Boot) {
            self.rolled_back = on_commit.rolled_back;
            self.unverified
                .retain(|old| !matches!(old.subject, Subject::Change | Subject::Soak));
            self.last_gate = self.from_cluster.then(|| baseline.clone());
        }
        if record.kind == RecordKind::Reset {
            self.paused = true;
            self.unhealthy = None;
            self.unverified.clear();
        }
        // What this change found out replaces what was known.
        self.unverified
            .retain(|old| !was_tested(&old.subject, &baseline));
        if !unverified.is_empty() {
            let notes = Vec::from_iter(unverified.iter().map(|new| new.note.as_str()));
            record.result = Ending::Unverified;
            record.reason.get_or_insert_with(|| notes.join("; "));
            self.note_unverified(unverified, now);
        }
        record
    }

    fn note_unverified(&mut self, unverified: Vec<Unverified>, now: &Moment) {
        // Under `--root` there is no boot, and nothing will ever be verified.
        if now.boot.is_empty() || unverified.is_empty() {
            return;
        }
        let is_replaced = |old: &Unverified| {
            unverified.iter().any(|new| {
                new == old || (new.subject == old.subject && old.subject != Subject::Change)
            })
        };
        self.unverified.retain(|old| !is_replaced(old));
        self.unverified.extend(unverified);
        self.unverified_in = Some(now.boot.clone());
    }

    fn note_rollback(&mut self, journal: Journal, rollback: Rollback, now: &Now) -> Record {
        let Journal {
            mut record,
            baseline,
            asked_by,
            ..
        } = journal;
        let Rollback {
            failure,
            reach,
            second_failure,
            ..
        } = rollback;
        self.rollbacks += 1;
        if asked_by != AskedBy::Other && failure.blame != Blame::Withdrawal {
            let earlier = self
                .rolled_back
                .take()
                .filter(|earlier| earlier.config == record.config);
            let attempts = earlier.map_or(1, |earlier| earlier.attempts.saturating_add(1));
            let disturbs = record.disruptive || reach > Reach::Files;
            let retries = failure.blame == Blame::Host
                && reach < Reach::Reboot
                && (!disturbs || attempts < MOST_DISTURBING_ATTEMPTS);
            self.rolled_back = Some(RolledBack {
                config: record.config.clone(),
                cause: failure.cause.clone(),
                blame: failure.blame,
                attempts,
                retry_at: retries.then(|| now.after(backoff(attempts))),
            });
        }
        record.result = Ending::RolledBack;
        record.unit.clone_from(&failure.unit);
        record.reason = Some(failure.cause.clone());
        if let Some(second) = second_failure {
            let cause = format!("{}; after the rollback, {}", failure.cause, second.cause);
            record.result = Ending::Failed;
            record.reason = Some(cause.clone());
            self.unhealthy = Some(Unhealthy {
                cause,
                unit: second.unit,
                baseline,
            });
        }
        record
    }

    /// Forgets what was not verified once nothing asks for it any more.
    fn forget_moot(&mut self, ledger: &Ledger, settings: &Settings) {
        let is_kubelet = |unit: &str| {
            kubelet::is_kubelet_unit(unit) || settings.kubelet_unit.as_deref() == Some(unit)
        };
        let concerns = |action: &Action, unit: &str| {
            action.unit() == Some(unit) || (action.is_disruptive() && is_kubelet(unit))
        };
        let is_managed = |unit: &str| {
            let policies = ledger
                .owned
                .values()
                .filter_map(|owned| owned.policy.as_ref());
            policies
                .flat_map(|policy| &policy.actions)
                .any(|action| concerns(action, unit))
        };
        self.unverified
            .retain(|unverified| match &unverified.subject {
                Subject::TrialPod => settings.trial_pod,
                Subject::HealthCheck(name) => {
                    ledger.rendering.policies.health_checks.contains_key(name)
                }
                other => other.unit().is_none_or(is_managed),
            });
    }

    /// `mcfgd resume`: a person has looked at the node. Returns whether anything was waiting for that.
    fn resume(&mut self) -> bool {
        let was_waiting = self.paused
            || self.hold.is_some()
            || self.unhealthy.is_some()
            || !self.unverified.is_empty()
            || self.has_forgotten_a_reboot();
        if self.has_forgotten_a_reboot() {
            self.reboot_marks = RebootMarks::Known;
        }
        self.paused = false;
        self.hold = None;
        self.unhealthy = None;
        self.unverified.clear();
        was_waiting
    }

    fn verification(&self) -> Verification {
        if self.journal().is_some() || self.unhealthy.is_some() {
            return Verification::Missing;
        }
        if self.unverified.is_empty() && self.deferred.is_none() {
            return Verification::Complete;
        }
        // A repair that passes says nothing about the change before it.
        let last_change = self
            .history
            .iter()
            .rfind(|record| record.is_change() && record.was_applied());
        let last_change_passed = last_change.is_none_or(|record| record.result == Ending::Applied);
        let is_in_doubt =
            |unverified: &Unverified| unverified.subject.unit().is_none() || !last_change_passed;
        if self.unverified.iter().any(is_in_doubt) {
            Verification::Missing
        } else {
            Verification::Partial
        }
    }
}

fn was_tested(subject: &Subject, baseline: &Baseline) -> bool {
    match subject {
        Subject::Unit(unit) | Subject::SkippedUnit(unit) => baseline.units.contains_key(unit),
        Subject::TrialPod => baseline.trial != Trial::NotNeeded,
        Subject::HealthCheck(name) => baseline
            .health_checks
            .iter()
            .any(|known| known.name == *name),
        _ => false,
    }
}

fn backoff(attempts: u32) -> Duration {
    let factor = 2u32.saturating_pow(attempts.saturating_sub(1));
    FIRST_RETRY.saturating_mul(factor).min(LONGEST_RETRY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repair_does_not_verify_the_change_before_it() {
        let record = |kind, result| Record {
            result,
            ..Record::new(kind, "a", Timestamp::UNIX_EPOCH)
        };
        let stopped = Unverified::new(Subject::Unit("a.service".to_owned()), "it is stopped");
        let mut state = State {
            unverified: vec![stopped],
            history: vec![
                record(RecordKind::Change, Ending::Unverified),
                record(RecordKind::Repair, Ending::Applied),
            ],
            ..State::default()
        };
        assert_eq!(state.verification(), Verification::Missing);
        state
            .history
            .push(record(RecordKind::Change, Ending::Applied));
        assert_eq!(state.verification(), Verification::Partial);
    }
}
