//! A boot that fails. The one that ends in emergency mode is among the tests with SELinux.

use crate::{harness::Vm, in_vm::survives};

#[test]
#[ignore = "needs the lab"]
fn a_change_that_hangs_the_boot_is_undone_after_boot_timeout() {
    let vm = Vm::shared();
    vm.add_settings("unattendedDisruption: true\nbootTimeout: 15s");
    // sysinit.target waits for this unit, and so do D-Bus and the daemon.
    survives(
        &vm,
        "/etc/systemd/system/systemd-tmpfiles-setup.service.d/hang.conf",
        "[Service]\nExecStartPre=/bin/sleep infinity\n",
        "bootTimeout",
    );
}
