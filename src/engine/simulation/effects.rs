//! What each of the machine's effects does to the simulated node.

use mcfgd_core::{
    model::Action,
    stored::{Failure, Journal, Moment, Phase, Sign},
};

use super::{
    host::{
        INHIBITED, NO_PERMIT, REVIVED, SAVED_ELSEWHERE, SECOND_REBOOT, WAITED_OUT, WITHDRAWN,
        disk_fault, outage,
    },
    world::{Broken, Omission, Revision, Storage, UNITS, World},
};
use crate::{
    Host,
    admit::Confirmation,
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
            Effect::Revive => self.revive(journal),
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
            self.revision(journal).has_failed |= journal.is_rollback();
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
        self.restart(index);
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
        if !self.is_up(index) && self.random.bool() {
            return Ok(Observation::ActionFailed(Failure::of(
                Sign::Unit(UNITS[index].to_owned()),
                "its job failed",
            )));
        }
        Ok(Observation::ActionDone)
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

    fn revive(&mut self, journal: &Journal) -> Observation {
        let mut any = false;
        for (service, unit) in UNITS.iter().enumerate() {
            let started = Moment {
                boot: self.boot.to_string(),
                micros: self.services[service].started,
            };
            let is_down = journal.baseline.other_units.contains(*unit) && !self.is_up(service);
            if (is_down || journal.has_left_stale(unit, &started))
                && self.omission != Some(Omission::Revival)
            {
                self.milestones.insert(REVIVED);
                self.restart(service);
                any = true;
            }
        }
        Observation::Revived { any }
    }
}
