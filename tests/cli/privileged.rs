//! Owners, labels, attributes and mounts, and what a user with no privileges can do.

use std::{
    fs,
    os::unix::{fs as unix, fs::MetadataExt, process::CommandExt},
    process::Command,
};

use rustix::fs::{XattrFlags, lsetxattr};
use serde_json::json;

use crate::support::*;

const LABEL: &str = "security.selinux";
const USER: u32 = 65534;

fn owner(host: &Host, path: &str) -> (u32, u32) {
    host.path(path)
        .symlink_metadata()
        .map(|found| (found.uid(), found.gid()))
        .unwrap()
}

/// Runs `script` in the root, and `undo` when dropped.
struct Altered<'a> {
    host: &'a Host,
    undo: &'a str,
}

impl<'a> Altered<'a> {
    fn by(host: &'a Host, script: &str, undo: &'a str) -> Self {
        let altered = Self { host, undo };
        assert!(altered.sh(script), "{script}");
        altered
    }

    fn sh(&self, script: &str) -> bool {
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(self.host.path("/"))
            .status()
            .unwrap()
            .success()
    }
}

impl Drop for Altered<'_> {
    fn drop(&mut self) {
        assert!(
            self.sh(self.undo) || std::thread::panicking(),
            "{}",
            self.undo
        );
    }
}

#[test]
#[ignore = "needs root"]
fn an_original_comes_back_with_owner_label_and_attributes() {
    let host = Host::new();
    host.write("/etc/file", "stock")
        .link("/etc/link", "absent")
        .write("/etc/same", "stock");
    let set = |path, name, value: &[u8]| {
        lsetxattr(host.path(path), name, value, XattrFlags::empty()).unwrap()
    };
    for path in ["/etc/file", "/etc/link"] {
        unix::lchown(host.path(path), Some(12), Some(34)).unwrap();
        set(path, LABEL, b"system_u:object_r:stock_t:s0\0");
    }
    set(
        "/etc/file",
        "security.capability",
        &[[1, 0, 0, 2], [0, 32, 0, 0], [0; 4], [0; 4], [0; 4]].concat(),
    );
    set("/etc/same", "trusted.note", &[7; 1000]);
    let stock = host.chmod("/etc/file", 0o6755).tree();
    for text in ["1", "2", "stock"] {
        host.apply(config(
            "a",
            ["/etc/file", "/etc/link", "/etc/same"].map(|path| file(path, text)),
        ))
        .exits(0);
        assert_eq!(
            (owner(&host, "/etc/file"), host.mode("/etc/file")),
            ((0, 0), 0o644)
        );
        assert_eq!(
            xattrs(&host.path("/etc/file")),
            [(LABEL.into(), "system_u:object_r:stock_t:s0\0".into())].into()
        );
    }
    host.run("delete a").exits(0);
    assert_same(&host.tree(), &stock);
}

#[test]
#[ignore = "needs root"]
fn labels_come_from_the_roots_policy() {
    let host = Host::new();
    host.write(
        "/etc/selinux/config",
        "SELINUX=enforcing\nSELINUXTYPE=own\n",
    );
    let rules = "/etc(/.*)? u:r:etc_t:s0\n/etc/d -d u:r:folder_t:s0\n/etc/d/.* -l u:r:link_t:s0\n";
    host.write("/etc/selinux/own/contexts/files/file_contexts", rules);
    host.apply(config("a", [file("/etc/d/a", ""), link("/etc/d/l", "a")]))
        .exits(0);
    let labels =
        ["/etc/d", "/etc/d/a", "/etc/d/l"].map(|path| xattrs(&host.path(path))[LABEL].clone());
    assert_eq!(
        labels,
        ["u:r:folder_t:s0\0", "u:r:etc_t:s0\0", "u:r:link_t:s0\0"]
    );
}

#[test]
#[ignore = "needs root"]
fn owners_are_the_roots_accounts_and_their_drift_is_repaired() {
    let host = Host::new();
    host.write("/etc/passwd", "daemon:x:77:77::/:\n")
        .write("/usr/lib/group", "daemon:x:88:\n");
    let owned = |entry: Entry| {
        entry
            .with("user", json!({ "name": "daemon" }))
            .with("group", json!({ "name": "daemon" }))
    };
    host.apply(config(
        "a",
        [
            file("/etc/a", "").with("mode", 0o4755),
            folder("/etc/d"),
            link("/etc/l", "a"),
        ]
        .map(owned),
    ))
    .exits(0);
    unix::chown(host.path("/etc/d"), Some(1), None).unwrap();
    host.run("status").exits(4).says("/etc/d (owner)");
    host.run("apply").exits(0);
    assert_eq!(
        (
            ["/etc/a", "/etc/d", "/etc/l"].map(|path| owner(&host, path)),
            host.mode("/etc/a")
        ),
        ([(77, 88); 3], 0o4755)
    );
}

