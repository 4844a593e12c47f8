//! The machine's decisions about live sysctls and modules. All pure.

use std::collections::BTreeMap;

use mcfgd_analysis::kernel::{MODULES_LOAD, SYSCTL};
use mcfgd_core::{
    model::Action,
    stored::{Direction, Doubt, Journal, Reach, SysctlKey},
};

/// What came of settling the kernel.
#[derive(Clone, Debug, Default)]
pub struct KernelReport {
    pub read_back: BTreeMap<SysctlKey, String>,
    /// The sysctls that could not be put back.
    pub leftovers: Vec<Doubt>,
    /// The modules that a rollback leaves loaded.
    pub loaded: Vec<String>,
}

/// A rollback with a reboot has no live values to restore, since the reboot does that.
pub fn needs_settling(journal: &Journal) -> bool {
    let stays_up = journal
        .rollback()
        .is_none_or(|rollback| rollback.reach < Reach::Reboot);
    journal.baseline.concerns_kernel() && !journal.kernel_settled && stays_up
}

/// Before any action, a value is the change's doing only if it is the new files' own, which someone else had loaded.
pub fn note_no_action(journal: &mut Journal) {
    for change in &mut journal.baseline.sysctls {
        change.read_back = Some(change.target.clone());
    }
}

pub fn note(journal: &mut Journal, mut report: KernelReport) {
    journal.kernel_settled = true;
    if let Direction::Back(rollback) = &mut journal.direction {
        for leftover in &report.leftovers {
            rollback.failure.cause += &format!("; {}", leftover.reason);
        }
        for module in report.loaded {
            rollback.failure.cause +=
                &format!("; the module {module} stays loaded until the next boot");
        }
    } else {
        for change in &mut journal.baseline.sysctls {
            change.read_back = report.read_back.remove(&change.key);
        }
    }
    journal.doubts.extend(report.leftovers);
}

/// If systemd has skipped the unit of the present action, nothing of that unit's files is there to verify or to undo.
pub fn forget_skipped(journal: &mut Journal) {
    let Some(unit) = journal.todo.first().and_then(Action::unit) else {
        return;
    };
    if journal.is_rollback() {
        return;
    }
    if SYSCTL.is_applied_by(unit) {
        journal.baseline.sysctls.clear();
    }
    if MODULES_LOAD.is_applied_by(unit) {
        journal.baseline.modules.clear();
    }
}
