//! The programs' own checkers, asked by the command and from inside the daemon's sandbox.

use serde_json::json;

use crate::{
    harness::{Lab, Node},
    objects::{files, object},
};

const SSHD: &str = "/etc/ssh/sshd_config.d/50-a.conf";
const SUDOERS: &str = "/etc/sudoers.d/50-a";
const CHRONY: &str = "/etc/chrony/conf.d/50-a.conf";
const CONTAINERD: &str = "/etc/containerd/config.toml";

struct Case {
    path: &'static str,
    good: &'static str,
    /// Only the program itself can tell that this is bad.
    bad: &'static str,
    words: &'static str,
}

const CASES: [Case; 4] = [
    Case {
        path: SSHD,
        good: "PermitRootLogin no\n",
        bad: "# a\nPermitRootLogn no\n",
        words: "/etc/ssh/sshd_config.d/50-a.conf: line 2: Bad configuration option: PermitRootLogn",
    },
    Case {
        path: SUDOERS,
        good: "%sudo ALL=(ALL) NOPASSWD: /bin/true\n",
        bad: "%sudo ALL=(ALL) NOPASWD: true\n",
        words: "/etc/sudoers.d/50-a:1:",
    },
    Case {
        path: CHRONY,
        good: "makestep 1 3\n",
        bad: "makestp 1 3\n",
        words: "Invalid directive at line 1 in file /etc/chrony/conf.d/50-a.conf",
    },
    Case {
        path: CONTAINERD,
        good: "version = 2\nimports = [\"conf.d/*.toml\"]\n",
        bad: "version = 2\nimports = [\"absent.toml\"]\n",
        words: "/etc/containerd/absent.toml",
    },
];

fn with_mode(path: &str, mode: u32, text: &str) -> String {
    let file = json!({"path": path, "mode": mode, "contents": {"inline": text}});
    let config = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}});
    object("MachineConfig", "a", json!({"config": config}))
}

#[test]
#[ignore = "needs the lab"]
fn a_file_that_its_program_refuses_is_never_written() {
    let node = Lab::new().boot(1);
    // Until its unit has started, sshd fails any check for want of /run/sshd.
    node.apply(&files("a", &[(SSHD, CASES[0].bad)]))
        .exits(1)
        .says(CASES[0].words);
    node.apply(&files("a", &[(SSHD, "UseDNS no\n")]))
        .exits(0)
        .says("fails without this change too");
    node.sh("mcfgd delete a; systemctl start ssh");

    by_command(&node);
    in_the_daemon(&node);
    assert_eq!(node.sh("find /run/mcfgd/checkers -name 'copy-*'"), "");
}

fn by_command(node: &Node) {
    let plan = |manifests: &str| node.feed("mcfgd plan -f -", manifests).wait();
    for Case {
        path,
        good,
        bad,
        words,
    } in CASES
    {
        let before = node.try_sh(&format!("cat {path}")).stdout;
        node.apply(&files("a", &[(path, bad)])).exits(1).says(words);
        assert_eq!(node.try_sh(&format!("cat {path}")).stdout, before);
        assert_eq!(plan(&files("a", &[(path, good)])).exits(0).stderr, "");
    }

    // The checker sees all of the change at once: here a new file, and the line that includes it.
    let include = |text| {
        files(
            "a",
            &[(SSHD, "Include more/*\n"), ("/etc/ssh/more/b", text)],
        )
    };
    plan(&include("UseDNS no\n")).exits(0);
    plan(&include("UseDNS maybe\n"))
        .exits(1)
        .says("/etc/ssh/more/b line 1");

    let private = plan(&with_mode(SSHD, 0o600, "hunter2 yes\n"))
        .exits(1)
        .says("Bad configuration option");
    assert!(!private.stderr.contains("hunter2"), "{}", private.stderr);

    let entry = json!({"path": SSHD, "contents": {"inline": CASES[0].bad}});
    let config = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [entry]}});
    let lifted = json!({"config": config, "uncheckedPaths": [SSHD]});
    plan(&object("MachineConfig", "a", lifted))
        .exits(0)
        .says(CASES[0].words);

    let own_checker = with_mode(
        "/usr/local/sbin/visudo",
        0o755,
        "#!/bin/sh\ntouch /run/was-run\n",
    );
    node.apply(&(own_checker + &files("b", &[(SUDOERS, CASES[1].good)])))
        .exits(0)
        .says("comes from the manifests");
    node.sh("mcfgd delete a b; ! test -e /run/was-run");
}

fn in_the_daemon(node: &Node) {
    node.write(
        "/usr/local/sbin/sshd",
        "#!/bin/sh\necho >>/run/asked\nexec /usr/sbin/sshd \"$@\"\n",
    );
    node.sh("chmod +x /usr/local/sbin/sshd");
    node.install_daemon();
    for Case {
        path,
        good,
        bad,
        words,
    } in CASES
    {
        node.drop_manifest("a", &files("a", &[(path, bad)]));
        node.wait_for_status("Degraded", words);
        if path == SSHD {
            // Neither a refused change nor an applied one is checked again.
            node.sh("until journalctl -q -u mcfgd | grep -q PermitRootLogn; do sleep 0.1; done");
            let asked = node.read("/run/asked");
            node.sh("mcfgd status || true; mcfgd status || true");
            assert_eq!(node.read("/run/asked"), asked);
        }
        node.drop_manifest("a", &files("a", &[(path, good)]));
        node.wait_for_file(path, good);
    }
    let asked = node.read("/run/asked");
    node.sh("mcfgd apply; mcfgd status");
    assert_eq!(node.read("/run/asked"), asked);
    let log = node.sh("journalctl -q -u mcfgd");
    assert!(!log.contains("could not check"), "{log}");
}
