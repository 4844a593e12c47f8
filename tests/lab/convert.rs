//! What `convert` prints, and the recipes that stand in for whole units, take effect on a node and are undone.

use crate::harness::{Lab, Node};

const SOURCES: &str = "
apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata: {name: pods}
spec:
  machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ''}}
  autoSizingReserved: true
  kubeletConfig: {maxPods: 77}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: units, labels: {machineconfiguration.openshift.io/role: worker}}
spec:
  config:
    ignition: {version: 3.2.0}
    systemd:
      units:
        - {name: tick.timer, enabled: true}
        - {name: steady.service, enabled: true}
        - {name: alias.service, mask: true}
        - {name: idle.service, mask: true}
        - {name: absent.service, mask: true}
";
/// The units are switched in the order of their names, so the one that fails comes last.
const BAD: &str = "
variant: fcos
version: 1.5.0
systemd:
  units:
    - {name: tick.timer, enabled: true}
    - {name: noisy.service, mask: true}
    - {name: wrong.service, enabled: true}
";

#[test]
#[ignore = "needs the lab"]
fn converted_objects_and_the_recipes_for_units_take_effect_and_are_undone() {
    let node = Lab::new().create(1);
    node.offline(
        r"cd /usr/lib/systemd/system
        printf '[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n' |
          tee noisy.service steady.service idle.service >tick.service
        printf '[Service]\nExecStart=/bin/false\n' >wrong.service
        printf '[Timer]\nOnActiveSec=1h\n' >tick.timer
        echo Alias=alias.service >>noisy.service
        systemctl enable noisy steady
        echo 'settleTime: 1s' >/etc/mcfgd/config.yaml
        # A lab node has no disk to trim or to mount.
        sed -i s/fstrim.timer/tick.timer/ /examples/unit-on.yaml
        sed -i 's/LABEL=data\(.*\)ext4/tmpfs\1tmpfs/' /examples/mount.yaml",
    );
    node.start();
    a_failed_switch_is_rolled_back(&node);
    converted_objects(&node);
    recipes(&node);
}

fn states(node: &Node) -> String {
    let states = node
        .try_sh("systemctl is-active tick.timer noisy idle wrong")
        .stdout;
    states.trim_end().replace('\n', " ")
}

fn a_failed_switch_is_rolled_back(node: &Node) {
    node.write("/srv/bad.bu", BAD);
    node.sh("mcfgd convert --role worker /srv/bad.bu >/srv/bad.yaml");
    let output = node.mcfgd("apply -f /srv/bad.yaml").exits(3);
    assert!(
        output.stderr.contains("stopping noisy"),
        "{}",
        output.stderr
    );
    assert_eq!(states(node), "inactive active inactive inactive");
}

fn converted_objects(node: &Node) {
    let steady = node.unit_property("steady", "InvocationID");
    node.write("/srv/sources.yaml", SOURCES);
    node.sh("mcfgd convert /srv/sources.yaml | mcfgd apply -f -");
    assert_eq!(node.status()["verified"], true);
    let config = node.configz();
    assert_eq!(config["maxPods"], 77);
    assert!(
        config["systemReserved"]["memory"]
            .as_str()
            .unwrap()
            .ends_with("Mi")
    );
    node.sh("systemctl start noisy");
    assert_eq!(states(node), "active inactive inactive inactive");
    // This is what starts the timer at a boot.
    assert_eq!(
        node.unit_property("tick.timer", "WantedBy"),
        "multi-user.target"
    );

    node.mcfgd("delete pods units").exits(0);
    assert_eq!(node.status()["verified"], true);
    let config = node.configz();
    assert!(config["maxPods"] == 110 && config["systemReserved"].is_null());
    assert_eq!(states(node), "inactive active inactive inactive");
    assert_eq!(node.unit_property("tick.timer", "WantedBy"), "");
    assert_eq!(node.unit_property("steady", "InvocationID"), steady);
}

fn recipes(node: &Node) {
    let fstab = node.read("/etc/fstab");
    let files =
        "-f /examples/unit-on.yaml -f /examples/before-kubelet.yaml -f /examples/mount.yaml";
    let output = node.mcfgd(&format!("apply {files}")).exits(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert_eq!(node.status()["verified"], true);
    assert_eq!(states(node), "active active inactive inactive");
    assert_eq!(node.sh("stat -c %a /var/lib/scratch"), "1777\n");
    node.sh("mountpoint /var/mnt/data; rmdir /var/lib/scratch");

    node.mcfgd("delete 50-fstrim-on 50-before-kubelet 50-mount-data")
        .exits(0);
    assert_eq!(states(node), "inactive active inactive inactive");
    assert!(!node.exists("/var/lib/scratch"));
    assert_eq!(node.read("/etc/fstab"), fstab);
    // Pods may still use it, but the kubelet no longer depends on it.
    node.sh("systemctl stop var-mnt-data.mount; systemctl is-active kubelet");
}
