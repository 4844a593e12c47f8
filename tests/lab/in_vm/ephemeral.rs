//! On a host that keeps only some paths of /etc and /var from one boot to the next.

use std::fs;

use super::{drop_with_reboot, wait_until_back};
use crate::{
    harness::{Layout, Vm, source},
    objects::{files, policy},
};

const KEPT: &str = "/etc/kubernetes/a";

#[test]
#[ignore = "needs the lab"]
fn what_would_be_forgotten_is_refused_until_the_folders_are_kept() {
    let vm = Vm::create(Layout::Ephemeral);
    vm.copy_in(
        source("packaging/persistence"),
        "/usr/share/doc/mcfgd/packaging/persistence",
    );
    vm.start();
    without_the_remedy(&vm);

    let manual = fs::read_to_string(source("docs/installing.md")).unwrap();
    let (_, section) = manual.split_once("## Hosts that forget").unwrap();
    let (_, block) = section.split_once("```sh").unwrap();
    vm.sh(block.split("```").next().unwrap());
    with_the_remedy(&vm);
}

fn without_the_remedy(vm: &Vm) {
    vm.apply(&files("volatile", &[("/etc/a", "1")])).exits(0);
    vm.apply(&files("kept", &[(KEPT, "1")]))
        .exits(1)
        .says("/etc/kubernetes/a would outlive")
        .says("Hosts that forget");
    vm.apply(&(files("b", &[("/etc/b", "1")]) + &policy("b", "/etc/b", &["Reboot"])))
        .exits(1)
        .says("needs a Reboot");
    assert!(!vm.exists(KEPT) && !vm.exists("/etc/b"));
}

fn with_the_remedy(vm: &Vm) {
    vm.add_settings("unattendedDisruption: true");
    let old_boot = vm.boot_id();
    drop_with_reboot(vm, "kept", KEPT, "1");
    wait_until_back(vm, &old_boot);
    vm.wait_for_status("Done", "");
    assert_eq!(vm.boots(), 2);
    // The one was kept by the host, and the other put back by mcfgd.
    assert_eq!(vm.sh(&format!("cat {KEPT} /etc/a")), "11");
    assert_eq!(vm.history().len(), 2);
}
