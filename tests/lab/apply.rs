//! `apply` and `delete` on a real node: policies, the health gate and rollback.

use crate::{
    harness::{Lab, Node, wait_for},
    objects::{FATAL, MANIFESTS, SNIPPETS, files, policy, snippet},
};

const KUBELET: &str = "kubelet.service";
const RESTART_APP: [&str; 1] = ["Restart app.service"];

/// Every path that a change could leave behind, with its contents.
fn configuration(node: &Node) -> String {
    node.sh("systemctl cat kubelet.service; find /etc/systemd/system /etc/kubernetes -printf '%p %m %s\\n' | sort")
}

fn app_config(text: &str) -> String {
    files("app", &[("/etc/app/start", text)])
}

#[test]
#[ignore = "needs the lab"]
fn a_setting_reaches_the_kubelet_and_goes_again_in_either_order() {
    let lab = Lab::with_api();
    let node = lab.boot(1);
    lab.pod(1, "idle", &[]);
    let container =
        || lab.kubectl("get pod idle -o jsonpath='{.status.containerStatuses[0].containerID}'");
    let (stock, running) = (configuration(&node), container());

    for order in [["max-pods", "config-dir"], ["config-dir", "max-pods"]] {
        for example in ["policy", "config-dir", "max-pods"] {
            node.mcfgd(&format!("apply -f /examples/kubelet/{example}.yaml"))
                .exits(0);
            assert!(node.kubelet_is_healthy());
        }
        assert_eq!(node.configz()["maxPods"], 200);
        let status = node.status();
        assert_eq!(
            (&status["state"], &status["verified"]),
            (&"Done".into(), &true.into())
        );

        let trace = || {
            node.sh("find /etc /var/lib/mcfgd -printf '%p %i %C@\\n'") + &node.invocation(KUBELET)
        };
        let before = trace();
        node.mcfgd("apply").exits(0).says("Nothing to do");
        assert_eq!(trace(), before);

        for name in order {
            node.mcfgd(&format!("delete 50-worker-kubelet-{name}"))
                .exits(0);
            assert!(node.kubelet_is_healthy());
        }
        assert_eq!(node.configz()["maxPods"], 110);
        assert_eq!(configuration(&node), stock);
    }
    assert_eq!(container(), running);
    assert!(
        node.sh("ctr -n k8s.io tasks ls")
            .lines()
            .any(|task| task.contains(&running[13..]) && task.contains("RUNNING"))
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_snippet_that_stops_the_kubelet_is_rolled_back() {
    let node = Lab::new().boot(1);
    node.enable_snippets();
    let restarts = || {
        node.sh("journalctl -u kubelet | grep -c 'Started kubelet.service'")
            .trim()
            .parse::<u32>()
            .unwrap()
    };
    let before = restarts();
    let three = [
        snippet("a", "maxPods: 150"),
        snippet("b", "podPidsLimit: 999"),
        snippet("c", "kubeAPIQPS: 60"),
    ];
    node.apply(&three.concat()).exits(0);
    assert_eq!(restarts(), before + 1);

    node.apply(&snippet("fatal", FATAL))
        .exits(3)
        .says("kubelet.service exited with status 1")
        .says("/run/missing.sock");
    assert_eq!(node.configz()["maxPods"], 150);
    assert!(
        !node.exists(&format!("{SNIPPETS}/fatal.conf"))
            && !node.sh(&format!("ls {MANIFESTS}")).contains("fatal")
    );
    // It was mcfgd that brought it back, not systemd after RestartSec.
    assert!(
        !node
            .sh("journalctl -u kubelet")
            .contains("Scheduled restart job")
    );
    assert_eq!(node.status()["state"], "Done");
    assert!(
        node.history().last().unwrap()["log"]
            .to_string()
            .contains("missing.sock")
    );

    // A kubelet that crash-loops already, as one does before it joins, cannot vouch for a change or against it.
    node.sh("echo 'KUBELET_EXTRA_ARGS=--kubeconfig=/missing' >/etc/default/kubelet; systemctl restart kubelet");
    node.apply(&snippet("a", "maxPods: 160"))
        .exits(0)
        .says("Not verified");
    assert_eq!(node.status()["verified"], false);
    node.sh("rm /etc/default/kubelet; systemctl restart kubelet");
    wait_for("the doubt to pass", || node.status()["verified"] == true);
}

#[test]
#[ignore = "needs the lab"]
fn any_service_is_gated() {
    let node = Lab::new().boot(1);
    node.add_app(
        "Restart=always\nRestartSec=0\n[Unit]\nStartLimitBurst=2\nStartLimitIntervalSec=1h",
    );
    node.apply(&(policy("app", "/etc/app", &RESTART_APP) + &app_config("good=1\n")))
        .exits(0);

    node.apply(&app_config("echo no such option >&2; exit 7\n"))
        .exits(3)
        .says("no such option");
    assert!(
        node.sh("journalctl -u app")
            .contains("Start request repeated too quickly")
    );
    assert_eq!(node.unit_property("app.service", "ActiveState"), "active");
    assert_eq!(node.read("/etc/app/start"), "good=1\n");

    // It comes up, and dies within the settle time.
    node.apply(&app_config("sleep 1; exit 1\n")).exits(3);
    // It is fine itself, but takes the kubelet down.
    node.apply(&app_config("systemctl kill -s KILL kubelet\n"))
        .exits(3)
        .says("kubelet.service was killed");
    assert!(node.kubelet_is_healthy());
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);

    node.sh("systemctl stop app");
    node.apply(&app_config("good=2\n"))
        .exits(0)
        .says("app.service was stopped, and stays stopped");
    assert_eq!(node.unit_property("app.service", "ActiveState"), "inactive");

    // A failed unit is started, and this time the change mends it.
    node.sh("systemctl start app; until systemctl is-failed -q app; do systemctl kill -s KILL app || :; done");
    node.apply(&app_config("good=3\n")).exits(0);
    assert_eq!(
        (
            node.unit_property("app.service", "ActiveState"),
            &node.status()["verified"]
        ),
        ("active".into(), &true.into())
    );
}

#[test]
#[ignore = "needs the lab"]
fn reloads_oneshots_and_hanging_jobs_are_judged_by_their_result() {
    let node = Lab::new().boot(1);
    node.write(
        "/etc/mcfgd/config.yaml",
        "settleTime: 1s\nstartTimeout: 8s\n",
    );
    node.write(
        "/usr/lib/systemd/system/once.service",
        "[Service]\nType=oneshot\nExecStart=/bin/sh /etc/once\n",
    );
    node.write("/etc/once", "true\n");
    node.write("/etc/reload", "true\n");
    node.add_app("ExecReload=/bin/sh /etc/reload");

    for (action, cause) in [
        ("Restart nope.service", "does not exist"),
        ("Reload containerd.service", "cannot reload"),
    ] {
        node.apply(&(policy("p", "/etc/x", &[action]) + &files("x", &[("/etc/x", "x")])))
            .exits(1)
            .says(cause);
        assert!(!node.exists("/etc/x"));
    }
    let policies = policy("once", "/etc/once", &["Restart once.service"])
        + &policy("reload", "/etc/reload", &["Reload app.service"]);
    node.apply(&policies).exits(0);
    for path in ["/etc/once", "/etc/reload"] {
        let name = &path[5..];
        node.apply(&files(name, &[(path, "echo bad line; exit 1\n")]))
            .exits(3)
            .says("bad line");
        node.apply(&files(name, &[(path, &format!("touch /run/{name}.ran\n"))]))
            .exits(0);
        assert!(node.exists(&format!("/run/{name}.ran")));
    }
    assert_eq!(node.app_starts(), 1);
    node.apply(&files("once", &[("/etc/once", "exec sleep infinity\n")]))
        .exits(3)
        .says("did not finish within 8 s");
    assert_eq!(
        node.unit_property("once.service", "ActiveState"),
        "inactive"
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_policy_that_comes_late_runs_once() {
    let node = Lab::new().boot(1);
    node.add_app("");
    let drop_in = files(
        "limit",
        &[(
            "/etc/systemd/system/app.service.d/limit.conf",
            "[Service]\nLimitNOFILE=4321\n",
        )],
    );
    node.apply(&(drop_in + &app_config("a=1\n")))
        .exits(0)
        .says("No policy");
    node.mcfgd("status").exits(0).says("written with no policy");
    assert_eq!(node.app_starts(), 1);

    // A restart has come between: enough for the file, but systemd has not read the drop-in.
    node.sh("systemctl restart app");
    node.apply(&policy("file", "/etc/app", &RESTART_APP))
        .exits(0);
    assert_eq!(node.app_starts(), 2);
    node.apply(&policy(
        "unit",
        "/etc/systemd/system/app.service.d",
        &RESTART_APP,
    ))
    .exits(0)
    .says("implied");
    node.mcfgd("apply").exits(0).says("Nothing to do");
    assert_eq!(
        (
            node.app_starts(),
            node.unit_property("app.service", "LimitNOFILE").as_str()
        ),
        (3, "4321")
    );
    assert_eq!(node.status()["reason"], "");

    // The policy goes with the file, and still runs for its removal.
    node.mcfgd("delete app file").exits(0);
    assert_eq!(
        (node.app_starts(), node.read("/etc/app/start").as_str()),
        (4, "true\n")
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_disk_that_cannot_take_a_change_loses_nothing() {
    let node = Lab::new().boot(1);
    node.sh(
        "mkdir /srv/{small,fixed}; mount -t tmpfs -o size=64k none /srv/small; mount -t tmpfs -o ro none /srv/fixed",
    );
    node.write("/srv/small/own", "own");
    node.sh("echo own >/srv/frozen; chattr +i /srv/frozen");
    let large = "x".repeat(100_000);
    node.apply(&files(
        "a",
        &[("/srv/small/own", "new"), ("/srv/small/z", &large)],
    ))
    .exits(3)
    .says("free space");
    assert_eq!(node.sh("ls -A /srv/small; cat /srv/small/own"), "own\nown");
    node.apply(&files("a", &[("/srv/fixed/a/b", "x")]))
        .exits(1)
        .says("read-only file system");
    node.apply(&files("a", &[("/srv/frozen", "x")]))
        .exits(1)
        .says("chattr -i");

    // The state is now in memory, so the files must be too.
    node.sh("mount -t tmpfs -o size=64k,mode=700 none /var/lib/mcfgd");
    node.sh("mkdir /srv/roomy; mount -t tmpfs none /srv/roomy");
    node.apply(&files("a", &[("/srv/roomy/large", &large)]))
        .exits(1)
        .says("free space");
    assert!(!node.exists("/srv/roomy/large"));
    node.apply(&files("a", &[("/srv/roomy/small", "x")]))
        .exits(0);
}

#[test]
#[ignore = "needs the lab"]
fn a_unit_that_stays_down_holds_up_nothing_else() {
    let node = Lab::new().boot(1);
    node.add_app("");
    // It passes only once, and so fails on the way back, before the app's turn.
    node.write(
        "/usr/lib/systemd/system/aa.service",
        "[Service]\nType=oneshot\nExecStart=/bin/mkdir /run/once\n",
    );
    node.sh("systemctl daemon-reload");
    let policies = policy(
        "app",
        "/etc/app",
        &["Restart aa.service", "Restart app.service"],
    );
    node.apply(&(policies + &app_config("exit 1\n")))
        .exits(4)
        .says("after the rollback, the restart of aa.service");
    assert_eq!(node.unit_property("app.service", "ActiveState"), "active");
    node.mcfgd("apply").exits(4).says("aa.service");
    node.mcfgd("status").exits(4).says("needs a person");

    node.apply(&(policy("a", "/etc/a", &["Restart aa.service"]) + &files("a", &[("/etc/a", "1")])))
        .exits(0);
    node.apply(&files("b", &[("/etc/b", "1")])).exits(0);
    assert_eq!(node.status()["verified"], false);

    node.sh("rm /usr/lib/systemd/system/aa.service; systemctl daemon-reload");
    assert_eq!(node.wait_for_status("Done", "")["verified"], true);
    node.mcfgd("reset")
        .exits(0)
        .says("aa.service does not exist on this node; it is left out");
    assert!(!node.exists("/etc/a"));
}

#[test]
#[ignore = "needs the lab"]
fn planning_never_runs_a_script_that_is_named_kubelet() {
    let node = Lab::new().boot(1);
    node.write("/opt/kubelet", "#!/bin/sh\ntouch /run/ran\n");
    node.sh(
        "chmod +x /opt/kubelet; sed -i s,/usr/bin/kubelet,/opt/kubelet, /usr/lib/systemd/system/kubelet.service.d/*",
    );
    node.feed("mcfgd plan -f -", &snippet("a", "maxPods: 150"))
        .wait()
        .exits(0)
        .says("a.conf");
    assert!(!node.exists("/run/ran"));
}
