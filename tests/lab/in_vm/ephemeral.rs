//! On a host that keeps only some paths of /etc and /var from one boot to the next.

use crate::harness::{Layout, Vm};

#[test]
#[ignore = "needs the lab"]
fn a_file_that_is_as_volatile_as_its_record_is_written() {
    let vm = Vm::create(Layout::Ephemeral);
    vm.start();
    assert_eq!(vm.sh("findmnt -no FSTYPE -T /var/lib/mcfgd"), "overlay\n");
    let original = vm.read("/etc/motd");
    vm.mcfgd("apply -f /examples/motd.yaml").exits(0);
    assert_ne!(vm.read("/etc/motd"), original);
}
