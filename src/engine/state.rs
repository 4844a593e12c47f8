//! The transitions between the node's activities, and what the end of a change does to the state. All are pure.
//!
//! ```text
//! Idle ──begin_drain──▶ Draining ──open──▶ Applying ──close──▶ Uncordoning ──uncordoned──▶ Idle
//!   │                      └───────────call_off_drain────────────────▲
//!   └──open──▶ Applying ──close──▶ Idle
//! ```

use std::{collections::BTreeSet, mem, time::Duration};

use jiff::Timestamp;
use mcfgd_analysis::settings::Settings;
use mcfgd_core::stored::{
    Activity, Afterwards, AskedBy, Blame, Direction, Doubt, Drain, Ending, Evidence, Failure,
    Intent, Journal, Now, Reach, RebootMarks, Record, RecordKind, Rollback, RolledBack, Sign,
    State, history,
};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
/// How often mcfgd drains or restarts for one change that keeps failing, though it is not to blame.
pub const MOST_DISTURBING_ATTEMPTS: u32 = 3;

/// How much of the node's configuration has been seen to work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verification {
    Complete,
    /// The last change passed its gate. Files still wait for a unit's next start, or a unit that an earlier
    /// change concerned is not running.
    Partial,
    #[default]
    Missing,
}

pub trait Transitions {
    /// Starts a drain, or has the one under way serve `intent`. Its clocks go on.
    fn begin_drain(&self, intent: &Intent, now: Timestamp) -> Drain;
    /// For a second attempt at the change that `drain` was for.
    fn take_up_drain(&mut self, drain: Option<Drain>);
    fn call_off_drain(&mut self);
    fn has_forgotten_a_reboot(&self) -> bool;
    /// A node that is not healthy stays cordoned.
    fn may_uncordon(&self) -> bool;
    /// Opens the journal of a change. A disruptive one takes the drain over.
    fn open(&mut self, journal: Journal) -> Journal;
    /// Ends a change: it becomes the current revision, or the history says that it never was.
    fn close(&mut self, journal: Journal, settings: &Settings, now: &Now) -> Record;
    /// `mcfgd resume`: a person has looked at the node. Returns whether anything was waiting for that.
    fn resume(&mut self) -> bool;
    /// `cluster retry`: the node forgets that it has given its assignment up. It accepts no doubt, so that no command
    /// makes a canary pass. Returns false for a request that it has acted on already.
    fn retry(&mut self, request: &str) -> bool;
    fn verification(&self) -> Verification;
}

impl Transitions for State {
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

