//! The host fails in the middle of a change: its disks, its journal or its bus.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use crate::{
    harness::{Lab, Node, wait_for},
    objects::{MANIFESTS, files, policy},
};

const START: &str = "/etc/app/start";
const GOOD: &str = "good=1\n";
const IN_THE_GATE: &str =
    r#"until grep -q '"phase":"verify"' /var/lib/mcfgd/state.json; do sleep 0.1; done"#;

fn app(start: &str) -> String {
    files("app", &[(START, start)]) + &policy("app", "/etc/app", &["Restart app.service"])
}

/// A node whose app.service has its file from mcfgd. `mounts` runs first.
fn node_with_app(mounts: &str) -> Node {
    let node = Lab::new().boot(1);
    node.write("/etc/mcfgd/config.yaml", "settleTime: 4s\n");
    node.sh(mounts);
    node.add_app("");
    node.apply(&app(GOOD)).exits(0);
    node
}

fn small_disk(folder: &str) -> String {
    format!("mkdir -p {folder}; mount -t tmpfs -o size=1m,mode=700 none {folder}")
}

/// A start script that waits for the gate, fills the disk of `folder`, and fails.
fn fills_and_fails(folder: &str) -> String {
    format!("{IN_THE_GATE}\ncat /dev/zero >{folder}/filler || true\nexit 1\n")
}

#[test]
#[ignore = "needs the lab"]
fn a_failed_change_is_never_committed_although_the_state_cannot_be_saved() {
    // The small disks are in memory, and a file must not outlive its record.
    let mounts = ["/var/lib/mcfgd", "/etc/app"].map(small_disk);
    let node = node_with_app(&mounts.join("\n"));
    let bad = app(&fills_and_fails("/var/lib/mcfgd"));

    // Only the missing permit is left to tell of the failure, as after a reboot.
    node.apply(&bad).exits(4).says("No space left on device");
    node.sh("rm -r /var/lib/mcfgd/filler /run/mcfgd");
    node.mcfgd("apply").exits(3).says("the cause is lost");
    assert_eq!(node.read(START), GOOD);

    node.install_daemon();
    node.sh(&format!("mcfgd pause; rm {MANIFESTS}/*"));
    node.drop_manifest("app", &bad);
    let starts = node.app_starts();
    node.mcfgd("resume").exits(0);
    let status = node.wait_for_status("Degraded", "a change is unfinished");
    assert!(
        status["reason"]
            .as_str()
            .unwrap()
            .contains("the disk is full: the file system of /var/lib/mcfgd")
    );
    assert_eq!(
        (node.read(START).as_str(), &status["verified"]),
        (GOOD, &false.into())
    );

    node.sh("systemctl restart mcfgd; rm /var/lib/mcfgd/filler");
    node.wait_for_status(
        "Degraded",
        "was rolled back: app.service exited with status 1",
    );
    assert_eq!(
        (node.read(START).as_str(), node.app_starts()),
        (GOOD, starts + 2)
    );
    assert_eq!(node.history().last().unwrap()["result"], "rolledBack");
}

#[test]
#[ignore = "needs the lab"]
fn a_rollback_needs_neither_free_space_nor_the_journal() {
    let node = node_with_app(&small_disk("/etc/app"));
    let others = |text| {
        files(
            "others",
            &[("/etc/elsewhere", text), ("/etc/app/goes/file", "old")],
        )
    };
    node.apply(&others("old")).exits(0);
    let tree = || {
        node.sh("rm -f /etc/app/filler; find /etc -printf '%p %m %s\\n' | grep -v '^/etc/app[a-z/]* 7' | sort")
    };
    let before = tree();

    // A writer that never gives up takes whatever the rollback frees.
    let greedy = "until [ -e /etc/app/filler ]; do sleep 0.1; done; while :; do cat /dev/zero >>/etc/app/filler || :; done 2>&-";
    let greedy = node.spawn(greedy);
    let change = app(&fills_and_fails("/etc/app")) + &files("others", &[("/etc/elsewhere", "new")]);
    node.apply(&change)
        .exits(3)
        .says("app.service exited with status 1");
    let restored = ["/etc/elsewhere", "/etc/app/goes/file", START].map(|path| node.read(path));
    assert_eq!(restored, ["old", "old", GOOD]);
    node.mcfgd("status")
        .says("the disk is full: the file system of /etc/app");
    drop(greedy);
    wait_for("the writer's last write", || {
        node.try_sh("pgrep -x cat").code == 1
    });
    assert_eq!(tree(), before);

    // The files and the service are back before the journal is first asked.
    let spy = "#!/bin/sh\ncat /etc/app/start >>/run/seen; systemctl is-active app >>/run/seen\nexec /usr/bin/journalctl \"$@\"\n";
    node.write("/usr/local/bin/journalctl", spy);
    node.sh("chmod +x /usr/local/bin/journalctl; pkill -STOP -f /systemd-journald$");
    node.apply(&app("exit 1\n")).exits(3);
    assert_eq!(node.read("/run/seen"), format!("{GOOD}active\n").repeat(2));

    // Nor does the daemon's own log hold it up, however much it has to say.
    node.install_daemon();
    node.sh("for n in {1..600}; do systemctl kill -s HUP mcfgd; done; rm /etc/elsewhere");
    node.wait_for_file("/etc/elsewhere", "old");
    node.sh("pkill -CONT -f /systemd-journald$");
}

