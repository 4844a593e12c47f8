//! A rollback brings the node back, and a good change is not blamed.

use serde_json::json;

use crate::{
    gate::pod,
    harness::{Lab, Node, wait_for},
    objects::{MANIFESTS, SNIPPETS, files, policy, snippet},
};

const SETTINGS: &str = "/etc/mcfgd/config.yaml";
const MISSING_FILE: &str = "EnvironmentFile=/missing";

fn drop_in(unit: &str, text: &str, actions: &[&str]) -> String {
    let path = format!("/etc/systemd/system/{unit}.service.d/50-test.conf");
    let file = files(unit, &[(&path, &format!("[Service]\n{text}\n"))]);
    if actions.is_empty() {
        file
    } else {
        file + &policy(unit, &path, actions)
    }
}

fn is_active(node: &Node, unit: &str) -> bool {
    node.unit_property(unit, "ActiveState") == "active"
}

#[track_caller]
fn is_verified(node: &Node, change: &str) {
    let result = node
        .feed("mcfgd apply -o json -f -", change)
        .wait()
        .exits(0)
        .json();
    assert_eq!(result["verified"], true, "{result}");
}

/// Has the daemon roll `change` back, and then takes it away.
#[track_caller]
fn the_daemon_rolls_back(node: &Node, change: &str, words: &str) {
    node.drop_manifest("bad", change);
    let status = node.wait_for_status("Degraded", "was rolled back");
    assert!(status["reason"].to_string().contains(words), "{status}");
    assert_eq!(status["verified"], true, "{status}");
    node.sh(&format!("rm {MANIFESTS}/bad.yaml"));
    node.wait_for_status("Done", "");
}

#[test]
#[ignore = "needs the lab"]
fn a_rollback_brings_back_what_depends_on_the_unit_and_what_it_needs_itself() {
    let node = Lab::new().boot(1);
    node.write(
        "/usr/lib/systemd/system/kubelet.service.d/05-eks.conf",
        "[Unit]\nRequires=containerd.service\n",
    );
    node.add_app("[Unit]\nRequires=containerd.service\nAfter=containerd.service");
    node.install_daemon();
    let all_are_up = || {
        ["containerd", "kubelet", "app", "dbus", "mcfgd"]
            .iter()
            .all(|unit| is_active(&node, unit))
    };

    let restart = ["Restart containerd.service"];
    the_daemon_rolls_back(
        &node,
        &drop_in("containerd", "ExecStartPre=/bin/false", &restart),
        "containerd.service",
    );
    assert!(all_are_up());
    // systemd restarts the kubelet together with the runtime, perhaps before that serves its CRI.
    is_verified(&node, &drop_in("containerd", "Environment=A=1", &restart));

    for actions in [&["Restart mcfgd.service"][..], &[]] {
        the_daemon_rolls_back(
            &node,
            &drop_in("mcfgd", MISSING_FILE, actions),
            "mcfgd.service",
        );
        assert!(all_are_up());
    }
    the_daemon_rolls_back(
        &node,
        &drop_in("dbus", MISSING_FILE, &["Restart dbus.service"]),
        "dbus.service",
    );
    assert!(all_are_up());
    node.sh("busctl --system list");

    // Any unit's files are judged at its next start.
    node.drop_manifest("late", &drop_in("app", "ExecStartPre=/bin/false", &[]));
    assert_eq!(
        node.wait_for_status("Done", "until app.service next starts")["verified"],
        false
    );
    node.try_sh("systemctl daemon-reload; systemctl restart app");
    node.wait_for_status(
        "Degraded",
        "app.service failed in a command beside its main one",
    );
    assert!(all_are_up());
    node.sh(&format!("rm {MANIFESTS}/late.yaml"));
    node.wait_for_status("Done", "");

    // The undo stays although the runtime is away when it is made.
    node.sh("rm /usr/lib/systemd/system/kubelet.service.d/05-eks.conf; systemctl daemon-reload");
    node.mcfgd("apply -f /examples/kubelet/config-dir.yaml")
        .exits(0);
    node.sh("systemctl daemon-reload; systemctl restart kubelet");
    wait_for("the snippet folder", || node.status()["verified"] == true);
    node.drop_manifest(
        "late",
        &snippet("late", "imageServiceEndpoint: unix:///run/missing.sock"),
    );
    node.wait_for_status("Done", "until the kubelet next starts");
    node.sh("systemctl stop containerd; systemctl restart kubelet; systemd-run --on-active=6 --timer-property=AccuracySec=100ms systemctl start containerd");
    node.wait_for_status("Degraded", "at its next start");
    wait_for("the kubelet", || node.kubelet_is_healthy());
    assert!(!node.exists(&format!("{SNIPPETS}/late.conf")));

    node.sh("systemctl stop mcfgd; sed -i 's/\"lastRevision\":/\"lastRevision\":1/' /var/lib/mcfgd/state.json");
    node.mcfgd("reset")
        .exits(4)
        .says("state.json is damaged: its checksum is wrong");
}

fn slow_units_are_given_their_time(node: &Node) {
    node.write(
        SETTINGS,
        "settleTime: 1s\nstartTimeout: 6s\ntrialPod: false\n",
    );
    node.add_app("ExecStop=/bin/sleep 9");
    let restart = ["Restart app.service"];
    is_verified(node, &drop_in("app", "Environment=A=1", &restart));
    is_verified(
        node,
        &drop_in(
            "app",
            "ExecStop=\nExecStartPre=/bin/sleep 9\nTimeoutStartSec=0",
            &restart,
        ),
    );
    node.write(SETTINGS, "settleTime: 2s\nstartTimeout: 30s\n");
}

