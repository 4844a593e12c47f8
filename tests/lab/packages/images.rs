//! The system extension and the container image, made from the binary under test.

use std::fs;

use serde_json::json;

use crate::{
    harness::{IMAGE, Lab, source, wait_for},
    packages::run_among_packages,
};

#[test]
#[ignore = "needs the lab"]
fn the_system_extension_alone_gives_a_running_daemon_on_a_read_only_usr() {
    let node = Lab::new().create_bare(1);
    // A container has no loop devices, so it gets the extension as a folder.
    let extension = node.path("/var/lib/extensions/mcfgd");
    fs::create_dir_all(&extension).unwrap();
    run_among_packages(&format!(
        "unsquashfs -f -d '{}' ./*.raw",
        extension.display()
    ))
    .success();
    // The lab's systemd is older than 255.
    let manual = fs::read_to_string(source("docs/installing.md")).unwrap();
    let (_, rest) = manual.split_once("```ini\n").unwrap();
    let (reload, _) = rest.split_once("```").unwrap();
    node.offline(&format!(
        "install -D -m644 /dev/stdin /etc/systemd/system/systemd-sysext.service.d/reload.conf <<<'{reload}'
         systemctl enable systemd-sysext"
    ));
    node.protect_usr();
    node.start();

    wait_for("the daemon", || {
        node.unit_property("mcfgd.service", "ActiveState") == "active"
    });
    assert!(node.try_sh("touch /usr/a").stderr.contains("Read-only"));
    let moment = |unit, name| node.unit_property(unit, name).parse::<u64>().unwrap();
    let files_whole = moment("mcfgd-boot.service", "ActiveEnterTimestampMonotonic");
    assert!(
        (1..=moment("kubelet.service", "InactiveExitTimestampMonotonic")).contains(&files_whole)
    );

    let original = node.read("/etc/motd");
    node.drop_manifest(
        "motd",
        &node.read("/usr/share/doc/mcfgd/examples/motd.yaml"),
    );
    wait_for("the example to be applied", || {
        node.read("/etc/motd") != original
    });

    node.sh("systemctl stop mcfgd; systemctl daemon-reload");
    assert_eq!(
        node.unit_property("mcfgd.service", "ActiveState"),
        "inactive"
    );
}

#[test]
#[ignore = "needs the lab"]
fn the_image_runs_the_controller_with_no_privileges_and_a_read_only_root() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.import_image();
    let manifests = node.mcfgd("cluster manifests").success();
    lab.try_kubectl("apply --server-side -f -", &manifests)
        .success();
    node.write(
        "/etc/admin.conf",
        &lab.hub("cat $KUBECONFIG").wait().success(),
    );
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "controller"},
        "spec": {
            "nodeName": "node1",
            "hostNetwork": true,
            "volumes": [{"name": "kubeconfig", "hostPath": {"path": "/etc/admin.conf"}}],
            "containers": [{
                "name": "controller",
                "image": IMAGE,
                "imagePullPolicy": "Never",
                "args": ["controller", "--kubeconfig", "/kubeconfig"],
                "volumeMounts": [{"name": "kubeconfig", "mountPath": "/kubeconfig"}],
                "securityContext": {
                    "runAsNonRoot": true,
                    "readOnlyRootFilesystem": true,
                    "allowPrivilegeEscalation": false,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
        },
    });
    lab.try_kubectl("apply -f -", &pod.to_string()).success();

    let holders = "get leases -n kube-system -o jsonpath='{.items[*].spec.holderIdentity}'";
    wait_for("the controller's Lease", || {
        lab.kubectl(holders).contains("node1")
    });
    assert_eq!(node.sh("ps -o uid= -C mcfgd").trim(), "65532");
    assert!(node.exists(&format!(
        "/proc/{}/root/usr/share/zoneinfo/Europe/Berlin",
        node.sh("pgrep -x mcfgd").trim()
    )));
}
