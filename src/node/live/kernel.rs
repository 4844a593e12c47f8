//! The part of a change, or of its rollback, that no file does: putting live sysctls back.

use mcfgd_analysis::kernel::{Kernel, loaded_module, value_to_restore, value_to_roll_back};
use mcfgd_core::stored::{Doubt, Journal, Sign};
use mcfgd_engine::machine::KernelReport;
use mcfgd_host::RunningKernel;

/// Runs after the actions, so that systemd-sysctl has had its turn. Doing it again changes nothing.
pub fn settle(kernel: &RunningKernel, journal: &Journal) -> KernelReport {
    let mut report = KernelReport::default();
    for change in &journal.baseline.sysctls {
        let key = &change.key;
        let Some(live) = kernel.sysctl(key).value() else {
            continue;
        };
        let value = if journal.is_rollback() {
            value_to_roll_back(change, &live)
        } else {
            value_to_restore(change, &live)
        };
        let Some(value) = value else {
            report.read_back.insert(key.clone(), live);
            continue;
        };
        // Some keys only go one way, such as kernel.kexec_load_disabled.
        if let Err(error) = kernel.set(key, value) {
            let reason = format!(
                "the sysctl {key} keeps its value until the next boot, as the kernel refused the earlier one: {error}"
            );
            report.leftovers.push(Doubt::new(
                Sign::Sysctl(key.clone(), value.to_owned()),
                reason,
            ));
        }
    }
    if journal.is_rollback() {
        let new = journal
            .baseline
            .modules
            .iter()
            .filter(|load| !load.was_loaded);
        report.loaded = new
            .filter_map(|load| loaded_module(load, kernel))
            .cloned()
            .collect();
    }
    report
}
