//! What is written, what comes back, and what happens when the host changes the files.

use std::fs;

use rustix::fs::{XattrFlags, setxattr};
use serde_json::json;

use crate::support::*;

#[test]
fn the_original_outlasts_updates() {
    let host = Host::new();
    host.write("/etc/file", b"\xff\0stock")
        .chmod("/etc/file", 0o4750)
        .write("/etc/target", "target");
    let stock = host
        .link("/etc/link", "target")
        .link("/etc/dangling", "absent")
        .tree();
    let paths = ["/etc/file", "/etc/link", "/etc/dangling"];
    for text in ["1", "2", "3"] {
        host.apply(config("a", paths.map(|path| file(path, text))))
            .exits(0);
        assert_eq!(
            paths.map(|path| (host.read(path), host.mode(path))),
            paths.map(|_| (text.to_owned(), 0o644))
        );
        assert!(host.read("/etc/target") == "target" && !host.exists("/etc/absent"));
    }
    host.run("delete a").exits(0);
    assert_same(&host.tree(), &stock);
}

#[test]
fn a_default_acl_opens_no_file_to_others() {
    let host = Host::new();
    host.write("/etc/shared/stock", "stock");
    // The version, then the owner, user 7, the group, the mask and others, each as tag, permissions and ID.
    let entries: [[u16; 4]; 5] = [
        [1, 7, 0, 0],
        [2, 7, 7, 0],
        [4, 5, 0, 0],
        [16, 7, 0, 0],
        [32, 0, 0, 0],
    ];
    let acl = Vec::from_iter(
        [2, 0]
            .iter()
            .chain(entries.as_flattened())
            .flat_map(|word: &u16| word.to_le_bytes()),
    );
    setxattr(
        host.path("/etc/shared"),
        "system.posix_acl_default",
        &acl,
        XattrFlags::empty(),
    )
    .unwrap();
    let stock = host.tree();
    host.apply(config(
        "a",
        [
            file("/etc/shared/stock", ""),
            file("/etc/shared/key", "").with("mode", 0o640),
        ],
    ))
    .exits(0);
    assert!(!xattrs(&host.path("/etc/shared/key")).contains_key("system.posix_acl_access"));
    assert_eq!(host.mode("/etc/shared/key"), 0o640);
    host.run("delete a").exits(0);
    assert_same(&host.tree(), &stock);
}

#[test]
fn folders_come_and_go() {
    let host = Host::new();
    host.mkdir("/etc/stock").chmod("/etc/stock", 0o750);
    let stock = host.tree();
    let files = ["/etc/a/b/c", "/etc/shared/a", "/etc/stock/a"].map(|path| file(path, ""));
    let folders =
        ["/etc/a", "/etc/stock", "/etc/empty"].map(|path| folder(path).with("mode", 0o700));
    host.apply(config("files", files) + &config("folders", folders))
        .exits(0);
    let modes = || ["/etc/a", "/etc/a/b", "/etc/stock"].map(|path| host.mode(path));
    assert_eq!(modes(), [0o700, 0o755, 0o700]);
    host.run("delete folders").exits(0);
    assert_eq!(
        (modes(), host.exists("/etc/empty")),
        ([0o755, 0o755, 0o750], false)
    );

    host.write("/etc/shared/theirs", "")
        .run("delete files")
        .exits(0);
    assert!(host.exists("/etc/shared/theirs") && !host.exists("/etc/a"));
    host.remove("/etc/shared/theirs").run("apply").exits(0);
    assert_same(&host.tree(), &stock);
}

#[test]
fn a_folder_of_mcfgds_gives_way_unless_it_holds_the_files_of_others() {
    let host = Host::new();
    host.apply(config("a", [file("/etc/a", "file")])).exits(0);
    host.apply(config("a", [file("/etc/a/b/c", "")])).exits(0);
    host.write("/etc/a/b/theirs", "")
        .run("rollback")
        .exits(1)
        .says("a directory there");
    host.remove("/etc/a/b/theirs").run("rollback").exits(0);
    assert_eq!(host.read("/etc/a"), "file");
}

