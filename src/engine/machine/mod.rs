//! The steps of one change: write, act, verify, and after a failure the same again towards the old files.
//!
//! [`step`] is pure. The driver performs the effect that it returns, and calls it again with what came of that.

mod blame;
mod kernel;
mod messages;

use std::{mem, time::Duration};

use mcfgd_core::{
    model::Action,
    stored::{
        AskedBy, Blame, Direction, Doubt, Failure, Health, Journal, LogLine, Moment, Now, Phase,
        Reach, Rollback, Sign,
    },
};

use self::kernel::needs_settling;
use crate::{fault::Fault, gate::Verdict};

pub(crate) use self::blame::failure_to_cure;
pub use self::{
    kernel::KernelReport,
    messages::{Effect, Files, Observation, Suspension},
};

/// `patience` is how long a change waits for an outage to end before it is rolled back.
pub(crate) fn step(
    mut journal: Journal,
    seen: Observation,
    now: &Now,
    patience: Duration,
) -> (Journal, Effect) {
    let effect = match seen {
        Observation::Inspected { files, has_permit } => {
            resume(&mut journal, files, has_permit, now)
        }
        Observation::Saved => work(&journal),
        Observation::NotSaved(_) if journal.goes_back() => Effect::SaveElsewhere,
        Observation::NotSaved(fault) => turn_back(&mut journal, host_failure(&fault), now),
        // A reboot that the next boot knows nothing of could be repeated for ever.
        Observation::SavedElsewhere if journal.phase == Phase::Reboot => {
            Effect::Suspend(Suspension::Fault)
        }
        Observation::SavedElsewhere => work(&journal),
        Observation::Armed => armed_work(&journal),
        Observation::BootFailed { cause, restored_in } => {
            boot_failed(&mut journal, cause, restored_in.as_deref(), now)
        }
        Observation::Inhibited(inhibitor) => inhibited(&mut journal, inhibitor),
        Observation::KubeletStopped => Effect::Write,
        Observation::Written => {
            journal.mark = now.moment.clone();
            journal.written = now.moment.clone();
            advance(&mut journal, now)
        }
        Observation::ActionDone => finish_action(&mut journal, now),
        Observation::ActionSkipped => {
            note_skipped(&mut journal);
            kernel::forget_skipped(&mut journal);
            finish_action(&mut journal, now)
        }
        Observation::ActionFailed(failure) => action_failed(&mut journal, failure, now),
        Observation::Confirmed => Effect::Reboot,
        Observation::Withdrawn => turn_back(&mut journal, withdrawal(), now),
        Observation::KernelSettled(report) => {
            kernel::note(&mut journal, report);
            advance(&mut journal, now)
        }
        Observation::Revived { any } => {
            journal.revived = true;
            if let (Direction::Back(rollback), true) = (&mut journal.direction, any) {
                rollback.reach = rollback.reach.max(Reach::Services);
            }
            armed_work(&journal)
        }
        Observation::Judged(verdict) => judged(&mut journal, verdict, now),
        Observation::LogFetched(lines) => {
            note_log(&mut journal, lines);
            advance(&mut journal, now)
        }
        Observation::SparesDiscarded => Effect::Close,
        Observation::ShuttingDown => Effect::Suspend(Suspension::Rebooting),
        Observation::TooEarly => Effect::Suspend(Suspension::EarlyBoot),
        Observation::HostFailed(fault) => host_failed(&mut journal, &fault, now, patience),
    };
    (journal, effect)
}

/// The work of the present phase, once the journal that names it is saved.
pub(crate) fn work(journal: &Journal) -> Effect {
    let arms = match journal.phase {
        // The power may fail at any time from the first write on.
        Phase::Write => !journal.is_rollback(),
        Phase::Act => false,
        Phase::Reboot | Phase::Verify => true,
    };
    if arms && journal.reboots() {
        Effect::Arm
    } else {
        armed_work(journal)
    }
}

fn armed_work(journal: &Journal) -> Effect {
    match (journal.phase, journal.todo.first()) {
        (Phase::Write, _) if journal.resets.is_empty() => Effect::Write,
        (Phase::Write, _) => Effect::StopKubelet,
        (Phase::Act, Some(action)) => Effect::Run(action.clone()),
        (Phase::Reboot, _) if journal.asked_by == AskedBy::Cluster && !journal.is_rollback() => {
            Effect::Confirm
        }
        (Phase::Reboot, _) => Effect::Reboot,
        (Phase::Act | Phase::Verify, _) if needs_settling(journal) => Effect::SettleKernel,
        (Phase::Act | Phase::Verify, _) if needs_revival(journal) => Effect::Revive,
        (Phase::Act | Phase::Verify, _) if needs_gate(journal) => Effect::Verify,
        (Phase::Act | Phase::Verify, _) => Effect::DiscardSpares,
    }
}