/// Passes a client's calls on to the bus. The first connection is cut once it has asked for a restart.
fn relay_and_lose_a_reply(node: &Node, listener: &UnixListener, is_done: &AtomicBool) {
    thread::scope(|scope| {
        let has_cut = &*Box::leak(Box::new(AtomicBool::new(false)));
        for client in listener
            .incoming()
            .map(Result::unwrap)
            .take_while(|_| !is_done.load(Ordering::Relaxed))
        {
            let bus = UnixStream::connect(node.path("/var/bus")).unwrap();
            let (mut answers, mut to_client) =
                (bus.try_clone().unwrap(), client.try_clone().unwrap());
            // Either side may hang up first, which is no error here.
            scope.spawn(move || drop(io::copy(&mut answers, &mut to_client)));
            scope.spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = (&client).read(&mut buffer) {
                    let restarts =
                        String::from_utf8_lossy(&buffer[..length]).contains("RestartUnit");
                    let starts = if restarts { node.app_starts() } else { 0 };
                    let cuts = restarts && !has_cut.swap(true, Ordering::Relaxed);
                    if cuts {
                        client.shutdown(Shutdown::Write).unwrap();
                    }
                    (&bus).write_all(&buffer[..length]).unwrap();
                    if cuts {
                        wait_for("the restart", || node.app_starts() > starts);
                        break;
                    }
                }
                drop(bus.shutdown(Shutdown::Both));
            });
        }
    });
}

#[test]
#[ignore = "needs the lab"]
fn a_lost_reply_restarts_nothing_twice() {
    let node = Lab::new().create(1);
    node.offline("mkdir /etc/systemd/system/dbus.socket.d; printf '[Socket]\\nListenStream=/var/bus\\n' >/etc/systemd/system/dbus.socket.d/more.conf");
    node.start();
    node.add_app("");
    let listener = UnixListener::bind(node.path("/var/relay")).unwrap();
    let is_done = AtomicBool::new(false);
    let output = thread::scope(|scope| {
        scope.spawn(|| relay_and_lose_a_reply(&node, &listener, &is_done));
        let output = node
            .feed(
                "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/var/relay mcfgd apply -f -",
                &app(GOOD),
            )
            .wait();
        is_done.store(true, Ordering::Relaxed);
        UnixStream::connect(node.path("/var/relay")).unwrap();
        output
    });
    output.exits(0);
    assert_eq!(node.app_starts(), 2);
}

#[test]
#[ignore = "needs the lab"]
fn what_was_not_verified_ends_with_its_cause_and_the_log_tells_the_rest() {
    let node = Lab::new().boot(1);
    let unit = |kind| {
        format!(
            "[Unit]\nConditionPathExists=/missing\n[Service]\nType={kind}\nExecStart=/bin/true\n"
        )
    };
    node.write("/usr/lib/systemd/system/idle.service", &unit("simple"));
    node.write("/usr/lib/systemd/system/once.service", &unit("oneshot"));
    // It was active before its condition ceased to hold.
    let stays = unit("oneshot") + "RemainAfterExit=yes\n";
    node.write("/usr/lib/systemd/system/stays.service", &stays);
    node.sh("systemctl daemon-reload; touch /missing; systemctl start stays; rm /missing");
    node.install_daemon();
    let change = |unit: &str, text| {
        files("a", &[("/etc/a", text)])
            + &policy("a", "/etc/a", &[&format!("Restart {unit}.service")])
    };
    let is_verified = || node.status()["verified"] == true && node.status()["reason"] == "";

    node.apply(&change("idle", "1"))
        .exits(0)
        .says("Not verified");
    assert!(!is_verified());
    node.mcfgd("delete a").exits(0);
    assert!(is_verified());

    for oneshot in ["once", "stays"] {
        node.apply(&change(oneshot, oneshot))
            .exits(0)
            .says(&format!("systemd skipped {oneshot}.service"));
        assert!(!is_verified());
        node.mcfgd("resume").exits(0);
        assert!(is_verified());
    }

    // A file that was written and removed with no policy is not listed either.
    node.apply(&files("b", &[("/etc/b", "1")])).exits(0);
    node.mcfgd("delete b").exits(0);
    assert!(is_verified());

    node.apply(&change("once", "3")).exits(0);
    node.sh("systemctl stop mcfgd; rm /etc/a");
    node.crash();
    node.wait_for_status("Done", "");
    assert!(
        node.sh("journalctl -b -u mcfgd-boot")
            .contains("recovered /etc/a")
    );
    node.mcfgd("resume").exits(0);
    node.apply(&change("idle", "4")).exits(0);
    node.crash();
    wait_for("the boot to settle the doubt", is_verified);

    let log = || node.sh("journalctl -b -u mcfgd -o cat");
    assert!(!log().contains("the reconcile ended"));
    node.write(
        "/etc/mcfgd/config.yaml",
        "settleTime: 1s\nunattendedDisruption: true\nlogLevel: debug\n",
    );
    node.sh("systemctl reload mcfgd");
    node.drop_manifest(
        "c",
        &(files("c", &[("/etc/c", "1")]) + &policy("c", "/etc/c", &["Drain"])),
    );
    wait_for("the log", || {
        log().contains("nothing to drain") && log().contains("the reconcile ended as Applied")
    });
    assert_eq!(
        node.history().last().unwrap()["actions"],
        serde_json::json!([])
    );
}
