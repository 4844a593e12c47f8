//! The daemon under its own unit.

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::{
    harness::{Lab, Node, wait_for},
    objects::{FATAL, MANIFESTS, SNIPPETS, files, policy, snippet},
};

const SETTINGS: &str = "/etc/mcfgd/config.yaml";

fn node_with_daemon(settings: &str) -> Node {
    let node = Lab::new().boot(1);
    node.write(SETTINGS, settings);
    node.install_daemon();
    node
}

fn note(text: &str) -> String {
    files("note", &[("/etc/note", text)])
}

/// Waits until the daemon has seen everything before this call, by having it repair a file.
fn catch_up(node: &Node, text: &str) {
    node.sh("rm /etc/note");
    node.wait_for_file("/etc/note", text);
}

#[test]
#[ignore = "needs the lab"]
fn the_folder_is_followed_however_it_changes() {
    let node = node_with_daemon("settleTime: 1s\n");
    node.add_app("");
    let app = files("app", &[("/etc/app/start", "a=1\n")])
        + &policy("app", "/etc/app", &["Restart app.service"]);
    node.drop_manifest("app", &app);
    node.drop_manifest("note", &note("1"));
    node.wait_for_file("/etc/note", "1");
    node.wait_for_status("Done", "");
    assert_eq!(node.app_starts(), 2);

    node.sh(&format!(
        "cp -r {MANIFESTS} /srv/copy; cd {MANIFESTS}; rm *; cp /srv/copy/note.yaml .; sleep 0.5; cp /srv/copy/* ."
    ));
    // The first half of this file is valid by itself, and would take the note away.
    node.write("/srv/rest", &note("2"));
    let halves = format!(
        "exec >{MANIFESTS}/note.yaml; echo '# notes'; echo half >&2; until [[ -e /run/go ]]; do sleep 0.1; done; cat /srv/rest"
    );
    let writer = node.spawn(&halves);
    wait_for("the first half", || {
        node.read(&format!("{MANIFESTS}/note.yaml")) == "# notes\n"
    });
    catch_up(&node, "1");
    node.sh("touch /run/go");
    writer.wait().success();
    node.wait_for_file("/etc/note", "2");

    node.sh(&format!("rm -r {MANIFESTS}"));
    node.wait_for_status("Degraded", "is missing");
    catch_up(&node, "2");
    // As a ConfigMap volume is laid out, and swapped.
    for version in ["3", "4"] {
        node.write(
            &format!("/srv/v{version}/all.yaml"),
            &(app.clone() + &note(version)),
        );
        node.sh(&format!("mkdir -p {MANIFESTS}; cd {MANIFESTS}; mv /srv/v{version} ..{version}; ln -s ..{version} ..new; mv -T ..new ..data"));
        node.sh(&format!(
            "cd {MANIFESTS}; [[ -L all.yaml ]] || ln -s ..data/all.yaml all.yaml"
        ));
        node.wait_for_file("/etc/note", version);
    }
    // As git-sync does it: the folder itself is a link.
    node.write("/srv/git/all.yaml", &(app.clone() + &note("5")));
    node.sh(&format!(
        "mv {MANIFESTS} /srv/old; ln -s /srv/git {MANIFESTS}"
    ));
    node.wait_for_file("/etc/note", "5");

    node.drop_manifest("bad", "kind: [");
    node.drop_manifest(
        "worse",
        &files("worse", &[("/etc/systemd/system/a.service", "")]),
    );
    let status = node.wait_for_status("Degraded", "a.service");
    assert!(status["reason"].as_str().unwrap().contains("bad.yaml:"));
    catch_up(&node, "5");
    wait_for("the status line", || {
        node.unit_property("mcfgd.service", "StatusText")
            .starts_with("Degraded: ")
    });
    node.sh(&format!("rm {MANIFESTS}/{{bad,worse}}.yaml"));
    wait_for("the daemon to heal", || {
        node.unit_property("mcfgd.service", "StatusText")
            .starts_with("Done")
    });
    assert_eq!(
        (
            node.app_starts(),
            node.unit_property("mcfgd.service", "NRestarts").as_str()
        ),
        (2, "0")
    );
}

