//! Tests in a virtual machine, for what a container cannot show: the kernel's settings, pod cgroups, SELinux, a boot
//! and a loss of power. They take turns, so run them with `--test-threads 1`.

mod ephemeral;
mod plain;
mod selinux;

use serde_json::Value;

use crate::{
    harness::{Vm, wait_for},
    objects::{files, policy},
};

/// Gives the daemon a file whose policy is Reboot.
fn drop_with_reboot(vm: &Vm, name: &str, path: &str, text: &str) {
    let manifests = files(name, &[(path, text)]) + &policy(name, path, &["Reboot"]);
    vm.drop_manifest(name, &manifests);
}

/// Waits until the Node is Ready in a later boot than `old_boot`, and uncordoned. It only asks the API server, which
/// leaves the machine's one processor to the boot.
#[track_caller]
fn wait_until_back(vm: &Vm, old_boot: &str) {
    wait_for("the Node to be back", || {
        let node = vm.lab().try_kubectl("get node node9 -o json", "").json();
        let conditions = node["status"]["conditions"].as_array().unwrap();
        let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
        node["status"]["nodeInfo"]["bootID"] != old_boot.trim()
            && node["spec"]["unschedulable"].is_null()
            && conditions.iter().any(is_ready)
    });
}

/// Gives the daemon a file that keeps the machine from booting, and sees it undone with no person.
#[track_caller]
fn survives(vm: &Vm, path: &str, text: &str, cause: &str) {
    let read = || vm.try_sh(&format!("cat {path}")).stdout;
    let original = read();
    let old_boot = vm.boot_id();
    let earlier_boots = vm.boots();

    drop_with_reboot(vm, "fatal", path, text);
    wait_until_back(vm, &old_boot);

    let status = vm.wait_for_status("Degraded", cause);
    assert!(status["reason"].as_str().unwrap().contains("rolled back"));
    assert_eq!(read(), original);
    assert_eq!(vm.boots(), earlier_boots + 2);
    assert!(!vm.exists("/etc/systemd/mcfgd-rescue.json"));
}
