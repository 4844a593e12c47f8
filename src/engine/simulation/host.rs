//! The driver's [`Host`] on the simulated node. The process may die before and after each call.

use std::{future::pending, ops::Range};

use jiff::Timestamp;
use mcfgd_analysis::settings::Settings;
use mcfgd_api::{ApiError, DrainStep, NodeMarks};
use mcfgd_core::{
    base::{Diagnostics, Digest, HostPath},
    model::DisruptionLimits,
    stored::{
        Baseline, Blame, Blocker, DrainMemory, Ending, Journal, Ledger, LogLine, Moment, Now,
        Reader, RecordKind, RevisionRef, Stage, State,
    },
};
use mcfgd_host::DiskError;
use rustix::io::Errno;

use super::{
    boots::{RESCUE_INTERRUPTED, RESCUED},
    changes::ledger,
    world::{Broken, Omission, Policy, Quality, Revision, Storage, Version, World},
};
use crate::{
    Event, Fault, Goal, Host, Marks, NextStart, Planning, Report, Request, Undoing,
    admit::Confirmation,
    gate::{Terms, Watch},
    machine::{Effect, Observation},
};

pub const MILESTONES: [&str; 17] = [
    REVIVED,
    UNDONE,
    BLAMED_ELSEWHERE,
    TRIED_AGAIN,
    DRAIN_CALLED_OFF,
    COMMITTED,
    ROLLED_BACK,
    SECOND_REBOOT,
    SAVED_ELSEWHERE,
    NO_PERMIT,
    WITHDRAWN,
    WAITED_OUT,
    DRAIN_BLOCKED,
    RESCUED,
    RESCUE_INTERRUPTED,
    INHIBITED,
    super::sysctl::RESTORED,
];
pub const REVIVED: &str = "a rollback started a unit again";
const UNDONE: &str = "files were taken back at a later start";
const BLAMED_ELSEWHERE: &str = "undoing a change did not help";
const TRIED_AGAIN: &str = "a failure may have been chance";
const COMMITTED: &str = "a change was committed";
const ROLLED_BACK: &str = "a change was rolled back";
pub const SECOND_REBOOT: &str = "a rollback rebooted";
pub const SAVED_ELSEWHERE: &str = "a rollback could not be saved";
pub const NO_PERMIT: &str = "only the missing permit told of a failure";
pub const WITHDRAWN: &str = "a written change was withdrawn before its reboot";
pub const WAITED_OUT: &str = "a change waited for an outage to end";
pub const INHIBITED: &str = "a written change waited for an inhibitor";
pub const DRAIN_CALLED_OFF: &str = "a closed window or a paused pool ended a drain";
const DRAIN_BLOCKED: &str = "a budget blocked a drain";

pub fn disk_fault() -> Fault {
    DiskError::of("write", &HostPath::root())(Errno::NOSPC).into()
}

pub fn outage() -> ApiError {
    ApiError::new("call", "nobody answers")
}

impl Host for World {
    type Planned = Version;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn tell(&self, _: Event) {}

    fn save(&mut self, state: &State) -> Result<(), Fault> {
        if *state == self.state || !self.survives() {
            return Ok(());
        }
        if self.storage != Storage::Working {
            self.log.push("not saved".to_owned());
            return Err(disk_fault());
        }
        self.store(state);
        // The rename has worked, but its flush has not.
        if self.hiccups() {
            return Err(disk_fault());
        }
        if self.survives() {
            self.journal_in_run = None;
        }
        Ok(())
    }

    async fn perform(&mut self, effect: &Effect, journal: &Journal) -> Result<Observation, Fault> {
        self.stay_alive().await;
        let seen = self.effect(effect, journal).await;
        self.log.push(format!(
            "{effect:?} in {:?}, back {}: {seen:?}",
            journal.phase,
            journal.is_rollback()
        ));
        self.stay_alive().await;
        seen
    }

    async fn is_shutting_down(&mut self) -> bool {
        self.is_going_down
    }

    async fn confirm(&mut self, config: &str) -> Confirmation {
        self.stay_alive().await;
        if self.omission == Some(Omission::Confirmation) {
            Confirmation::Confirmed(self.stored_limits.clone())
        } else if self.has_outage {
            Confirmation::Unknown(outage())
        } else if config == self.wanted.to_string() {
            Confirmation::Confirmed(self.limits.clone())
        } else {
            Confirmation::Withdrawn
        }
    }