#[test]
#[ignore = "needs the lab"]
fn drift_is_repaired_reported_or_left_to_its_other_owner() {
    let node = node_with_daemon("settleTime: 1s\nmetricsAddress: 127.0.0.1:9477\n");
    node.add_app("");
    let app = files("app", &[("/etc/app/start", "a=1\n")])
        + &policy("app", "/etc/app", &["Drain", "Restart app.service"]);
    node.apply(&(app + &note("1")))
        .exits(0)
        .says("in no cluster");
    for (n, meddling) in [
        "echo meddled=1 >start",
        "chmod 600 start",
        "chown 1:1 start",
        "rm -r /etc/app",
    ]
    .iter()
    .enumerate()
    {
        node.sh(&format!("cd /etc/app; {meddling}"));
        wait_for("the repair", || node.history().len() == n + 2);
        assert_eq!(
            node.sh("stat -c '%a %u' /etc/app/start; cat /etc/app/start"),
            "644 0\na=1\n"
        );
        assert_eq!(
            node.history()[n + 1]["actions"],
            serde_json::json!(["Restart app.service"])
        );
    }
    node.mcfgd("history 2").says("-meddled=1");
    assert!(
        node.sh("journalctl -u mcfgd -o cat MCFGD_KIND=repair MCFGD_REVISION=2")
            .contains("/etc/app/start")
    );

    let rival = node.spawn(
        "while :; do [[ $(</etc/note) == rival ]] || echo rival >/etc/note; sleep 0.1; done",
    );
    node.wait_for_status("Degraded", "something keeps rewriting it");
    let metric = |line: &str| {
        wait_for(line, || {
            node.sh("curl -sf 127.0.0.1:9477/metrics")
                .lines()
                .any(|l| l == line)
        })
    };
    metric("mcfgd_state{state=\"Degraded\"} 1");
    metric("mcfgd_drifted_files 1");
    metric("mcfgd_drift_repairs_total 10");
    rival.signal("KILL");
    node.mcfgd("apply").exits(0);

    node.mcfgd("pause").exits(0);
    node.sh("systemctl restart mcfgd; echo paused=1 >/etc/app/start");
    metric("mcfgd_paused 1");
    metric("mcfgd_drifted_files 1");
    node.mcfgd("apply").exits(1).says("paused");
    node.write(
        SETTINGS,
        "settleTime: 1s\nmetricsAddress: 127.0.0.1:9477\ndrift: report\n",
    );
    node.sh("systemctl reload mcfgd");
    wait_for("the reload", || {
        node.unit_property("mcfgd.service", "StatusText")
            .contains("drift: report")
    });
    node.mcfgd("resume").exits(0);
    metric("mcfgd_paused 0");
    assert_eq!(node.read("/etc/app/start"), "paused=1\n");
    node.mcfgd("apply --repair").exits(0);
    metric("mcfgd_state{state=\"Done\"} 1");
}

#[test]
#[ignore = "needs the lab"]
fn a_crash_or_a_reboot_in_the_gate_of_a_bad_change_ends_rolled_back() {
    let node = node_with_daemon("settleTime: 2s\n");
    node.enable_snippets();
    // It takes long to die, which leaves time to interrupt the gate.
    node.write(
        "/usr/local/bin/doomed",
        "#!/bin/sh\nuntil [ -e /var/die ]; do sleep 0.1; done; exit 1\n",
    );
    node.sh("chmod +x /usr/local/bin/doomed");
    let interruptions: [&dyn Fn(); 2] =
        [&|| drop(node.sh("systemctl kill -s KILL mcfgd")), &|| {
            node.crash()
        }];
    for (n, interrupt) in interruptions.iter().enumerate() {
        let path = "/etc/systemd/system/kubelet.service.d/90-doomed.conf";
        let text =
            format!("[Service]\nExecStart=\nExecStart=/usr/local/bin/doomed {n}\nRestartSec=1\n");
        node.drop_manifest(
            "doomed",
            &(files("doomed", &[(path, &text)])
                + &policy("doomed", path, &["Restart kubelet.service"])),
        );
        node.wait_for_status("Working", "checking health");
        interrupt();
        node.sh("touch /var/die");
        node.wait_for_status("Degraded", "was rolled back");
        assert!(node.kubelet_is_healthy() && !node.exists(path));
        node.sh("rm /var/die");
    }
    // The daemon does not try it again, even when it starts anew; taking the input away heals the node.
    let invocation = node.invocation("kubelet.service");
    node.sh("systemctl restart mcfgd");
    wait_for("the status line", || {
        node.unit_property("mcfgd.service", "StatusText")
            .contains("was rolled back")
    });
    node.sh(&format!("rm {MANIFESTS}/doomed.yaml"));
    assert_eq!(node.wait_for_status("Done", "")["rollbacks"], 2);
    assert_eq!(node.invocation("kubelet.service"), invocation);
}

