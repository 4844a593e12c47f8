//! The part of a change, or of its rollback, that no file does: putting live sysctls back.

use super::kernel_steps::KernelReport;
use crate::{host::RunningKernel, kernel::Kernel, store::Journal};

/// Runs after the actions, so that systemd-sysctl has had its turn. Doing it again changes nothing.
pub fn settle(kernel: &RunningKernel, journal: &Journal) -> KernelReport {
    let mut report = KernelReport::default();
    for change in &journal.baseline.sysctls {
        let key = &change.key;
        let Some(live) = kernel.sysctl(key).value() else {
            continue;
        };
        let value = if journal.is_rollback() {
            change.value_to_roll_back(&live)
        } else {
            change.value_to_restore(&live)
        };
        match value.map(|value| kernel.set(key, value)) {
            // Some keys only go one way, such as kernel.kexec_load_disabled.
            Some(Err(error)) => report.leftovers.push(format!(
                "the sysctl {key} keeps its value until the next boot, as the kernel refused the earlier one: {error}"
            )),
            Some(Ok(())) => {}
            None => {
                report.read_back.insert(key.clone(), live);
            }
        }
    }
    if journal.is_rollback() {
        let new = journal
            .baseline
            .modules
            .iter()
            .filter(|load| !load.was_loaded);
        let stay = new.filter_map(|load| load.loaded(kernel));
        report.leftovers.extend(
            stay.map(|module| format!("the module {module} stays loaded until the next boot")),
        );
    }
    report
}
