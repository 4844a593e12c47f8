//! The simulated node's one sysctl.

use mcfgd_core::stored::{Journal, Purpose, SysctlChange, SysctlKey};

use super::world::{Version, World};
use crate::machine::{KernelReport, Observation};

pub const RESTORED: &str = "a live sysctl was restored";

impl World {
    pub fn sysctl_change(&self, version: Version) -> SysctlChange {
        SysctlChange {
            key: SysctlKey::new("vm.a"),
            purpose: if version == 0 {
                Purpose::Restore
            } else {
                Purpose::Set
            },
            earlier: Some(self.sysctl.to_string()),
            target: version.to_string(),
            in_old_files: Some(self.files[0].to_string()),
            read_back: None,
        }
    }

    pub fn settle_kernel(&mut self, journal: &Journal) -> Observation {
        let mut report = KernelReport::default();
        let change = &journal.baseline.sysctls[0];
        let live = self.sysctl.to_string();
        let restored = if journal.is_rollback() {
            mcfgd_analysis::kernel::value_to_roll_back(change, &live)
        } else {
            mcfgd_analysis::kernel::value_to_restore(change, &live)
        };
        if let Some(value) = restored {
            self.sysctl = value.parse().unwrap();
            self.milestones.insert(RESTORED);
        } else {
            report.read_back.insert(change.key.clone(), live);
        }
        Observation::KernelSettled(report)
    }
}