fn the_kubelet_waits_for_the_runtimes_cri(node: &Node) {
    // The runtime tells systemd at once that it is ready, and serves its CRI only later.
    let late = "Type=simple\nExecStart=\nExecStart=/bin/sh -c 'sleep 2; exec containerd'";
    let both = ["Restart containerd.service", "Restart kubelet.service"];
    is_verified(node, &drop_in("containerd", late, &both));
    assert_eq!(node.unit_property("kubelet", "NRestarts"), "0");
    node.mcfgd("delete containerd").exits(0);
}

fn the_kubelets_own_settings_fail_no_sign(node: &Node) {
    let verifies = "featureGates: {KubeletEnsureSecretPulledImages: true}\nimagePullCredentialsVerificationPolicy: AlwaysVerify";
    is_verified(
        node,
        &snippet("own", &format!("nodeLeaseDurationSeconds: 600\n{verifies}")),
    );
    is_verified(
        node,
        &drop_in(
            "containerd",
            "Environment=A=1",
            &["Restart containerd.service"],
        ),
    );
    node.mcfgd("delete own").exits(0);
}

fn a_reserved_cpu_is_taken_from_a_pinned_pod(lab: &Lab, node: &Node) {
    let reserve = |cpu| {
        let drains = policy(
            "cpu",
            &format!("{SNIPPETS}/cpu.conf"),
            &["Drain", "Restart kubelet.service"],
        );
        snippet(
            "cpu",
            &format!("cpuManagerPolicy: static\nreservedSystemCPUs: '{cpu}'"),
        ) + &drains
    };
    is_verified(node, &reserve(0));
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "pinned", "uid": "pinned", "controller": true});
    let limits = json!({"limits": {"cpu": "1", "memory": "64Mi"}});
    let container = json!({"name": "main", "image": "lab.invalid/idle:1", "imagePullPolicy": "Never", "resources": limits});
    let pinned =
        json!({"metadata": {"ownerReferences": [owner]}, "spec": {"containers": [container]}});
    lab.try_kubectl("create -f -", &pod(1, "pinned", &pinned))
        .success();
    lab.kubectl("wait --for=condition=Ready --timeout=3m pod/pinned");
    let pinned_to = || {
        node.sh("grep -oP '\"main\":\"\\K\\d+' /var/lib/kubelet/cpu_manager_state")
            .trim()
            .parse::<u32>()
            .unwrap()
    };
    let cpu = pinned_to();
    node.apply(&reserve(cpu))
        .exits(0)
        .says("cpu_manager_state is removed");
    assert_ne!(pinned_to(), cpu);
    lab.kubectl("delete pod pinned --now");
}

fn an_outage_of_the_api_server_blames_nothing(lab: &Lab, node: &Node) {
    node.write(SETTINGS, "settleTime: 2s\nstartTimeout: 12s\n");
    node.install_daemon();
    node.sh("touch /run/wait");
    let waits = "ExecStop=\nExecStartPre=/bin/sh -c 'while [ -e /run/wait ]; do sleep 0.1; done'";
    node.sh(&format!("mcfgd pause; rm {MANIFESTS}/app.*"));
    node.drop_manifest("app", &drop_in("app", waits, &["Restart app.service"]));
    node.mcfgd("resume").exits(0);
    wait_for("the restart", || {
        node.unit_property("app", "SubState") == "start-pre"
    });
    lab.without_api(|| {
        node.sh("rm /run/wait");
        let status = node.wait_for_status("Degraded", "tries again once the node is well");
        assert!(
            status["reason"]
                .to_string()
                .contains("the API server did not answer"),
            "{status}"
        );
    });
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);
    assert!(node.sh("systemctl cat app").contains("/run/wait"));
}

fn one_pods_death_counts_only_if_it_recurs(lab: &Lab, node: &Node) {
    node.write(SETTINGS, "settleTime: 4s\n");
    let idle = json!([{"name": "main", "image": "lab.invalid/idle:1", "imagePullPolicy": "Never", "command": ["/bin/busybox", "sleep", "77777"]}]);
    lab.try_kubectl(
        "create -f -",
        &pod(1, "lonely", &json!({"spec": {"containers": idle}})),
    )
    .success();
    lab.kubectl("wait --for=condition=Ready --timeout=3m pod/lonely");
    let kill = "until pkill -KILL -xf '/bin/busybox sleep 77777'; do sleep 0.1; done";
    let app = |start: &str| {
        files("start", &[("/etc/app/start", start)])
            + &policy("start", "/etc/app", &["Restart app.service"])
    };
    node.apply(&app(&format!(
        "[ -e /run/once ] || {{ touch /run/once; {kill}; }}\n"
    )))
    .exits(0)
    .says("a container died in default/lonely; rolling back")
    .says("trying once more");
}

#[test]
#[ignore = "needs the lab"]
fn a_good_change_is_not_blamed() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    node.enable_snippets();
    slow_units_are_given_their_time(&node);
    the_kubelet_waits_for_the_runtimes_cri(&node);
    the_kubelets_own_settings_fail_no_sign(&node);
    a_reserved_cpu_is_taken_from_a_pinned_pod(&lab, &node);
    assert_eq!(node.status()["rollbacks"], 0);
    an_outage_of_the_api_server_blames_nothing(&lab, &node);
    one_pods_death_counts_only_if_it_recurs(&lab, &node);
}
