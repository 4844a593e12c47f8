//! A change is blamed only if undoing it helps. This weighs the gate that follows the undoing.

use mcfgd_core::stored::{Blame, Direction, Doubt, Failure, Journal, Reach};

use crate::gate::Verdict;

/// Why the journal leads back to the old files, if it does.
pub fn failure_to_cure(journal: &Journal) -> Option<&Failure> {
    match &journal.direction {
        Direction::Back(rollback) => Some(&rollback.failure),
        Direction::Forward => journal
            .on_commit
            .undone
            .as_ref()
            .map(|(_, failure)| failure),
    }
}

pub fn weigh(journal: &mut Journal, verdict: Verdict) {
    let blame = failure_to_cure(journal).map(|failure| blame(journal, failure, &verdict));
    let failure = match &mut journal.direction {
        Direction::Back(rollback) => Some(&mut rollback.failure),
        Direction::Forward => journal
            .on_commit
            .undone
            .as_mut()
            .map(|(_, failure)| failure),
    };
    if let (Some(failure), Some(blame)) = (failure, blame) {
        failure.blame = blame;
    }
    // A unit whose job failed may be up again by now, and one that the gate found down need not be named twice.
    journal.broken.retain(|failure| {
        failure
            .sign
            .as_ref()
            .is_none_or(|sign| !verdict.held.contains(sign))
    });
    for failure in verdict.failures {
        match failure.sign {
            // Nobody can mend another machine from here.
            Some(sign) if sign.is_remote() => journal.doubts.push(Doubt::new(sign, failure.cause)),
            _ if journal
                .broken
                .iter()
                .any(|known| known.sign == failure.sign) => {}
            _ => journal.broken.push(failure),
        }
    }
    // One pod that stays unwell has its own trouble, which must not hold the node.
    journal.doubts.extend(
        verdict
            .doubts
            .into_iter()
            .filter(|doubt| !doubt.sign.is_one_pod()),
    );
    journal.held = verdict.held;
}

fn blame(journal: &Journal, failure: &Failure, verdict: &Verdict) -> Blame {
    let Some(sign) = &failure.sign else {
        return failure.blame;
    };
    let still_fails = verdict.all_doubts().any(|doubt| sign.is_like(&doubt.sign));
    if still_fails && !sign.is_one_pod() {
        return Blame::Elsewhere;
    }
    // An outage may have ended by itself while the gate waited.
    let was_slow = verdict.slow.contains(sign) || journal.was_interrupted;
    let may_be_chance = failure.blame == Blame::Chance || (sign.is_remote() && was_slow);
    let recurs = journal
        .suspect
        .as_ref()
        .is_some_and(|suspect| suspect.is_like(sign));
    // A second attempt is not worth two more reboots. After an undo, it is for what an outage may have caused.
    let can_try_again = journal
        .rollback()
        .map_or(sign.is_remote(), |rollback| rollback.reach < Reach::Reboot);
    if may_be_chance && can_try_again && (still_fails || !recurs) {
        Blame::Chance
    } else {
        Blame::Change
    }
}
