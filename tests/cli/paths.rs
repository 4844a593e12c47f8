//! The paths that are refused, and the root as a boundary.

use std::{fs, os::unix::net::UnixListener};

use crate::support::*;

const GUARDED: [(&str, &str); 22] = [
    ("/etc/systemd/system/a.service", "unit"),
    ("/etc/systemd/system/a@.timer", "unit"),
    ("/etc/systemd/user/a.service", "unit"),
    ("/run/systemd/system/a.socket", "unit"),
    ("/usr/lib/systemd/system/a.service", "unit"),
    ("/usr/local/lib/systemd/system/a.mount", "unit"),
    (
        "/etc/systemd/system/multi-user.target.wants/a.service",
        "unit",
    ),
    ("/etc/systemd/system/a.service.requires/b.service", "unit"),
    ("/etc/systemd/system-generators/a", "generator"),
    ("/var/lib/kubelet/config.yaml", "base configuration"),
    ("/var/lib/kubelet/kubeadm-flags.env", "kubeadm"),
    ("/var/lib/kubelet/cpu_manager_state", "checkpoint"),
    ("/var/lib/kubelet/memory_manager_state", "checkpoint"),
    ("/etc/kubernetes/kubelet.conf", "kubeconfig"),
    ("/etc/mcfgd/config.yaml", "mcfgd's own"),
    ("/etc/mcfgd/manifests/a.yaml", "mcfgd's own"),
    ("/var/lib/mcfgd/state.json", "mcfgd's own"),
    ("/usr/bin/mcfgd", "mcfgd's own"),
    ("/proc/a", "kernel's"),
    ("/sys/a", "kernel's"),
    ("/dev/a", "kernel's"),
    ("/boot/a", "boot loader's"),
];

#[track_caller]
fn assert_refused(host: &Host, entries: impl IntoIterator<Item = Entry>, cause: &str) {
    let untouched = host.stamps();
    let output = host.pipe(
        "apply -f - -o json",
        config("a", entries.into_iter().chain([file("/etc/fine", "")])),
    );
    let messages = column(&output.exits(1).json()["diagnostics"], "message");
    assert!(
        messages.iter().any(|message| message.contains(cause)),
        "{cause:?} is missing: {output}"
    );
    output.says("<stdin>:").says("help:");
    assert_same(&host.stamps(), &untouched);
}

#[test]
fn a_guarded_path_is_refused_by_every_route() {
    for (path, cause) in GUARDED {
        let (parent, name) = path.rsplit_once('/').unwrap();
        let host = Host::new();
        host.link("/etc/absolute", parent)
            .link("/etc/relative", &format!("../..{parent}"))
            .link("/etc/later", "new");
        host.pipe("validate -", config("a", [file(path, "")]))
            .exits(1)
            .says(cause);
        assert_refused(&host, [file(path, "")], cause);
        assert_refused(&host, [link(path, "/dev/null")], cause);
        assert_refused(&host, [file(&format!("/etc/absolute/{name}"), "")], cause);
        assert_refused(&host, [file(&format!("/etc/relative/{name}"), "")], cause);
        assert_refused(
            &host,
            [
                link("/etc/new", parent),
                file(&format!("/etc/later/{name}"), ""),
            ],
            cause,
        );
        assert_refused(
            &host,
            [
                link("/etc/new", parent),
                file(&format!("/etc/new/{name}"), ""),
            ],
            "/etc/new",
        );
    }
}

#[test]
fn a_guarded_path_cannot_be_hidden_or_reached_where_it_really_is() {
    let host = Host::new();
    host.link("/var/lib/kubelet", "/data/kubelet")
        .link("/etc/mcfgd/manifests", "/srv/git")
        .mkdir("/srv/git");
    host.link("/etc/systemd/system/a.service", "/opt/a.service")
        .write("/opt/a.service", "[Service]\n");
    for (entry, cause) in [
        (file("/data/kubelet/config.yaml", ""), "base configuration"),
        (file("/srv/git/a.yaml", ""), "mcfgd's own"),
        (file("/opt/a.service", ""), "unit file"),
        (link("/var/lib/kubelet", "/elsewhere"), "would hide"),
        (link("/etc/kubernetes", "/elsewhere"), "would hide"),
        (link("/run/systemd", "/elsewhere"), "systemd searches"),
    ] {
        assert_refused(&host, [entry], cause);
    }
}

