//! The driver's [`Host`] on the simulated node. The process may die before and after each call.

use std::future::pending;

use jiff::Timestamp;
use rustix::io::Errno;

use super::boots::{RESCUE_INTERRUPTED, RESCUED};
use super::world::{Broken, Omission, Policy, Quality, Revision, Storage, UNITS, Version, World};
use crate::{
    api::{ApiError, Blocker, DrainMemory, DrainStep, NodeMarks},
    base::{Digest, HostPath},
    host::{DiskError, Now},
    model::{Action, DisruptionLimits},
    plan::Moment,
    reconcile::{
        admit::Confirmation,
        driver::Host,
        fault::Fault,
        machine::{Effect, Files, Observation},
        marks::Marks,
        node::Event,
    },
    settings::{Settings, Source},
    store::{
        AskedBy, Baseline, Ending, Failure, Health, Journal, Phase, Record, RecordKind,
        RevisionRef, Stage, State,
    },
};

pub const MILESTONES: [&str; 13] = [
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
const COMMITTED: &str = "a change was committed";
const ROLLED_BACK: &str = "a change was rolled back";
const SECOND_REBOOT: &str = "a rollback rebooted";
const SAVED_ELSEWHERE: &str = "a rollback could not be saved";
const NO_PERMIT: &str = "only the missing permit told of a failure";
const WITHDRAWN: &str = "a written change was withdrawn before its reboot";
const WAITED_OUT: &str = "a change waited for an outage to end";
const INHIBITED: &str = "a written change waited for an inhibitor";
pub const DRAIN_CALLED_OFF: &str = "a closed window or a paused pool ended a drain";
const DRAIN_BLOCKED: &str = "a budget blocked a drain";

fn disk_fault() -> Fault {
    DiskError::of("write", &HostPath::root())(Errno::NOSPC).into()
}

fn outage() -> ApiError {
    ApiError::new("call", "nobody answers")
}

impl Host for World {
    type Change<'c> = Version;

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

    fn is_input_settled(&self, _: &Version) -> bool {
        true
    }

    async fn prepare(
        &mut self,
        version: &Self::Change<'_>,
        _: &State,
    ) -> Result<Option<Journal>, Fault> {
        self.stay_alive().await;
        let policy = self.policy(*version);
        let actions = match policy {
            Policy::Reboot => vec![Action::Reboot],
            _ => UNITS.map(|unit| Action::Restart(unit.to_owned())).into(),
        };
        let record = Record {
            disruptive: policy != Policy::Restart,
            ..Record::new(
                RecordKind::Change,
                &version.to_string(),
                Timestamp::UNIX_EPOCH,
            )
        };
        let units = UNITS.map(|unit| (unit.to_owned(), Health::Healthy)).into();
        let journal = Journal::new(
            record,
            actions,
            Baseline {
                units,
                sysctls: vec![self.sysctl_change(*version)],
                ..Baseline::default()
            },
            self.now().moment,
        );
        Ok(Some(Journal {
            asked_by: match self.settings.source {
                Source::Cluster => AskedBy::Cluster,
                Source::Directory => AskedBy::Folder,
            },
            needs_permit: true,
            ..journal
        }))
    }

    fn store_revision(
        &mut self,
        version: &Self::Change<'_>,
        state: &State,
        journal: &mut Journal,
    ) -> Result<(), Fault> {
        if !self.survives() || self.storage != Storage::Working {
            return Err(disk_fault());
        }
        self.expect(*version == self.wanted, Broken::StartedAfterWithdrawal);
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
        version: &Self::Change<'_>,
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
    async fn stay_alive(&mut self) {
        if !self.survives() {
            pending::<()>().await;
        }
    }

    async fn call_api(&mut self) -> Result<(), ApiError> {
        self.stay_alive().await;
        if self.has_outage {
            Err(outage())
        } else {
            Ok(())
        }
    }

    fn revision(&mut self, journal: &Journal) -> &mut Revision {
        self.revisions
            .get_mut(&journal.record.number().unwrap())
            .unwrap()
    }

    fn store(&mut self, state: &State) {
        if let Some(journal) = state.journal() {
            self.revision(journal).has_failed |= journal.is_rollback();
        }
        if let Some(current) = state
            .current
            .as_ref()
            .filter(|_| state.current != self.state.current)
        {
            let Revision {
                has_failed, after, ..
            } = self.revisions[&current.number];
            self.expect(
                !has_failed && !matches!(self.quality(after), Quality::Bad | Quality::Unbootable),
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
        self.state = state.clone();
    }

    async fn effect(&mut self, effect: &Effect, journal: &Journal) -> Result<Observation, Fault> {
        Ok(match effect {
            Effect::Inspect => self.inspect(journal),
            Effect::WaitAndInspect => {
                self.micros += 20_000_000;
                self.milestones.insert(WAITED_OUT);
                self.inspect(journal)
            }
            Effect::SaveElsewhere => self.save_elsewhere(journal).await,
            Effect::Write => self.write(journal).await?,
            Effect::FetchLog => Observation::LogFetched(Vec::new()),
            Effect::DiscardSpares => {
                if journal.reboots() && !self.is_only_witness(journal) {
                    self.rescue = None;
                }
                Observation::SparesDiscarded
            }
            Effect::Arm if journal.phase == Phase::Write => self.arm(journal),
            _ if self.is_early_boot => Observation::TooEarly,
            Effect::Arm => {
                let seen = self.arm(journal);
                if journal.phase == Phase::Reboot && !journal.is_rollback() && self.is_in_cluster {
                    self.call_api().await?;
                    self.is_marked_rebooting = true;
                }
                seen
            }
            Effect::Confirm => match self.confirm(&journal.record.config).await {
                Confirmation::Withdrawn => {
                    self.milestones.insert(WITHDRAWN);
                    Observation::Withdrawn
                }
                Confirmation::Unknown(error) => return Err(error.into()),
                _ => Observation::Confirmed,
            },
            Effect::SettleKernel => self.settle_kernel(journal),
            _ if self.has_outage => return Err(outage().into()),
            Effect::Run(action) => self.run(action, journal)?,
            Effect::Reboot if self.has_inhibitor => {
                self.milestones.insert(INHIBITED);
                Observation::Inhibited("an update".to_owned())
            }
            Effect::Reboot => self.reboot(journal)?,
            Effect::Verify => self.verify(journal),
            other => panic!("{other:?} is not for the host"),
        })
    }

    /// The files that the journal's direction asks for, and those of the other direction.
    fn sides(&mut self, journal: &Journal) -> (super::world::Files, super::world::Files) {
        let Revision { before, after, .. } = *self.revision(journal);
        if journal.is_rollback() {
            (before, [after; 3])
        } else {
            ([after; 3], before)
        }
    }

    fn inspect(&mut self, journal: &Journal) -> Observation {
        if let Some(failed) = self.rescued(journal) {
            return failed;
        }
        let (wanted, other) = self.sides(journal);
        if self.omission == Some(Omission::RollbackFallback) {
            self.files = wanted;
        }
        if !self.has_permit && !journal.is_rollback() {
            self.milestones.insert(NO_PERMIT);
        }
        let files = if self.files == wanted {
            Files::InPlace
        } else if self
            .files
            .iter()
            .zip(other)
            .any(|(found, other)| *found == other)
        {
            Files::Reverted
        } else {
            Files::Altered
        };
        Observation::Inspected {
            files,
            has_permit: self.has_permit,
        }
    }

    async fn save_elsewhere(&mut self, journal: &Journal) -> Observation {
        self.milestones.insert(SAVED_ELSEWHERE);
        if self.storage != Storage::Dead && self.omission != Some(Omission::RollbackFallback) {
            self.has_permit = false;
            self.revision(journal).has_failed = true;
            self.stay_alive().await;
            self.journal_in_run = Some(journal.clone());
        }
        Observation::SavedElsewhere
    }

    async fn write(&mut self, journal: &Journal) -> Result<Observation, Fault> {
        let (wanted, _) = self.sides(journal);
        for (index, version) in wanted.into_iter().enumerate() {
            if self.hiccups() {
                return Err(disk_fault());
            }
            self.files[index] = version;
            self.stay_alive().await;
        }
        Ok(Observation::Written)
    }

    fn run(&mut self, action: &Action, journal: &Journal) -> Result<Observation, Fault> {
        let Some(index) = UNITS.iter().position(|unit| Some(*unit) == action.unit()) else {
            return Ok(Observation::ActionDone);
        };
        if self.services[index].started > journal.mark.micros {
            return Ok(Observation::ActionDone);
        }
        self.services[index].loaded = self.files;
        self.services[index].started = self.micros;
        if index == 0 && self.files[0] != 0 {
            self.sysctl = self.files[0];
        }
        let is_first = self
            .revision(journal)
            .restarts
            .insert((UNITS[index].to_owned(), journal.is_rollback()));
        let is_recorded = !self.storage_was_dead && self.omission.is_none();
        self.expect(is_first || !is_recorded, Broken::RestartedTwice);
        // The restart has happened, but its reply is lost.
        if self.hiccups() {
            return Err(outage().into());
        }
        if self.has_loaded_bad_files(index) && self.random.bool() {
            return Ok(Observation::ActionFailed(Failure::of_change(
                "its job failed",
                Some(UNITS[index]),
            )));
        }
        Ok(Observation::ActionDone)
    }

    fn has_loaded_bad_files(&self, service: usize) -> bool {
        self.services[service]
            .loaded
            .iter()
            .any(|version| self.quality(*version) == Quality::Bad)
    }

    fn reboot(&mut self, journal: &Journal) -> Result<Observation, Fault> {
        if self.hiccups() {
            return Err(disk_fault());
        }
        let reboots = self.count_reboot(journal.record.number().unwrap());
        let after = self.revision(journal).after;
        self.expect(
            journal.is_rollback() || after == self.wanted,
            Broken::RebootedAfterWithdrawal,
        );
        if reboots == 2 {
            self.milestones.insert(SECOND_REBOOT);
        }
        self.go_down();
        Ok(Observation::ShuttingDown)
    }

    fn verify(&mut self, journal: &Journal) -> Observation {
        let after = self.revision(journal).after;
        let flakes =
            !journal.is_rollback() && self.quality(after) == Quality::Flaky && self.random.bool();
        if flakes || (0..UNITS.len()).any(|service| self.has_loaded_bad_files(service)) {
            return Observation::GateFailed(Failure::of_change("it died", Some(UNITS[0])));
        }
        Observation::GatePassed(Vec::new())
    }
}