#[test]
fn the_folder_of_snippets_stays_while_the_flag_names_it() {
    const SNIPPETS: &str = "/etc/kubernetes/kubelet.conf.d";
    let host = kubelet_host();
    let stock = host.tree();
    host.apply(config_dir("flag", "25-flag.conf")).exits(0);
    assert!(host.exists(SNIPPETS));
    host.apply(config("pods", [snippet("maxPods: 200")]))
        .exits(0);
    host.run("delete pods").exits(0);
    assert!(host.exists(SNIPPETS));
    host.run("delete flag").exits(0);
    assert_same(&host.tree(), &stock);
}

const KUBELET: &str = "/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml";
const TYPE: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

fn kubelet_host() -> Host {
    let host = Host::new();
    host.write(
        "/usr/lib/systemd/system/kubelet.service",
        format!("[Service]\nExecStart={KUBELET}\n"),
    );
    host.write("/var/lib/kubelet/config.yaml", TYPE);
    host
}

fn command(object: &str, name: &str, flags: &str) -> String {
    config(
        object,
        [drop_in(
            "kubelet.service",
            name,
            &format!("[Service]\nExecStart=\nExecStart={KUBELET} {flags}\n"),
        )],
    )
}

fn config_dir(object: &str, name: &str) -> String {
    command(object, name, "--config-dir=/etc/kubernetes/kubelet.conf.d")
}

fn snippet(text: &str) -> Entry {
    file(
        "/etc/kubernetes/kubelet.conf.d/30-a.conf",
        format!("{TYPE}{text}\n"),
    )
}

#[test]
fn what_keeps_a_snippet_from_working_is_named() {
    let host = kubelet_host();
    host.apply(config_dir("flag", "25-flag.conf") + &config("pods", [snippet("maxPods: 200")]))
        .exits(0);
    for (flags, said) in [
        ("", "--config-dir"),
        (
            "--config-dir=/etc/kubernetes/kubelet.conf.d --max-pods=50",
            "--max-pods",
        ),
    ] {
        let output = host.pipe(
            "plan -f - -o json",
            command("later", "90-later.conf", flags),
        );
        let diagnostics = output.json()["diagnostics"].to_string();
        assert!(
            diagnostics.contains(said) && diagnostics.contains("90-later.conf"),
            "{output}"
        );
    }
    let packed = snippet("").with(
        "contents",
        gzipped(format!("{TYPE}clusterDomain: other\n").as_bytes()),
    );
    host.apply(config("pods", [packed]))
        .exits(1)
        .says("clusterDomain");
}

#[test]
fn appends_build_on_the_original_and_never_pile_up() {
    let host = Host::new();
    let stock = host
        .write("/etc/hosts", "stock\n")
        .chmod("/etc/hosts", 0o640)
        .tree();
    for (name, text, expected) in [
        ("b", "b\n", "stock\nb\n"),
        ("a", "a\n", "stock\na\nb\n"),
        ("b", "c\n", "stock\na\nc\n"),
    ] {
        host.apply(config(name, [appended("/etc/hosts", text)]))
            .exits(0);
        assert_eq!(
            (host.read("/etc/hosts").as_str(), host.mode("/etc/hosts")),
            (expected, 0o640)
        );
    }
    host.run("delete a b").exits(0);
    assert_same(&host.tree(), &stock);
}

#[test]
fn overwrite_false_still_updates_mcfgds_own_file() {
    let host = Host::new();
    for text in ["1", "2"] {
        host.apply(config("a", [file("/etc/a", text).with("overwrite", false)]))
            .exits(0);
        assert_eq!(host.read("/etc/a"), text);
    }
}