    fn announce(&self, _: &Version) {}

    fn is_input_settled(&self, _: &Version, _: &Request) -> bool {
        true
    }

    fn describe(_: Version, report: Report) -> Report {
        report
    }

    fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    fn has_services(&self) -> bool {
        !self.is_early_boot
    }

    async fn plan(
        &mut self,
        _: &mut State,
        request: &Request<'_>,
    ) -> Result<Planning<Version>, Fault> {
        self.stay_alive().await;
        // Nothing drifts here.
        if matches!(request.goal, Goal::Repair) {
            return Ok(Planning::Nothing(Diagnostics::default()));
        }
        Ok(Planning::Change {
            change: self.stored_assignment,
            proposal: Box::new(self.proposal()),
            input: Some(self.stored_assignment.to_string()),
        })
    }

    async fn plan_undo(
        &mut self,
        _: &State,
        undoing: &Undoing,
    ) -> Result<Result<(Version, Journal), Diagnostics>, Fault> {
        self.stay_alive().await;
        self.milestones.insert(UNDONE);
        Ok(Ok(self.undo_journal(undoing)))
    }

    async fn prepare(
        &mut self,
        version: &Version,
        state: &State,
    ) -> Result<Option<Journal>, Fault> {
        self.stay_alive().await;
        Ok(Some(self.journal(*version, state)))
    }

    fn load_revision(&mut self, _: &Journal) -> Result<(), Fault> {
        Ok(())
    }

    fn watch<'a>(&'a mut self, baseline: &'a Baseline, terms: &'a Terms) -> Watch<'a> {
        self.watch_signs(baseline, terms)
    }

    async fn next_start(&mut self, unit: &str, reader: &Reader) -> Result<NextStart, Fault> {
        self.stay_alive().await;
        Ok(self.start_since(unit, reader))
    }

    async fn crowded_out(&mut self) -> Vec<String> {
        Vec::new()
    }

    async fn recall(&mut self, _: &mut Baseline, _: u64) -> Result<(), Fault> {
        Ok(())
    }

    async fn log(&mut self, _: &str, _: Range<Timestamp>) -> Vec<LogLine> {
        Vec::new()
    }

    fn ended_soak(&self) -> Result<Option<String>, Fault> {
        Ok(self.ended_soak.clone())
    }

    fn may_retest(&self) -> bool {
        true
    }

    fn store_revision(
        &mut self,
        version: &Version,
        state: &State,
        journal: &mut Journal,
    ) -> Result<(), Fault> {
        if !self.survives() || self.storage != Storage::Working {
            return Err(disk_fault());
        }
        self.expect(
            *version == self.wanted || journal.goes_back(),
            Broken::StartedAfterWithdrawal,
        );
        let is_empty = self.is_cordoned && !self.has_pods;
        self.expect(
            is_empty || !journal.record.disruptive,
            Broken::WrittenBeforeDrain,
        );
        let number = state.last_revision + 1;
        self.revisions.insert(
            number,
            Revision {
                before: self.files,
                after: *version,
                ..Revision::default()
            },
        );
        self.has_permit = true;
        journal.record.revision = Some(RevisionRef {
            number,
            sha256: Digest::of(b""),
            packed: true,
        });
        Ok(())
    }

    fn withdraw_journal(&mut self, earlier: &State) -> bool {
        self.state.journal().is_none() || self.save(earlier).is_ok()
    }

    async fn drain(
        &mut self,
        version: &Version,
        _: &mut DrainMemory,
    ) -> Result<DrainStep, ApiError> {
        self.stay_alive().await;
        if self.has_outage {
            return Err(outage());
        }
        self.expect(*version == self.wanted, Broken::StartedAfterWithdrawal);
        self.expect(
            self.limits == DisruptionLimits::default(),
            Broken::DrainedOutsideLimits,
        );
        self.is_cordoned = true;
        self.has_pods &= self.budget_blocks;
        let mut remaining = Vec::new();
        if self.has_pods {
            self.milestones.insert(DRAIN_BLOCKED);
            remaining.push(Blocker {
                pod: "a".into(),
                reason: "budget".into(),
                until: None,
                terminating: false,
            });
        }
        self.stay_alive().await;
        Ok(DrainStep::Pass {
            remaining,
            overrides: Vec::new(),
            detaching: None,
            left: Vec::new(),
        })
    }

    async fn uncordon(&mut self) -> Result<(), ApiError> {
        self.stay_alive().await;
        if self.has_outage {
            return Err(outage());
        }
        self.is_cordoned = false;
        self.has_pods = true;
        Ok(())
    }

    async fn inhibitor(&mut self) -> Option<String> {
        self.has_inhibitor.then(|| "an update".to_owned())
    }
}

