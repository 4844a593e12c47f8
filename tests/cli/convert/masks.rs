//! Units that objects mask.

use serde_json::json;

use super::{convert, openshift};
use crate::support::Host;

#[test]
fn the_later_object_decides_whether_a_unit_is_masked() {
    let config = |name: &str, mask: bool| {
        let units = json!([{"name": "a.service", "mask": mask}]);
        let spec =
            json!({"config": {"ignition": {"version": "3.2.0"}, "systemd": {"units": units}}});
        openshift("MachineConfig", name, &spec.to_string())
    };
    for is_masked in [false, true] {
        let source = config("b", is_masked) + &config("a", !is_masked);
        let host = Host::new();
        host.apply(convert("--role worker", &source)).exits(0);
        let drop_in = host.read("/etc/systemd/system/a.service.d/zz-mask.conf");
        assert_eq!(drop_in.contains("ConditionPathExists"), is_masked);
    }
    let for_masters = "a, labels: {machineconfiguration.openshift.io/role: master}";
    let yaml = convert(
        "--role worker",
        &(config(for_masters, true) + &config("b", false)),
    );
    assert!(!yaml.contains("Not masked"), "{yaml}");
}

#[test]
fn a_node_refuses_a_drop_in_that_masks_a_unit_it_needs() {
    for unit in ["kubelet.service", "mcfgd.service", "dbus.socket"] {
        let drop_in = json!({"name": "off.conf", "contents": "[Unit]\nConditionPathExists=!/\n"});
        let units = json!([{"name": unit, "dropins": [drop_in]}]);
        let spec =
            json!({"config": {"ignition": {"version": "3.2.0"}, "systemd": {"units": units}}});
        let source = openshift("MachineConfig", "a", &spec.to_string());
        for command in ["validate -", "apply -f -"] {
            Host::new()
                .pipe(command, &source)
                .exits(1)
                .says("the node needs it");
        }
    }
}