#[test]
fn drift_is_reported_and_repaired() {
    let spoilers: [(&str, Mishap); 4] = [
        ("content", |host| host.write("/etc/d/a", "theirs")),
        ("mode", |host| host.chmod("/etc/d/a", 0o666)),
        ("missing", |host| host.remove("/etc/d")),
        ("type", |host| host.remove("/etc/d/a").link("/etc/d/a", "b")),
    ];
    for (difference, spoil) in spoilers {
        let host = Host::new();
        host.apply(
            config("a", [file("/etc/d/a", "ours")])
                + &policy("p", &[("/etc/d", "Drain, Restart a.service")]),
        )
        .exits(0);
        let applied = host.tree();
        let status = spoil(&host).run("status -o json").exits(4).json();
        assert_eq!(
            status["drift"],
            json!([{ "path": "/etc/d/a", "object": "a", "difference": difference }])
        );
        host.run("apply")
            .exits(0)
            .says("repairs drift")
            .says("Restart a.service")
            .omits("Drain");
        assert_same(&host.tree(), &applied);
        assert_eq!(
            host.run("history 2").exits(0).stdout.contains("-theirs"),
            difference == "content"
        );

        let drifted = spoil(host.write(SETTINGS, "drift: report\n")).tree();
        host.run("apply").exits(0).says("left as it is");
        host.run("status").exits(4).says("apply --repair");
        assert_same(&host.tree(), &drifted);
        host.run("apply --repair").exits(0);
        host.run("status").exits(0);
        assert_same(&host.tree(), &applied);
    }
}

#[test]
fn a_folder_in_a_files_place_blocks_no_other_change_and_is_never_removed() {
    let host = Host::new();
    host.apply(config("a", [file("/etc/a", "")])).exits(0);
    host.remove("/etc/a")
        .write("/etc/a/theirs", "")
        .run("status")
        .exits(4)
        .says("a directory there");
    host.apply(config("b", [file("/etc/b", "")])).exits(0);
    host.run("delete a")
        .exits(0)
        .says("/etc/a is left in place");
    host.run("status").exits(0);
    assert!(host.exists("/etc/a/theirs") && host.exists("/etc/b"));
}

#[test]
fn only_a_new_os_image_brings_a_new_original() {
    for (release, original, whole) in [("1", "old\n", "old\nours\n"), ("2", "new\n", "new\nours\n")]
    {
        let host = Host::new();
        host.write("/usr/lib/os-release", "1")
            .write("/etc/a", "old\n")
            .write("/etc/b", "old\n");
        host.apply(config(
            "a",
            [appended("/etc/a", "ours\n"), file("/etc/b", "ours\n")],
        ))
        .exits(0);
        host.write("/usr/lib/os-release", release)
            .write("/etc/a", "new\n")
            .run("apply")
            .exits(0);
        assert_eq!(host.read("/etc/a"), whole);
        host.write("/etc/b", "drift\n").run("delete a").exits(0);
        assert_eq!(
            [host.read("/etc/a"), host.read("/etc/b")],
            [original, "old\n"]
        );
    }
}

#[test]
fn drift_never_passes_for_a_new_original() {
    let host = Host::new();
    host.write("/etc/os-release", "VERSION_ID=1\n")
        .write("/etc/a", "stock\n")
        .write("/etc/b", "stock\n");
    host.apply(config(
        "a",
        [file("/etc/a", "ours\n"), file("/etc/b", "ours\n")],
    ))
    .exits(0);
    host.write("/etc/a", "ours\nby hand\n").run("boot").exits(0);
    host.write(SETTINGS, "drift: report")
        .write("/etc/b", "by hand\n")
        .run("apply")
        .exits(0);
    host.write("/etc/os-release", "VERSION_ID=2\n")
        .run("apply")
        .exits(0);
    assert_eq!(
        [host.read("/etc/a"), host.read("/etc/b")],
        ["ours\n", "by hand\n"]
    );
    host.run("delete a").exits(0);
    assert_eq!(
        [host.read("/etc/a"), host.read("/etc/b")],
        ["stock\n", "stock\n"]
    );
}