    fn take_up_drain(&mut self, drain: Option<Drain>) {
        if let (Activity::Uncordoning, Some(drain)) = (&self.activity, drain) {
            self.activity = Activity::Draining(Box::new(drain));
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

    fn may_uncordon(&self) -> bool {
        self.activity == Activity::Uncordoning && self.proof.broken().is_none()
    }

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
        let last = self
            .history
            .iter()
            .rfind(|record| record.kind == journal.record.kind);
        let last = last.filter(|last| last.config == journal.record.config);
        journal.suspect = last.and_then(|last| last.suspect.clone());
        self.last_revision = journal.record.number().unwrap_or(self.last_revision);
        self.activity = Activity::Applying(Box::new(journal.clone()));
        journal
    }

    fn close(&mut self, mut journal: Journal, settings: &Settings, now: &Now) -> Record {
        self.activity = mem::replace(&mut journal.afterwards, Afterwards::Idle).into();
        match mem::replace(&mut journal.direction, Direction::Forward) {
            Direction::Forward => commit(self, &mut journal, now),
            Direction::Back(rollback) => note_rollback(self, &mut journal, rollback, now),
        }
        self.proof.learn(Evidence {
            held: &journal.held,
            doubts: mem::take(&mut journal.doubts),
            boot: &now.moment.boot,
        });
        note_broken(self, &mut journal);
        let record = journal.record;
        if record.kind == RecordKind::Repair {
            self.repairs
                .count(&journal.repaired, record.result, now.wall);
        }
        history::append(&mut self.history, record.clone(), settings.history_limit);
        record
    }

    fn resume(&mut self) -> bool {
        let had_forgotten = self.has_forgotten_a_reboot();
        if had_forgotten {
            self.reboot_marks = RebootMarks::Known;
        }
        let was_paused = mem::take(&mut self.paused);
        let was_held = self.hold.take().is_some();
        let was_in_doubt = self.proof.accept();
        had_forgotten || was_paused || was_held || was_in_doubt
    }

    fn retry(&mut self, request: &str) -> bool {
        if self.retried.as_deref() == Some(request) {
            return false;
        }
        self.retried = Some(request.to_owned());
        self.rolled_back = None;
        if self.has_forgotten_a_reboot() {
            self.reboot_marks = RebootMarks::Known;
        }
        true
    }

    fn verification(&self) -> Verification {
        if self.journal().is_some() || self.proof.broken().is_some() {
            return Verification::Missing;
        }
        if self.proof.is_complete() {
            return Verification::Complete;
        }
        // A repair that passes says nothing about the change before it.
        let last_change = self
            .history
            .iter()
            .rfind(|record| record.is_change() && record.was_applied());
        let last_change_passed = last_change.is_none_or(|record| record.result == Ending::Applied);
        let is_of_earlier_change = |doubt: &Doubt| {
            last_change_passed && matches!(doubt.sign, Sign::UntriedUnit(_) | Sign::SkippedUnit(_))
        };
        if self.proof.doubts().iter().all(is_of_earlier_change) {
            Verification::Partial
        } else {
            Verification::Missing
        }
    }
}

fn commit(state: &mut State, journal: &mut Journal, now: &Now) {
    let on_commit = mem::take(&mut journal.on_commit);
    let record = &mut journal.record;
    state.current.clone_from(&record.revision);
    state.hold = on_commit.hold;
    state.from_cluster = on_commit.from_cluster;
    state.boot = Some(now.moment.boot.clone());
    state.proof.set_awaited(
        on_commit
            .awaited
            .map(|awaited| awaited.written(&journal.mark)),
    );
    if !matches!(record.kind, RecordKind::Repair | RecordKind::Boot) {
        state.rolled_back = None;
        state
            .proof
            .begin_anew(state.from_cluster.then(|| journal.baseline.clone()));
    }
    if let Some((config, failure)) = on_commit.undone {
        state.rollbacks += 1;
        state.rolled_back = Some(rolled_back(config, &failure, 1, true, now));
    }
    if record.kind == RecordKind::Reset {
        state.paused = true;
        state.proof.accept();
    }
    if !journal.doubts.is_empty() {
        let reasons = Vec::from_iter(journal.doubts.iter().map(|doubt| doubt.reason.as_str()));
        record.result = Ending::Unverified;
        record.reason.get_or_insert_with(|| reasons.join("; "));
    }
}

fn note_rollback(state: &mut State, journal: &mut Journal, rollback: Rollback, now: &Now) {
    let Rollback {
        mut failure, reach, ..
    } = rollback;
    let record = &mut journal.record;
    state.rollbacks += 1;
    if failure.blame == Blame::Elsewhere {
        failure.cause += "; undoing the change did not help, so the cause may lie elsewhere";
    }
    if journal.asked_by != AskedBy::Other && failure.blame != Blame::Withdrawal {
        let earlier = state
            .rolled_back
            .take()
            .filter(|earlier| earlier.config == record.config);
        let attempts = earlier.map_or(1, |earlier| earlier.attempts.saturating_add(1));
        let disturbs = record.disruptive || reach > Reach::Files;
        let may_retry = reach < Reach::Reboot && (!disturbs || attempts < MOST_DISTURBING_ATTEMPTS);
        state.rolled_back = Some(rolled_back(
            record.config.clone(),
            &failure,
            attempts,
            may_retry,
            now,
        ));
    }
    // What happened along the way went with the change.
    journal.doubts.retain(|doubt| !doubt.sign.is_past());
    // The node works with the edits, and not without them.
    if failure.blame == Blame::Change {
        state.kept_edits.extend(journal.repaired.iter().cloned());
    }
    record.result = Ending::RolledBack;
    record.suspect = failure.sign.filter(|_| failure.blame == Blame::Chance);
    record.unit = failure.unit;
    record.reason = Some(failure.cause);
}

fn rolled_back(
    config: String,
    failure: &Failure,
    attempts: u32,
    may_retry: bool,
    now: &Now,
) -> RolledBack {
    let wait = match failure.blame {
        Blame::Change | Blame::Withdrawal => None,
        Blame::Chance => Some(Duration::ZERO),
        Blame::Elsewhere | Blame::Host => Some(backoff(attempts)),
    };
    RolledBack {
        config,
        cause: failure.cause.clone(),
        blame: failure.blame,
        sign: failure.sign.clone(),
        attempts,
        retry_at: wait.filter(|_| may_retry).map(|wait| now.after(wait)),
    }
}

/// For a node that does not work although its old files are back.
fn note_broken(state: &mut State, journal: &mut Journal) {
    let Some(first) = journal.broken.first() else {
        return;
    };
    let record = &mut journal.record;
    let cause = format!(
        "{}; after the rollback, {}",
        record.reason.take().unwrap_or_default(),
        first.cause
    );
    let failed = journal
        .broken
        .iter()
        .filter_map(|failure| failure.sign.clone());
    let mut signs = BTreeSet::from_iter(failed.filter(|sign| !sign.is_past()));
    signs.extend(
        journal
            .baseline
            .essentials()
            .difference(&journal.held)
            .cloned(),
    );
    state.proof.break_down(cause.clone(), signs);
    record.reason = Some(cause);
    // An undo's revision is the current one, however it went.
    record.result = if record.was_applied() {
        Ending::Unverified
    } else {
        Ending::Failed
    };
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
        let stopped = Doubt::new(Sign::UntriedUnit("a.service".to_owned()), "it is stopped");
        let mut state = State {
            history: vec![
                record(RecordKind::Change, Ending::Unverified),
                record(RecordKind::Repair, Ending::Applied),
            ],
            ..State::default()
        };
        state.proof.learn(Evidence {
            held: &BTreeSet::new(),
            doubts: vec![stopped],
            boot: "a",
        });
        assert_eq!(state.verification(), Verification::Missing);
        state
            .history
            .push(record(RecordKind::Change, Ending::Applied));
        assert_eq!(state.verification(), Verification::Partial);
    }
}
