//! The part of a change, or of its rollback, that no file does: putting live sysctls back.

use mcfgd_analysis::kernel::Kernel;
use mcfgd_core::stored::Journal;
use mcfgd_host::RunningKernel;

use super::kernel_steps::KernelReport;

/// Runs after the actions, so that systemd-sysctl has had its turn. Doing it again changes nothing.
pub fn settle(kernel: &RunningKernel, journal: &Journal) -> KernelReport {
    let mut report = KernelReport::default();
    for change in &journal.baseline.sysctls {
        let key = &change.key;
        let Some(live) = kernel.sysctl(key).value() else {
            continue;
        };
        let value = if journal.is_rollback() {
            mcfgd_analysis::kernel::value_to_roll_back(change, &live)
        } else {
            mcfgd_analysis::kernel::value_to_restore(change, &live)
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
        let stay = new.filter_map(|load| mcfgd_analysis::kernel::loaded_module(load, kernel));
        report.leftovers.extend(
            stay.map(|module| format!("the module {module} stays loaded until the next boot")),
        );
    }
    report
}