#[test]
#[ignore = "needs root"]
fn a_write_that_is_bound_to_fail_is_refused() {
    for (script, undo, cause) in [
        ("chattr +i etc/d/a", "chattr -i etc/d/a", "it is immutable"),
        (
            "chattr +a etc/d",
            "chattr -a etc/d",
            "its folder is immutable or append-only",
        ),
        (
            "mount --bind -o ro etc/d etc/d",
            "umount etc/d",
            "read-only file system",
        ),
        (
            "mount --bind etc/d/a etc/d/a",
            "umount etc/d/a",
            "mounted on it",
        ),
        (
            "mv etc/d/a a; mknod etc/d/a c 1 3",
            "mv a etc/d/a",
            "device",
        ),
    ] {
        let host = Host::new();
        let stock = host.write("/etc/d/a", "stock").tree();
        let with = |text| config("a", [file("/etc/d/a", text), file("/etc/b", text)]);
        host.apply(with("1")).exits(0);
        let altered = Altered::by(&host, script, undo);
        let untouched = host.stamps();
        host.apply(with("2")).exits(1).says(cause);
        host.run("delete a").exits(1).says(cause);
        assert_same(&host.stamps(), &untouched);
        drop(altered);
        host.run("delete a").exits(0);
        assert_same(&host.tree(), &stock);
    }
}

#[test]
#[ignore = "needs root"]
fn a_folder_that_has_become_a_mount_point_blocks_no_removal() {
    let host = Host::new();
    host.apply(config("a", [folder("/etc/d"), file("/etc/a", "")]))
        .exits(0);
    let _mounted = Altered::by(&host, "mount -t tmpfs none etc/d", "umount etc/d");
    host.run("delete a").exits(0);
    assert!(!host.exists("/etc/a"));
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_is_really_full_loses_nothing() {
    for (folder, code) in [("etc", 3), ("var/lib", 1)] {
        let (host, undo) = (Host::new(), format!("umount {folder}"));
        let _mounted = Altered::by(
            &host,
            &format!("mount -t tmpfs -o size=256k none {folder}"),
            &undo,
        );
        host.write("/etc/a", "stock")
            .apply(config("a", [file("/etc/a", "1")]))
            .exits(0);
        let filler = format!("/{folder}/filler");
        fs::write(host.path(&filler), vec![0; 1 << 20]).unwrap_err();
        let before = host.tree_with_manifests();
        host.apply(config("a", [file("/etc/a", "2"), file("/etc/d/b", "2")]))
            .exits(code)
            .says("free space");
        assert_same(&host.tree_with_manifests(), &before);
        host.run("status").exits(0);
        host.remove(&filler).run("delete a").exits(0);
        assert_eq!(host.read("/etc/a"), "stock");
    }
}

/// Hands the host to a user with no privileges, and gives the means to run mcfgd as that user.
fn as_user(host: &Host) -> impl Fn(&str, &str) -> Output {
    // The build folder may be closed to that user. A copy made by this process could be busy for writing.
    let script = format!("cp '{BINARY}' ../mcfgd; chown -hR {USER}:{USER} ..");
    Altered::by(host, &script, "");
    |arguments, input| {
        let mut command = Command::new(host.outside("mcfgd"));
        command.uid(USER).gid(USER);
        host.start(command, arguments, input)
    }
}

#[test]
#[ignore = "needs root"]
fn a_user_needs_no_privileges_and_is_told_what_differs() {
    let host = Host::new();
    let run = as_user(host.write("/etc/a", "stock"));
    let stock = host.tree();
    let entries = [
        file("/etc/a", "ours").with("user", json!({ "id": 7 })),
        folder("/etc/d").with("mode", 0o555),
        file("/etc/d/b", "").with("mode", 0),
    ];
    let applied = run("apply -f -", &config("a", entries));
    applied
        .exits(0)
        .says("will belong to you")
        .says("mode 0755, not 0555")
        .says("mode 0400, not 0000")
        .omits("(owner");
    run("apply", "").exits(0).says("Nothing to do");
    run("status", "").exits(0);

    host.chmod(MANIFESTS, 0o300);
    run("apply", "")
        .exits(1)
        .says("cannot read /etc/mcfgd/manifests");
    host.chmod(MANIFESTS, 0o700)
        .chmod("/etc/mcfgd/manifests/a.machineconfig.yaml", 0);
    run("apply", "").exits(1).says("Permission denied");
    host.chmod("/etc/mcfgd/manifests/a.machineconfig.yaml", 0o600);
    run("delete a", "").exits(0);
    assert_same(&host.tree(), &stock);

    host.write("/etc/roots", "").mkdir("/etc/closed");
    run("apply -f -", &config("a", [file("/etc/roots", "")]))
        .exits(1)
        .says("could not put it back");
    run("apply -f -", &config("a", [file("/etc/closed/a", "")]))
        .exits(1)
        .says("may not be written to");
}
