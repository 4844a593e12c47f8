//! The kubelet's commands, and the command line that mcfgd works out, on a real node.

mod running_pods;
mod supervised;
mod workload;

use serde_json::{Value, json};

use crate::harness::{Lab, Node, wait_for};

const ETC: &str = "/etc/systemd/system/kubelet.service.d";
const KUBEADM: &str = "$KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS";

fn running_command_line(node: &Node) -> Value {
    let mut text = String::new();
    // Between fork and exec the process still has systemd's.
    wait_for("the kubelet's process", || {
        text = node
            .try_sh("cat /proc/$(systemctl show --value -p MainPID kubelet)/cmdline")
            .stdout;
        text.contains("--config")
    });
    text.split_terminator('\0').collect()
}

#[test]
#[ignore = "needs the lab"]
fn the_computed_command_line_is_the_running_one() {
    let node = Lab::new().boot(1);
    let service = |lines: &str| format!("[Service]\n{lines}\n");
    let command = |words: &str| service(&format!("ExecStart=\nExecStart={words}"));
    let extra = |flags: &str| service(&format!("Environment=\"KUBELET_EXTRA_ARGS={flags}\""));
    let etc = |name: &str| format!("{ETC}/{name}");
    // Each step adds to those before it.
    let steps = [
        (etc("20-a.conf"), extra("--max-pods=120   --v 1")),
        (
            "/run/systemd/system/kubelet.service.d/30-b.conf".into(),
            extra("--max-pods=130 '--provider-id=a b'"),
        ),
        // The same name in a stronger folder hides it.
        (
            etc("30-b.conf"),
            extra("--max-pods=140 --provider-id=%n-%%"),
        ),
        // A file beats Environment=, wherever that stands.
        (
            "/etc/default/kubelet".into(),
            "# note\nKUBELET_EXTRA_ARGS=\"--max-pods=150 \\\n --pods-per-core=9\"\nID='x y'\n"
                .into(),
        ),
        (
            etc("40-c.conf"),
            command(&format!(
                "/usr/bin/kubelet {KUBEADM} \\\n# note\n  --provider-id=id:${{ID}} $UNSET"
            )),
        ),
        (
            "/etc/systemd/system/service.d/50-all.conf".into(),
            service("UnsetEnvironment=ID"),
        ),
        (
            etc("60-d.conf"),
            command(&format!(
                "-@/usr/bin/kubelet renamed {KUBEADM} \"--provider-id=\\x41 $$B\""
            )),
        ),
        (
            etc("70-e.conf"),
            command(&format!(
                "kubelet {KUBEADM} $KUBELET_EXTRA_ARGS --config-dir /opt"
            )),
        ),
        (
            etc("80-f.conf"),
            service(
                "EnvironmentFile=\nEnvironmentFile=-/etc/none\nEnvironmentFile=/var/lib/kubelet/*.env",
            ),
        ),
    ];
    let mut last = running_command_line(&node);
    assert_eq!(
        node.mcfgd("kubelet show -o json").exits(0).json()["commandLine"],
        last
    );
    for (path, text) in steps {
        node.write(&path, &text);
        let shown = node.mcfgd("kubelet show -o json").exits(0).json();
        node.sh("systemctl daemon-reload; systemctl restart kubelet");
        let running = running_command_line(&node);
        assert_eq!(shown["commandLine"], running, "after {path}");
        assert_ne!(running, last, "{path} changes nothing");
        let real = node.configz();
        for key in ["maxPods", "providerID", "podsPerCore"] {
            assert_eq!(shown["config"][key], real[key], "{key} after {path}");
        }
        last = running;
    }
}

#[test]
#[ignore = "needs the lab"]
fn from_a_stock_node_to_a_changed_setting_and_back() {
    let node = Lab::new().boot(1);
    let (stock, command_line) = (node.configz(), running_command_line(&node));
    node.sh("mcfgd kubelet enable | mcfgd apply -f -");
    node.sh("mcfgd kubelet set maxPods=200 | mcfgd apply -f -");
    node.sh("mcfgd kubelet set systemReserved.memory=1Gi evictionHard.memory.available=500Mi | mcfgd apply -f -");
    let real = node.configz();
    assert_eq!(
        [&real["maxPods"], &real["systemReserved"]],
        [&json!(200), &json!({"memory": "1Gi"})]
    );
    assert_eq!(
        [
            &real["evictionHard"]["memory.available"],
            &real["evictionHard"]["nodefs.available"]
        ],
        ["500Mi", "10%"]
    );

    let refusal = node.mcfgd("kubelet set kubeReserved.memory=1Pi").exits(1);
    assert!(
        refusal.stdout.is_empty() && refusal.stderr.contains("more memory is reserved"),
        "{}",
        refusal.stderr
    );

    node.sh("mcfgd delete 60-worker-kubelet-maxpods");
    let real = node.configz();
    assert_eq!(
        [&real["maxPods"], &real["systemReserved"]],
        [&json!(110), &json!({"memory": "1Gi"})]
    );
    node.sh(
        "mcfgd delete 60-worker-kubelet-{systemreserved.memory,evictionhard.memory.available} 50-worker-kubelet-enable",
    );
    assert_eq!(
        (node.configz(), running_command_line(&node)),
        (stock, command_line)
    );

    // Behind a shell, another base file passes only if it keeps the platform's values.
    let wrap = |base: &str| {
        let command = format!("/bin/sh -c 'exec kubelet {KUBEADM} --config={base}'");
        node.write(
            "/root/wrap.conf",
            &format!("[Service]\nExecStart=\nExecStart={command}\n"),
        );
        node.sh(&format!(
            "mcfgd new wrap {ETC}/50-wrap.conf=/root/wrap.conf --restart kubelet >/root/wrap.yaml"
        ));
        node.mcfgd("apply -f /root/wrap.yaml")
    };
    node.sh("sed 's/^clusterDomain:.*/clusterDomain: other/' /var/lib/kubelet/config.yaml >/etc/other.yaml");
    node.sh("(cat /var/lib/kubelet/config.yaml; echo 'podsPerCore: 99') >/etc/same.yaml");
    assert!(
        wrap("/etc/other.yaml")
            .exits(1)
            .stderr
            .contains("`clusterDomain` is managed by the platform")
    );
    wrap("/etc/same.yaml").exits(0);
    assert_eq!(node.configz()["podsPerCore"], 99);
}