#[test]
fn a_path_must_be_clean_and_fit_what_is_there() {
    let host = Host::new();
    host.mkdir("/etc/folder")
        .write("/etc/file", "")
        .link("/etc/loop", "loop")
        .link("/etc/to-folder", "folder");
    host.link("/etc/odd", "new\nline");
    UnixListener::bind(host.path("/etc/socket")).unwrap();
    for (entry, cause) in [
        (file("etc/a", ""), "not absolute"),
        (file("/etc/../a", ""), "`..`"),
        (file("/etc//a", ""), "doubled slash"),
        (file("/etc/a/", ""), "trailing slash"),
        (file("/", ""), "root folder"),
        (file(&"/a".repeat(2047), ""), "limit of 64 levels"),
        (
            file(&format!("/{:0200}", 0).repeat(6), ""),
            "longer than 1024",
        ),
        (file(&format!("/{}", "a".repeat(256)), ""), "255 bytes"),
        (file("/etc/.mcfgd-0.tmp", ""), "reserved"),
        (file("/etc/odd/a", ""), "control character"),
        (file("/etc/folder", ""), "a directory there"),
        (link("/etc/folder", "a"), "a directory there"),
        (file("/etc/to-folder", ""), "a link to a directory"),
        (file("/etc/socket", ""), "socket"),
        (folder("/etc/file"), "a file there"),
        (file("/etc/file/a", ""), "needed as a directory"),
        (file("/etc/loop/a", ""), "loop"),
        (
            file("/etc/file", "").with("overwrite", false),
            "`overwrite: false`",
        ),
        (
            file("/etc/a", "").with("user", serde_json::json!({ "name": "absent" })),
            "no user named",
        ),
    ] {
        assert_refused(&host, [entry], cause);
    }
    assert_refused(
        &host,
        [file("/etc/folder/a", ""), file("/etc/to-folder/a", "")],
        "are both /etc/folder/a",
    );
}

#[test]
fn a_change_that_would_break_an_applied_entry_is_refused() {
    let host = Host::new();
    host.mkdir("/etc/folder").link("/etc/to-folder", "folder");
    host.apply(config("first", [file("/etc/to-folder/a", "")]))
        .exits(0);
    assert_refused(
        &host,
        [file("/etc/folder/a", "")].map(|entry| entry.with("mode", 0o600)),
        "are both",
    );
}

#[test]
fn links_lead_nowhere_outside_the_root() {
    let host = Host::new();
    let outside = host.outside("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("file"), "outside").unwrap();
    let absolute = outside.to_str().unwrap();
    host.link("/etc/absolute", absolute)
        .link("/etc/relative", "../../outside");
    host.link("/etc/last", &format!("{absolute}/file"))
        .link("/etc/later", "made");
    host.link(STATE, "../../../outside/state")
        .link("/etc/mcfgd", &format!("{absolute}/own"));
    let paths = [
        "/etc/absolute/file",
        "/etc/relative/file",
        "/etc/last",
        "/etc/later/other",
    ];
    let entries = paths
        .map(|path| file(path, "inside"))
        .into_iter()
        .chain([link("/etc/made", "../../outside")]);

    for (arguments, expected) in [("apply -f -", true), ("delete a", false)] {
        host.pipe(arguments, config("a", entries.clone())).exits(0);
        assert_eq!(
            [
                &format!("{absolute}/file"),
                "/outside/file",
                "/outside/other"
            ]
            .map(|p| host.exists(p)),
            [expected; 3]
        );
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "outside");
    }
    assert_eq!(
        fs::read_link(host.path("/etc/last")).unwrap(),
        outside.join("file")
    );
}

#[test]
fn odd_and_long_names_work() {
    let host = Host::new();
    let stock = host.tree();
    let paths = [
        "/etc/a b/-c'\"\\*%n".to_owned(),
        "/etc/ünï/文".to_owned(),
        format!("/etc/{}", "a".repeat(255)),
    ];
    let name = ["a".repeat(63).as_str(); 4].join(".")[..253].to_owned();
    host.apply(config(&name, paths.iter().map(|path| file(path, path))))
        .exits(0);
    paths
        .iter()
        .for_each(|path| assert_eq!(&host.read(path), path));
    host.run("apply").exits(0).says("Nothing to do");
    host.run(&format!("delete {name}")).exits(0);
    assert_same(&host.tree(), &stock);
}
