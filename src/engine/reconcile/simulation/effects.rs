//! What each of the machine's effects does to the simulated node.

use mcfgd_core::{
    model::Action,
    stored::{Failure, Journal, Phase},
};

use super::{
    host::{
        INHIBITED, NO_PERMIT, SAVED_ELSEWHERE, SECOND_REBOOT, WAITED_OUT, WITHDRAWN, disk_fault,
        outage,
    },
    world::{Broken, Omission, Quality, Revision, Storage, UNITS, World},
};
use crate::reconcile::{
    admit::Confirmation,
    driver::Host,
    fault::Fault,
    machine::{Effect, Files, Observation},
};

impl World {
    pub async fn effect(
        &mut self,
        effect: &Effect,
        journal: &Journal,
    ) -> Result<Observation, Fault> {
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
