use mcfgd_core::base::{HostPath, Overlay, Planned};

use super::*;
use crate::kubelet::{View, inspect};

const CONFIG: &str = "/etc/containerd/config.toml";
const DROP_IN: &str = "/etc/systemd/system/containerd.service.d/a.conf";
const STOCK: [(&str, &str); 6] = [
    (
        "/usr/lib/systemd/system/containerd.service",
        "[Service]\nExecStart=/usr/bin/containerd\nKillMode=process",
    ),
    (
        "/usr/lib/systemd/system/kubelet.service",
        "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet $ARGS",
    ),
    (CONFIG, "version = 2\nimports = ['conf.d/*.toml']"),
    ("/var/lib/containerd/db", ""),
    ("/run/containerd/containerd.sock", ""),
    ("/var/lib/kubelet/pods/a", ""),
];

type Files<'a> = &'a [(&'a str, &'a str)];

fn causes(before: Files, after: Files, restarts: bool) -> String {
    let trees = [before, after].map(|files| {
        let mut tree = Overlay::of(&[&STOCK[..], files].concat());
        tree.put(HostPath::clean("/var/run"), Planned::Link("/run".into()));
        tree
    });
    let kubelets = [inspect(&trees[0]), inspect(&trees[1])];
    let view = |at: usize| View {
        tree: &trees[at],
        kubelet: &kubelets[at],
    };
    let found = hazards(view(0), view(1), &|_| restarts).into_iter();
    Vec::from_iter(found.map(|hazard| hazard.cause)).join("; ")
}

#[test]
fn a_hazard_is_found_by_any_route_and_with_no_restart() {
    let moved_root = "root folder moves from /var/lib/containerd to /data";
    let command = |flags| format!("[Service]\nExecStart=\nExecStart=/usr/bin/containerd {flags}");
    let table: [(Files, &str); 9] = [
        (&[(DROP_IN, "[Service]\nKillMode=mixed")], "KillMode=mixed"),
        (
            &[(DROP_IN, "[Service]\nKillMode=")],
            "KillMode=control-group",
        ),
        (
            &[(
                "/etc/systemd/system/service.d/a.conf",
                "[Service]\nKillMode=mixed",
            )],
            "KillMode=mixed",
        ),
        (
            &[(DROP_IN, "[Service]\nRuntimeDirectory=containerd")],
            "delete /run/containerd",
        ),
        (&[(CONFIG, "Root = '/data'")], moved_root),
        (
            &[("/etc/containerd/conf.d/a.toml", "root = '/data'")],
            moved_root,
        ),
        (
            &[
                (DROP_IN, &command("-c /etc/b.toml")),
                ("/etc/b.toml", "root = '/data'"),
            ],
            moved_root,
        ),
        (
            &[(DROP_IN, &command("--state=/run/b"))],
            "state folder moves from /run/containerd to /run/b",
        ),
        (
            &[("/etc/default/kubelet", "ARGS=--root-dir=/data")],
            "the kubelet's root directory moves from /var/lib/kubelet to /data",
        ),
    ];
    for (files, words) in table {
        let found = causes(&[], files, false);
        assert!(found.ends_with(words), "{files:?}: {found}");
    }
}

#[test]
fn what_keeps_the_effective_values_is_none() {
    for file in [
        (DROP_IN, "[Service]\nKillMode=none"),
        (DROP_IN, "[Service]\nKillMode=typo"),
        (
            DROP_IN,
            "[Service]\nRuntimeDirectory=containerd\nRuntimeDirectoryPreserve=yes",
        ),
        (DROP_IN, "[Service]\nRuntimeDirectory=other"),
        (
            CONFIG,
            "root = '/var/lib/containerd/'\nstate = '/var/run/containerd'",
        ),
        (
            CONFIG,
            "root = ''\n[plugins.cri.containerd]\nsnapshotter = 'native'",
        ),
        ("/etc/default/kubelet", "ARGS=--root-dir=/var/lib/kubelet/"),
        (
            "/etc/default/kubelet",
            "ARGS=--container-runtime-endpoint=unix:///run/missing.sock",
        ),
    ] {
        assert_eq!(causes(&[], &[file], true), "", "{file:?}");
    }
}

#[test]
fn one_that_is_on_disk_already_counts_only_for_a_restart_and_may_be_taken_back() {
    for (file, words) in [
        (
            (DROP_IN, "[Service]\nKillMode=mixed"),
            "containerd.service has KillMode=mixed",
        ),
        (
            (CONFIG, "root = '/data'"),
            "containerd's root folder moves to /data",
        ),
    ] {
        assert_eq!(causes(&[file], &[file], false), "");
        assert_eq!(causes(&[file], &[file], true), words);
        assert_eq!(causes(&[file], &[], true), "");
    }
}

#[test]
fn a_containerd_that_has_never_started_may_be_restarted() {
    let tree = Overlay::of(&STOCK[..3]);
    let view = View {
        tree: &tree,
        kubelet: &inspect(&tree),
    };
    assert!(hazards(view, view, &|_| true).is_empty());
}

#[test]
fn a_containerd_that_the_kubelet_does_not_use_is_left_alone() {
    let crio = (
        "/etc/default/kubelet",
        "ARGS=--container-runtime-endpoint=unix:///run/crio/crio.sock",
    );
    let mixed = (DROP_IN, "[Service]\nKillMode=mixed");
    assert_eq!(causes(&[crio], &[crio, mixed], true), "");
}