impl Marks for World {
    fn now(&self) -> Now {
        Now {
            wall: Timestamp::UNIX_EPOCH,
            moment: Moment {
                boot: self.boot.to_string(),
                micros: self.micros,
            },
        }
    }

    fn is_in_cluster(&self) -> bool {
        self.is_in_cluster
    }

    fn has_rescue_record(&self) -> bool {
        self.rescue.is_some()
    }

    fn disarm_rescue(&mut self) -> Result<(), Fault> {
        if self.survives() {
            self.set_stage(Stage::Disarmed);
        }
        Ok(())
    }

    fn remove_rescue_record(&mut self) -> Result<(), Fault> {
        if self.survives() {
            self.rescue = None;
        }
        Ok(())
    }

    async fn node_marks(&mut self) -> Result<NodeMarks, ApiError> {
        self.call_api().await?;
        Ok(NodeMarks {
            is_cordoned: self.is_cordoned,
            is_rebooting: self.is_marked_rebooting,
        })
    }

    async fn unmark_node(&mut self) -> Result<(), ApiError> {
        self.call_api().await?;
        self.is_marked_rebooting = false;
        Ok(())
    }
}

impl World {
    pub async fn stay_alive(&mut self) {
        if !self.survives() {
            pending::<()>().await;
        }
    }

    pub async fn call_api(&mut self) -> Result<(), ApiError> {
        self.stay_alive().await;
        if self.has_outage {
            Err(outage())
        } else {
            Ok(())
        }
    }

    pub fn revision(&mut self, journal: &Journal) -> &mut Revision {
        self.revisions
            .get_mut(&journal.record.number().unwrap())
            .unwrap()
    }

    fn store(&mut self, state: &State) {
        if let Some(journal) = state.journal() {
            self.revision(journal).has_failed |= journal.is_rollback();
            self.expect(
                journal.record.kind != RecordKind::Undo || !journal.is_rollback(),
                Broken::UndoRolledBack,
            );
        }
        if let Some(current) = state
            .current
            .as_ref()
            .filter(|_| state.current != self.state.current)
        {
            let Revision {
                has_failed, after, ..
            } = self.revisions[&current.number];
            let is_bad = matches!(self.quality(after), Quality::Bad | Quality::Unbootable);
            // With no restart, or with services that were failing already, nothing has shown that it is bad.
            let was_tried = self.policy(after) != Policy::None
                && state
                    .proof
                    .doubts()
                    .iter()
                    .all(|doubt| doubt.sign.unit().is_none());
            self.expect(
                !(has_failed || (is_bad && was_tried)),
                Broken::FailedChangeCommitted,
            );
            self.milestones.insert(COMMITTED);
        }
        if state
            .history
            .last()
            .is_some_and(|record| record.result == Ending::RolledBack)
        {
            self.milestones.insert(ROLLED_BACK);
        }
        self.log.push(format!(
            "saved {:?}",
            state
                .journal()
                .map(|journal| (journal.phase, journal.is_rollback()))
        ));
        match state
            .rolled_back
            .as_ref()
            .map(|rolled_back| rolled_back.blame)
        {
            Some(Blame::Elsewhere) => self.milestones.extend([BLAMED_ELSEWHERE]),
            Some(Blame::Chance) => self.milestones.extend([TRIED_AGAIN]),
            _ => {}
        }
        let is_committed = state.current != self.state.current;
        self.state = state.clone();
        if is_committed {
            self.ledger = ledger(self.committed());
        }
    }
}