#[test]
#[ignore = "needs the lab"]
fn a_kubelet_change_with_no_policy_is_judged_at_the_next_start() {
    let node = node_with_daemon("settleTime: 2s\n");
    node.mcfgd("apply -f /examples/kubelet/config-dir.yaml -f /examples/kubelet/max-pods.yaml")
        .exits(0);
    node.sh("systemctl daemon-reload; systemctl restart kubelet");
    wait_for("the good change to pass", || {
        node.status()["verified"] == true
    });

    node.drop_manifest("fatal", &(snippet("fatal", FATAL) + &note("1")));
    assert_eq!(
        node.wait_for_status("Done", "until the kubelet next starts")["verified"],
        false
    );
    // Not even a pause holds a rollback up.
    node.mcfgd("pause").exits(0);
    node.sh("systemctl restart kubelet");
    node.wait_for_status("Degraded", "at its next start");
    assert!(!node.exists(&format!("{SNIPPETS}/fatal.conf")) && node.exists("/etc/note"));
    assert_eq!(node.configz()["maxPods"], 200);
    node.mcfgd("resume").exits(0);
    node.drop_manifest("fatal", &note("1"));
    node.wait_for_status("Done", "");
}

#[test]
#[ignore = "needs the lab"]
fn files_are_whole_before_the_kubelet_starts_and_follow_the_os_image() {
    let node = node_with_daemon("settleTime: 2s\n");
    node.write("/etc/note", "image 1");
    node.enable_snippets();
    node.apply(&(snippet("pods", "maxPods: 150") + &note("ours")))
        .exits(0);
    node.write(
        "/var/theirs.conf",
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
    );
    node.sh(&format!("cp /var/theirs.conf {SNIPPETS}"));
    assert_eq!(
        node.status()["unmanagedSnippets"],
        serde_json::json!([format!("{SNIPPETS}/theirs.conf")])
    );

    // /etc does not outlive the boot, and the new image has another version of the file.
    node.sh(&format!(
        "systemctl stop mcfgd; rm -r {SNIPPETS} /etc/systemd/system/kubelet.service.d; printf 'image 2' >/etc/note"
    ));
    node.crash();
    node.wait_for_status("Done", "");
    assert_eq!(
        (
            node.configz()["maxPods"].clone(),
            node.read("/etc/note").as_str()
        ),
        (150.into(), "ours")
    );
    assert_eq!(
        node.sh("journalctl -b -u kubelet | grep -c 'Started kubelet.service'"),
        "1\n"
    );

    node.sh("sed -i 's/$KUBELET_EXTRA_ARGS/& --node-labels=vendor=1/' /usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf");
    wait_for("the vendor's flag to be reported", || {
        node.sh("journalctl -u mcfgd").contains("--node-labels")
    });

    node.mcfgd("reset").exits(0).says("paused");
    assert_eq!(
        (
            node.configz()["maxPods"].clone(),
            node.read("/etc/note").as_str()
        ),
        (110.into(), "image 2")
    );
}