/// Moves on to the next action, or to the gate. Each is saved before it starts, so that a crash cannot hide it.
fn advance(journal: &mut Journal, now: &Now) -> Effect {
    journal.outage_since = None;
    let phase = match journal.todo.first() {
        Some(Action::Reboot) => Phase::Reboot,
        Some(_) => Phase::Act,
        None => Phase::Verify,
    };
    // The log waits for the services to be restored, but not for a reboot, which may lose it.
    let lacks_log = journal
        .rollback()
        .is_some_and(|rollback| rollback.log_until.is_some());
    if lacks_log && phase != Phase::Act {
        return Effect::FetchLog;
    }
    if phase == Phase::Verify
        && !needs_settling(journal)
        && !needs_revival(journal)
        && !needs_gate(journal)
        && !journal.reboots()
    {
        return Effect::DiscardSpares;
    }
    // After a boot the mark stays, so that no unit which has started with the files is restarted.
    if phase == Phase::Act && !journal.rebooted {
        journal.mark = now.moment.clone();
    }
    journal.phase = phase;
    Effect::Save
}

/// A rollback of files that no service has seen needs none.
fn needs_gate(journal: &Journal) -> bool {
    let was_seen = |rollback: &Rollback| rollback.reach > Reach::Files;
    journal.baseline.has_gate() && journal.rollback().is_none_or(was_seen)
}

fn needs_revival(journal: &Journal) -> bool {
    journal.goes_back() && journal.baseline.has_gate() && !journal.revived
}

fn judged(journal: &mut Journal, verdict: Verdict, now: &Now) -> Effect {
    if journal.goes_back() {
        blame::weigh(journal, verdict);
    } else if let Some(failure) = verdict.failures.into_iter().next() {
        return turn_back(journal, failure, now);
    } else {
        journal.held = verdict.held;
        journal.doubts.extend(verdict.doubts);
    }
    Effect::DiscardSpares
}

fn finish_action(journal: &mut Journal, now: &Now) -> Effect {
    if !journal.todo.is_empty() {
        journal.todo.remove(0);
    }
    advance(journal, now)
}

fn note_skipped(journal: &mut Journal) {
    let Some(unit) = journal.todo.first().and_then(Action::unit) else {
        return;
    };
    let note = format!("systemd skipped {unit}, as one of its conditions does not hold");
    journal.baseline.units.remove(unit);
    journal.baseline.other_units.remove(unit);
    journal
        .doubts
        .push(Doubt::new(Sign::SkippedUnit(unit.to_owned()), note));
}

fn action_failed(journal: &mut Journal, failure: Failure, now: &Now) -> Effect {
    match failure.unit.clone() {
        Some(unit) if journal.baseline.units.get(&unit) == Some(&Health::Failing) => {
            journal.baseline.units.remove(&unit);
            let note = format!("{}, as it was failing before", failure.cause);
            journal
                .doubts
                .push(Doubt::new(Sign::UntriedUnit(unit), note));
        }
        // The other units must get back to the old files all the same.
        _ if journal.goes_back() => journal.broken.push(failure),
        _ => return turn_back(journal, failure, now),
    }
    match journal.phase {
        // It was the kubelet's stop that failed.
        Phase::Write => Effect::Write,
        _ => finish_action(journal, now),
    }
}

fn note_log(journal: &mut Journal, lines: Vec<LogLine>) {
    journal.record.log = lines;
    if let Direction::Back(rollback) = &mut journal.direction {
        rollback.log_until = None;
    }
}

/// An outage is waited out for a while. If it lasts, the change may be its cause, and so is rolled back.
fn host_failed(journal: &mut Journal, fault: &Fault, now: &Now, patience: Duration) -> Effect {
    if journal.goes_back() {
        return Effect::Suspend(Suspension::Fault);
    }
    let since = *journal.outage_since.get_or_insert(now.moment.micros);
    let lasted = Duration::from_micros(now.moment.micros.saturating_sub(since));
    if fault.is_outage() && lasted < patience {
        return Effect::WaitAndInspect;
    }
    turn_back(journal, host_failure(fault), now)
}

fn host_failure(fault: &Fault) -> Failure {
    Failure::without_sign(Blame::Host, fault.to_string())
}

fn withdrawal() -> Failure {
    Failure::without_sign(
        Blame::Withdrawal,
        "the cluster withdrew it before the reboot",
    )
}

/// An inhibitor is no failure, however long it is held.
fn inhibited(journal: &mut Journal, inhibitor: String) -> Effect {
    journal.outage_since = None;
    if journal.inhibitor.as_ref() == Some(&inhibitor) {
        return armed_work(journal);
    }
    journal.inhibitor = Some(inhibitor);
    Effect::Save
}

