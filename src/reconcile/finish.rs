//! Closes the journal: one write makes the revision current, or records that it never was.

use jiff::{SignedDuration, Timestamp};

use super::{Event, Fault, Report, work::Work};
use crate::store::{Ending, Failure, Journal, Record, RecordKind, Revision, Setback, State, Stuck};

/// When the daemon tries again after the disk or the bus failed.
const RETRY_AFTER: SignedDuration = SignedDuration::from_mins(1);

impl Work<'_> {
    pub fn finish(&mut self, mut journal: Journal, revision: Revision) -> Result<Report, Fault> {
        self.state.journal = None;
        if journal.record.kind == RecordKind::Repair {
            self.state.count_repair(
                revision.steps.iter().map(|step| &step.path),
                journal.back.is_none(),
            );
        }
        let record = match journal.back.take() {
            Some(setback) => rolled_back(&mut self.state, journal, setback),
            None => {
                self.ledger = revision.ledger;
                committed(&mut self.state, journal, self.node.root.is_live())
            }
        };
        self.state
            .record(record.clone(), self.node.settings.history_limit);
        self.save()?;
        self.node.tell(Event::Recorded(&record));
        Ok(Report::of(record))
    }
}

fn rolled_back(state: &mut State, journal: Journal, setback: Setback) -> Record {
    let Journal {
        record,
        stuck,
        baseline,
        from_source,
        ..
    } = journal;
    state.rollbacks += 1;
    if from_source {
        // Trying again must not empty the node again and again.
        let retry_after =
            (setback.not_the_change && !record.drained()).then(|| Timestamp::now() + RETRY_AFTER);
        state.failure = Some(Failure {
            config: record.config.clone(),
            cause: setback.cause.clone(),
            retry_after,
        });
    }
    let Some(stuck) = stuck else {
        return Record {
            result: Ending::RolledBack,
            reason: Some(setback.cause),
            ..record
        };
    };
    let cause = format!("{}; after the rollback, {}", setback.cause, stuck.cause);
    state.stuck = Some(Stuck {
        cause: cause.clone(),
        unit: stuck.unit,
        baseline,
    });
    Record {
        result: Ending::Failed,
        reason: Some(cause),
        ..record
    }
}

fn committed(state: &mut State, journal: Journal, live: bool) -> Record {
    let Journal {
        record,
        unverified,
        baseline,
        ..
    } = journal;
    state.current.clone_from(&record.revision);
    (state.hold, state.ungated, state.from_cluster) =
        (journal.hold, journal.ungated, journal.from_cluster);
    state.boot = Some(journal.mark.boot);
    if !matches!(record.kind, RecordKind::Repair | RecordKind::Boot) {
        state.failure = journal.failure;
        state.unverified.retain(|doubt| doubt.unit.is_some());
    }
    if record.kind == RecordKind::Reset {
        (state.paused, state.stuck) = (true, None);
        state.unverified.clear();
    }
    // What this change found out about a unit replaces what was known.
    let is_news = |unit: &String| {
        baseline.units.contains_key(unit)
            || unverified.iter().any(|new| new.unit.as_ref() == Some(unit))
    };
    state
        .unverified
        .retain(|old| !old.unit.as_ref().is_some_and(is_news) && !unverified.contains(old));
    let notes = unverified
        .iter()
        .map(|doubt| doubt.note.as_str())
        .collect::<Vec<_>>()
        .join("; ");
    // Under `--root` nothing is owed, so there is nothing to remember.
    state
        .unverified
        .extend(unverified.into_iter().filter(|_| live));
    if notes.is_empty() {
        record
    } else {
        Record {
            result: Ending::Unverified,
            reason: record.reason.or(Some(notes)),
            ..record
        }
    }
}
