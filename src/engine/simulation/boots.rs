//! Boots that fail, and what the rescue makes of them.

use std::time::Duration;

use mcfgd_core::stored::{Journal, Phase, Stage};

use super::world::{Broken, Omission, Quality, World};
use crate::{
    machine::Observation,
    rescue::{self, BootProgress, RescueStep},
};

pub const RESCUED: &str = "a failed boot was rescued";
pub const RESCUE_INTERRUPTED: &str = "the power failed during a rescue";
const TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub struct RescueRecord {
    revision: u64,
    pub stage: Stage,
}

impl World {
    /// The part of a boot before mcfgd-boot.service. If the boot gets no further, the machine is going down.
    pub fn boot_early(&mut self) {
        let has = |quality| self.files.iter().any(|file| self.quality(*file) == quality);
        let is_doomed = has(Quality::Unbootable);
        let may_be_slow =
            has(Quality::Flaky) && self.state.journal().is_some_and(|it| !it.is_rollback());
        let fails = is_doomed || (may_be_slow && self.random.bool());
        let is_in_emergency_mode = fails && self.random.bool();
        let progress = BootProgress {
            boot: &self.boot.to_string(),
            waited: if fails && !is_in_emergency_mode {
                TIMEOUT
            } else {
                Duration::ZERO
            },
            is_in_emergency_mode,
        };
        let step = self
            .rescue
            .as_ref()
            .map(|record| rescue::decide(&record.stage, TIMEOUT, &progress));
        match step {
            Some(RescueStep::Undo { cause }) => self.undo(cause),
            _ => self.expect(!is_doomed, Broken::NeverBooted),
        }
    }

    fn undo(&mut self, cause: String) {
        let Some(RescueRecord { revision, .. }) = self.rescue else {
            return;
        };
        self.log
            .push(format!("rescue of revision {revision}: {cause}"));
        self.go_down();
        self.set_stage(Stage::Restoring {
            cause: cause.clone(),
        });
        for index in 0..self.files.len() {
            if self.hiccups() {
                self.milestones.insert(RESCUE_INTERRUPTED);
                return;
            }
            self.files[index] = self.revisions[&revision].before[index];
        }
        let boot = self.boot.to_string();
        self.set_stage(Stage::Restored { cause, boot });
        self.milestones.insert(RESCUED);
        self.count_reboot(revision);
    }

    pub fn set_stage(&mut self, stage: Stage) {
        if let Some(record) = &mut self.rescue {
            record.stage = stage;
        }
    }

    pub fn rescued(&self, journal: &Journal) -> Option<Observation> {
        let record = self.rescue.as_ref()?;
        let is_its_own = Some(record.revision) == journal.record.number();
        if !is_its_own || !journal.reboots() || journal.is_rollback() {
            return None;
        }
        Observation::of_rescue(&record.stage)
    }

    pub fn is_only_witness(&self, journal: &Journal) -> bool {
        let is_restored = self
            .rescue
            .as_ref()
            .is_some_and(|record| record.stage.is_restored());
        journal.is_rollback() && !self.has_permit && is_restored
    }

    pub fn arm(&mut self, journal: &Journal) -> Observation {
        if let Some(failed) = self.rescued(journal) {
            return failed;
        }
        if self.is_only_witness(journal) || (journal.phase == Phase::Write && self.rescue.is_some())
        {
            return Observation::Armed;
        }
        if journal.is_rollback() {
            self.set_stage(Stage::Disarmed);
        } else if self.omission != Some(Omission::Rescue) {
            self.rescue = Some(RescueRecord {
                revision: journal.record.number().unwrap(),
                stage: Stage::Armed {
                    boot: self.boot.to_string(),
                },
            });
        }
        Observation::Armed
    }

    pub fn count_reboot(&mut self, revision: u64) -> u32 {
        self.reboots += 1;
        let revision = self.revisions.get_mut(&revision).unwrap();
        revision.reboots += 1;
        let reboots = revision.reboots;
        self.expect(reboots <= 2, Broken::ThirdReboot);
        reboots
    }
}
