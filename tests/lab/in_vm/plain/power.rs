//! Power cuts in the middle of a change.

use std::collections::BTreeSet;

use crate::{
    harness::{Vm, wait_for},
    objects::files,
};

const FOLDER: &str = "/etc/many";
const COUNT: usize = 20;

fn version(number: usize) -> String {
    let text = format!("{number}\n");
    let paths: Vec<_> = (0..COUNT).map(|n| format!("{FOLDER}/{n:03}")).collect();
    let entries: Vec<_> = paths.iter().map(|path| (&**path, &*text)).collect();
    files("many", &entries)
}

/// The version that the files have. They must all be there, with the same one and with nothing beside them.
#[track_caller]
fn whole_version(vm: &Vm) -> usize {
    let contents = vm.sh(&format!("find {FOLDER} -type f -exec cat {{}} +"));
    let versions: BTreeSet<_> = contents.lines().collect();
    assert_eq!(versions.len(), 1, "{versions:?}");
    assert_eq!(contents.lines().count(), COUNT);
    assert_eq!(vm.sh(&format!("ls -A {FOLDER}")).lines().count(), COUNT);
    versions.first().unwrap().parse().unwrap()
}

/// A system call of a change: the `nth` with this name.
#[derive(Clone, Debug)]
struct Call {
    name: String,
    nth: usize,
    /// It puts the middle one of the files in place.
    is_halfway: bool,
}

/// Applies a version, and gives the calls by which it renamed and flushed files.
fn trace_apply(vm: &Vm, number: usize) -> Vec<Call> {
    let script =
        "strace -f --seccomp-bpf -o /run/calls -e trace=/^rename,fsync,fdatasync mcfgd apply -f -";
    vm.feed(script, &version(number)).wait().success();
    let mut calls: Vec<Call> = Vec::new();
    for line in vm.sh(r"grep -oP '^\d+ +\K\w+\(.*' /run/calls").lines() {
        let (name, arguments) = line.split_once('(').unwrap();
        let earlier = calls.iter().filter(|call| call.name == name).count();
        calls.push(Call {
            name: name.to_owned(),
            nth: earlier + 1,
            is_halfway: arguments.contains(&format!("\"{:03}\"", COUNT / 2)),
        });
    }
    calls
}

/// Applies a version, and stops mcfgd for good as it returns from that call.
fn apply_until(vm: &Vm, number: usize, Call { name, nth, .. }: &Call) {
    vm.write("/run/next.yaml", &version(number));
    let script = format!(
        "systemctl stop mcfgd
         exec strace -f -o /run/trace -e trace={name} -e inject={name}:signal=STOP:when={nth} \
           mcfgd apply -f /run/next.yaml"
    );
    let mut apply = vm.spawn(&script);
    wait_for("mcfgd to stop", || {
        assert!(apply.is_running(), "{}", apply.printed());
        vm.try_sh("grep -q 'stopped by SIGSTOP' /run/trace").code == 0
    });
}

/// `VM_POWER_CUTS` asks for more cuts than one. They are spread evenly over the calls of a change.
#[test]
#[ignore = "needs the lab"]
fn a_power_cut_leaves_all_of_the_old_files_or_all_of_the_new() {
    let cuts = std::env::var("VM_POWER_CUTS").map_or(1, |text| text.parse().unwrap());
    let vm = Vm::shared();
    vm.apply(&version(0)).exits(0);
    // Each rename now reaches the disk at once. Otherwise a cut would seldom find the disk in a mixed state.
    vm.sh(&format!("chattr +D {FOLDER}"));

    // These two would take most of each boot's time, and have no part in this.
    let is_sweep = cuts > 1;
    if is_sweep {
        vm.sh("systemctl disable --now kubelet containerd");
    }
    vm.sh("systemctl stop mcfgd");
    let calls = trace_apply(&vm, 1);

    let mut old = 1;
    for cut in 0..cuts {
        let new = cut + 2;
        let call = match cut {
            0 => calls.iter().find(|call| call.is_halfway).unwrap(),
            _ => &calls[cut * calls.len() / cuts],
        };
        apply_until(&vm, new, call);
        vm.cut_power();
        vm.restore_power();
        wait_for("the boot step", || {
            vm.unit_property("mcfgd-boot.service", "ActiveState") == "active"
        });
        let found = whole_version(&vm);
        println!("cut after {call:?}: version {old} became {found}");
        assert!(found == old || found == new);
        vm.wait_for_daemon("Done");
        assert_eq!(whole_version(&vm), found);
        old = found;
    }
    if is_sweep {
        vm.sh("systemctl enable --now kubelet containerd");
    }
    wait_for("the kubelet", || vm.kubelet_is_healthy());
}
