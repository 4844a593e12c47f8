//! The harness itself.

use crate::harness::Vm;

#[test]
#[ignore = "needs the lab"]
fn the_shared_machine_runs_a_pod_and_is_clean_for_the_next_test() {
    let vm = Vm::shared();
    assert!(vm.try_sh("touch /usr/a").stderr.contains("Read-only"));
    assert_eq!(vm.sh("findmnt -no SOURCE /var"), "/dev/vdb\n");
    vm.lab().pod(9, "idle", &[]);
    let (boot, motd) = (vm.boot_id(), vm.read("/etc/motd"));
    vm.add_settings("historyLimit: 1");
    vm.mcfgd("apply -f /examples/motd.yaml").exits(0);
    assert_ne!(vm.read("/etc/motd"), motd);
    drop(vm);

    let vm = Vm::shared();
    assert_eq!(vm.boot_id(), boot);
    assert_eq!(vm.read("/etc/motd"), motd);
    assert!(!vm.read("/etc/mcfgd/config.yaml").contains("historyLimit"));
    assert_eq!(vm.lab().kubectl("get pods -o name"), "");
    assert!(vm.history().is_empty());
}