#[test]
fn boot_restores_the_files_where_etc_does_not_last() {
    for settings in ["drift: repair", "drift: report"] {
        let host = Host::new();
        let fresh_etc = || {
            host.remove("/etc")
                .write("/etc/a", "stock")
                .write(SETTINGS, settings)
        };
        let stock = fresh_etc().tree();
        host.apply(config(
            "a",
            [
                file("/etc/a", "ours"),
                file("/etc/d/b", "ours"),
                link("/etc/l", "a"),
            ],
        ))
        .exits(0);
        let applied = host.tree();
        fresh_etc().run("boot").exits(0);
        assert_same(&host.tree(), &applied);
        host.run("delete a").exits(0);
        assert_same(&host.tree(), &stock);
    }
}

#[test]
fn a_file_that_only_moves_in_the_manifests_is_not_written() {
    const PATH: &str = "/etc/systemd/system/a.service.d/10-a.conf";
    const TEXT: &str = "[Service]\nNice=1\n";
    let host = Host::new();
    host.apply(policy(
        "p",
        &[
            ("/etc", "Restart a.service"),
            ("a.service", "Restart a.service"),
        ],
    ))
    .exits(0);
    host.manifest("a.yaml", config("a", [file(PATH, TEXT)]))
        .run("apply")
        .exits(0)
        .says("Restart");
    let written = host.stamps()[PATH].clone();
    for moved in [
        config("b", [file(PATH, TEXT)]),
        config("c", [drop_in("a.service", "10-a.conf", TEXT)]),
    ] {
        let report = host.manifest("a.yaml", moved).json("apply");
        assert_eq!(
            (&report["files"], &report["actions"], &host.stamps()[PATH]),
            (&json!([]), &json!([]), &written)
        );
    }
    assert_eq!(column(&host.json("status")["files"], "object"), ["c"]);
}

#[test]
fn more_files_than_may_be_open_at_once_are_written() {
    let host = Host::in_memory();
    let mut limited = std::process::Command::new("sh");
    limited.args([
        "-c",
        "ulimit -n 1024 && umask 077 && exec \"$0\" \"$@\"",
        BINARY,
    ]);
    host.start(
        limited,
        "apply -f -",
        config("a", (0..1100).map(|n| file(&format!("/etc/d/{n}"), ""))),
    )
    .exits(0);
    assert_eq!(fs::read_dir(host.path("/etc/d")).unwrap().count(), 1100);
    assert_eq!([host.mode("/etc/d"), host.mode("/etc/d/0")], [0o755, 0o644]);
}

#[test]
fn a_reboot_waits_while_it_would_start_a_staged_update() {
    let host = Host::new();
    host.mkdir("/usr/etc")
        .write("/run/ostree/staged-deployment", "");
    host.apply(config("calm", [file("/etc/calm", "a")]))
        .exits(0);
    let manifests = config("a", [file("/etc/a", "a")]) + &policy("a", &[("/etc/a", "Reboot")]);
    host.apply(&manifests)
        .exits(1)
        .says("an OS update is staged");
    assert!(!host.exists("/etc/a"));
    host.write("/run/ostree/staged-deployment-locked", "")
        .apply(&manifests)
        .exits(0);
}

#[test]
fn the_first_boot_writes_the_images_files_unless_they_are_refused_or_the_kubelet_has_run() {
    let image = |more: &str| {
        let host = Host::new();
        let manifests = config("a", [file("/etc/a", "a")]) + &policy("a", &[("/etc/a", "Reboot")]);
        host.manifest("a.yaml", manifests + more).write(
            "/usr/lib/systemd/system/kubelet.service",
            "[Service]\nExecStart=/usr/bin/kubelet\n",
        );
        host
    };
    let new = image("");
    new.run("boot").exits(0);
    assert_eq!(new.read("/etc/a"), "a");

    let faulty = image(&config("b", [file("/etc/containerd/config.toml", "[")]));
    let joined = image("");
    joined.mkdir("/var/lib/kubelet/pods");
    for host in [faulty, joined] {
        host.run("boot").exits(0);
        assert!(!host.exists("/etc/a"));
    }
}