fn boot_failed(
    journal: &mut Journal,
    cause: String,
    restored_in: Option<&str>,
    now: &Now,
) -> Effect {
    // The machine is on its way down, and the next boot takes it from there.
    if restored_in == Some(&now.moment.boot) {
        return Effect::Suspend(Suspension::Rebooting);
    }
    let effect = turn_back(journal, Failure::without_sign(Blame::Change, cause), now);
    // The rescue's reboot was the rollback's. A unit that starts before the last file is back is only restarted.
    if restored_in.is_some() {
        journal.rebooted = true;
        journal.todo = restarts_of(journal.baseline.units.keys().map(String::as_str));
    }
    effect
}

/// Starts the rollback. Only the actions that may have begun are repeated.
fn turn_back(journal: &mut Journal, failure: Failure, now: &Now) -> Effect {
    // `now` may be of a boot that the journal has not heard of yet.
    let has_booted = journal.rebooted || now.moment.boot != journal.mark.boot;
    let reboots = journal.reboots();
    let mut begun = journal.actions.clone();
    match journal.phase {
        _ if has_booted => {}
        // The kubelet was stopped for the change, so it must be started again.
        _ if !journal.resets.is_empty() && reboots => {
            begun = restarts_of([journal.baseline.kubelet_unit()])
        }
        _ if !journal.resets.is_empty() => {}
        Phase::Write | Phase::Reboot => begun.clear(),
        Phase::Act => {
            begun.retain(|action| !journal.todo.iter().skip(1).any(|later| later == action))
        }
        Phase::Verify => {}
    }
    let reach = if has_booted && reboots {
        Reach::Reboot
    } else if has_booted || journal.phase == Phase::Verify || !begun.is_empty() {
        Reach::Services
    } else {
        Reach::Files
    };
    if reach == Reach::Files {
        kernel::note_no_action(journal);
    }
    journal.direction = Direction::Back(Rollback {
        log_until: failure.unit.is_some().then_some(now.wall),
        failure,
        reach,
    });
    journal.baseline.expect_switched(true);
    journal.todo = begun;
    journal.phase = Phase::Write;
    journal.mark = now.moment.clone();
    journal.rebooted = false;
    journal.inhibitor = None;
    journal.kernel_settled = false;
    journal.doubts.clear();
    Effect::Save
}

/// Carries on after a crash, a reboot or an outage.
fn resume(journal: &mut Journal, files: Files, has_permit: bool, now: &Now) -> Effect {
    let has_booted = now.moment.boot != journal.mark.boot;
    let was_written = journal.phase != Phase::Write;
    journal.was_interrupted |= was_written || journal.goes_back();
    let lacks_permit = journal.needs_permit && !has_permit;
    // Where not even the permit could be removed, the old files show that a rollback had begun.
    let was_reverted = was_written && files == Files::Reverted && !has_booted;
    if !journal.goes_back() && (lacks_permit || was_reverted) {
        let cause = "it failed while the state folder could not be written, so the cause is lost";
        return turn_back(journal, Failure::without_sign(Blame::Host, cause), now);
    }
    if has_booted {
        journal.rebooted = true;
        journal.inhibitor = None;
        journal.kernel_settled = false;
        if was_written && files == Files::InPlace {
            after_boot_with_files(journal, now);
        } else {
            after_boot_without_files(journal, now);
        }
    }
    Effect::Save
}

/// Every unit that has started in this boot has seen the files.
fn after_boot_with_files(journal: &mut Journal, now: &Now) {
    journal.mark = Moment {
        boot: now.moment.boot.clone(),
        micros: 0,
    };
    if journal.phase == Phase::Reboot {
        journal.todo.clear();
        journal.phase = Phase::Verify;
    }
}

/// The files were half written, or went with the boot. Units that start before they are back need a restart.
fn after_boot_without_files(journal: &mut Journal, now: &Now) {
    journal.mark = now.moment.clone();
    let phase = mem::replace(&mut journal.phase, Phase::Write);
    if phase == Phase::Write && journal.todo.contains(&Action::Reboot) {
        return;
    }
    if let Direction::Back(rollback) = &mut journal.direction {
        rollback.reach = rollback.reach.max(Reach::Services);
    }
    if !journal.reboots() {
        journal.todo.clone_from(&journal.actions);
        return;
    }
    // However often files are lost with a boot, one Reboot is one reboot.
    journal.todo = restarts_of(journal.baseline.units.keys().map(String::as_str));
    let lost = Doubt::new(
        Sign::Change,
        "its files did not outlive the reboot, so a program that starts early in the boot has not seen them",
    );
    if !journal.doubts.contains(&lost) {
        journal.doubts.push(lost);
    }
}

fn restarts_of<'a>(units: impl IntoIterator<Item = &'a str>) -> Vec<Action> {
    let restarts = units
        .into_iter()
        .map(|unit| Action::Restart(unit.to_owned()));
    [Action::DaemonReload].into_iter().chain(restarts).collect()
}