#[test]
#[ignore = "needs the lab"]
fn the_daemon_outlasts_restarts_of_the_bus_of_systemd_and_of_itself() {
    let node = node_with_daemon("settleTime: 1s\n");
    node.add_app("ExecStartPre=/bin/sh -c 'while [ -e /run/wait ]; do sleep 0.1; done'");
    node.drop_manifest(
        "policy",
        &policy("app", "/etc/app", &["Restart app.service"]),
    );
    for (n, upset) in ["systemctl restart dbus", "systemctl daemon-reexec"]
        .iter()
        .enumerate()
    {
        // In the middle of a job, whose end is then never signalled.
        node.sh("touch /run/wait");
        node.drop_manifest(
            "app",
            &files("app", &[("/etc/app/start", &format!("a={n}\n"))]),
        );
        wait_for("the job", || {
            node.unit_property("app.service", "SubState") == "start-pre"
        });
        node.sh(&format!("{upset}; rm /run/wait"));
        assert_eq!(node.wait_for_status("Done", "")["rollbacks"], 0);
        assert_eq!(node.app_starts(), n + 2);
    }

    let path = "/etc/systemd/system/mcfgd.service.d/nice.conf";
    node.drop_manifest(
        "own",
        &(files("own", &[(path, "[Service]\nNice=3\n")])
            + &policy("own", path, &["Restart mcfgd.service"])),
    );
    wait_for("the change", || {
        node.history().last().unwrap()["paths"][0] == path
    });
    assert_eq!(node.status()["verified"], true);
    assert_eq!(
        node.sh("ps -o ni= -C mcfgd; journalctl -u mcfgd | grep -c 'Started mcfgd'")
            .replace(' ', ""),
        "3\n2\n"
    );
    node.sh("systemctl stop mcfgd");
    assert_eq!(node.unit_property("mcfgd.service", "Result"), "success");
}

#[test]
#[ignore = "needs the lab"]
fn the_daemon_disrupts_nothing_that_nobody_asked_for() {
    let node = node_with_daemon("settleTime: 1s\n");
    node.sh("mkdir /etc/v1 /etc/v2; ln -s v1 /etc/linked");
    node.apply(&(files("c", &[("/etc/linked/c", "c")]) + &note("1")))
        .exits(0);
    // After a boot, the write is no longer owed a policy that comes late.
    node.crash();
    let boot = node.boot_id();
    node.apply(&policy("c", "/etc/linked", &["Reboot"]))
        .exits(0);
    node.sh("ln -sfn v2 /etc/linked");
    node.wait_for_file("/etc/v2/c", "c");
    node.wait_for_status("Done", "");
    assert!(!node.exists("/etc/v1/c") && node.boot_id() == boot);

    // Settings that a command has gone by are the daemon's too. Here they leave a drain waiting for the API server.
    node.write(SETTINGS, "settleTime: 1s\nkubeconfig: /etc/missing\n");
    let apply = node.feed(
        "exec mcfgd apply -f -",
        &(files("d", &[("/etc/d", "d")]) + &policy("d", "/etc/d", &["Drain"])),
    );
    wait_for("the drain", || apply.printed().contains("waiting: "));
    apply.signal("KILL");
    catch_up(&node, "1");
    node.drop_manifest("bad", "kind: [");
    node.wait_for_status("Degraded", "draining since");
    node.drop_manifest(
        "bad",
        &(files("e", &[("/etc/e", "e")]) + &policy("e", "/etc/e", &["Reboot"])),
    );
    node.wait_for_status("Working", "waits for `mcfgd apply`");
    node.write(SETTINGS, "settleTime: 1s\n");
    node.sh("systemctl reload mcfgd");
    catch_up(&node, "1");
    assert!(!node.exists("/etc/d") && !node.exists("/etc/e"));
    node.sh(&format!("rm {MANIFESTS}/bad.yaml"));
    node.wait_for_file("/etc/d", "d");
    assert_eq!(node.boot_id(), boot);
}

#[test]
#[ignore = "needs the lab"]
fn the_sandbox_lets_the_daemon_restore_every_attribute() {
    let node = node_with_daemon("");
    node.sh("echo stock >/etc/note; chown 7:8 /etc/note; chmod 6750 /etc/note");
    let net_raw = [2 << 24, 1 << 13, 0, 0, 0].map(u32::to_le_bytes);
    let attributes = [
        ("security.capability", net_raw.as_flattened()),
        ("security.note", b"a"),
        ("trusted.note", b"b"),
        ("user.note", b"c"),
    ];
    let path = node.path("/etc/note");
    for (name, value) in attributes {
        setxattr(&path, name, value, XattrFlags::empty()).unwrap();
    }
    node.drop_manifest("note", &note("1"));
    node.wait_for_file("/etc/note", "1");
    node.drop_manifest("note", &files("other", &[("/etc/other", "")]));
    node.wait_for_file("/etc/note", "stock\n");
    assert_eq!(node.sh("stat -c '%a %u:%g' /etc/note"), "6750 7:8\n");
    for (name, value) in attributes {
        let mut found = [0; 64];
        let length = getxattr(&path, name, &mut found).unwrap();
        assert_eq!(&found[..length], value, "{name}");
    }
}
