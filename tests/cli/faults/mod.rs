//! Kills and failed system calls, injected by strace at every point where a change touches the disk.

mod migration;
mod order;
mod trace;

use std::{collections::BTreeSet, fs, process::Command};

use rustix::fs::{XattrFlags, lsetxattr};

use self::trace::{Call, Trace};
use crate::support::*;

const SECOND_REVISION: &str = "/var/lib/mcfgd/revisions/000002.json.gz";

/// A host in the middle of its life, and a change that does everything that a change can do.
struct Scene {
    before: Host,
    change: String,
    stock: Tree,
    old: Tree,
    new: Tree,
    clean: Trace,
}

impl Scene {
    fn new() -> Self {
        let before = Host::in_memory();
        before
            .write("/etc/replaced", long("replaced"))
            .write("/etc/restored", long("restored"))
            .link("/etc/link", "stock");
        if rustix::process::geteuid().is_root() {
            lsetxattr(
                before.path("/etc/restored"),
                "trusted.note",
                b"stock",
                XattrFlags::empty(),
            )
            .unwrap();
            lsetxattr(
                before.path("/etc/link"),
                "trusted.note",
                b"stock",
                XattrFlags::empty(),
            )
            .unwrap();
        }
        let stock = before.tree();
        let old = [
            "/etc/restored",
            "/etc/updated",
            "/etc/gone/file",
            "/etc/to-folder",
            "/etc/to-file/file",
        ];
        before
            .apply(config("files", old.map(|path| file(path, long("old")))))
            .exits(0);
        let new = [
            "/etc/replaced",
            "/etc/updated",
            "/etc/to-folder/file",
            "/etc/to-file",
        ]
        .map(|path| file(path, long("new")));
        let change = config(
            "files",
            new.into_iter()
                .chain([link("/etc/link", "new"), folder("/etc/made")]),
        );

        let after = copy(&before);
        let clean = trace::run(&after, "apply -f -", &change, None, &[]);
        clean.output.exits(0);
        let (old, new) = (before.tree_with_manifests(), after.tree_with_manifests());
        let names: BTreeSet<_> = clean.calls.iter().map(|call| call.name.as_str()).collect();
        assert!(
            [
                "openat2",
                "write",
                "fsync",
                "mkdirat",
                "symlinkat",
                "unlinkat"
            ]
            .iter()
            .all(|name| names.contains(name))
        );
        Self {
            before,
            change,
            stock,
            old,
            new,
            clean,
        }
    }

    /// Runs the change on a copy of the host, with `fault` at `call`.
    fn run(&self, call: &Call, fault: &str, earlier: &[(&Call, &str)]) -> (Host, Output) {
        let host = copy(&self.before);
        let Trace { output, hit, .. } = trace::run(
            &host,
            "apply -f -",
            &self.change,
            Some((call, fault)),
            earlier,
        );
        assert_eq!(hit.as_ref(), Some(call), "{output}");
        (host, output)
    }

    #[track_caller]
    fn is_new(&self, host: &Host, call: &Call) -> bool {
        let tree = host.tree_with_manifests();
        let (from_old, from_new) = (differences(&tree, &self.old), differences(&tree, &self.new));
        assert!(
            from_old.is_empty() || from_new.is_empty(),
            "after {call:?}: {from_old:#?} {from_new:#?}"
        );
        from_new.is_empty()
    }

    /// Recovers, and deletes everything. Returns whether recovery ended in the new tree.
    fn recover(&self, host: &Host, call: &Call) -> bool {
        let recovery = host.run("apply");
        let is_new = self.is_new(host, call);
        assert!(
            recovery.code == 0 || (recovery.code == 3 && !is_new),
            "after {call:?}: {recovery}"
        );
        assert!(
            host.stamps().keys().all(|path| !path.ends_with(".tmp")),
            "a stray file after {call:?}"
        );
        assert_eq!(
            host.state_holds(&long("new")),
            is_new || host.exists(SECOND_REVISION),
            "after {call:?}"
        );
        host.run("delete files").exits(0);
        assert_same(&host.tree(), &self.stock);
        is_new
    }

    /// Returns the exit statuses that came of it.
    fn fail_each_call(&self, fault: &str, message: &str) -> Vec<i32> {
        let fail = |call| {
            let (host, output) = self.run(call, fault, &[]);
            output.says(message);
            let told_new = match output.code {
                0 => true,
                1 | 3 => false,
                // Only the record of the change is missing.
                _ => {
                    output.exits(4).says("a change is unfinished");
                    true
                }
            };
            assert_eq!(
                self.is_new(&host, call),
                told_new,
                "after {call:?}: {output}"
            );
            assert_eq!(
                self.recover(&host, call),
                told_new,
                "after {call:?}: {output}"
            );
            output.code
        };
        Vec::from_iter(self.clean.calls.iter().map(fail).collect::<BTreeSet<_>>())
    }
}

fn copy(host: &Host) -> Host {
    let copy = Host::in_memory();
    fs::remove_dir_all(copy.outside("root")).unwrap();
    let status = Command::new("cp")
        .arg("-a")
        .args([host.outside("root"), copy.outside("root")])
        .status();
    assert!(status.unwrap().success());
    copy
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_call_ends_wholly_old_or_wholly_new() {
    let scene = Scene::new();
    let mut endings = Vec::new();
    for (index, call) in scene.clean.calls.iter().enumerate() {
        let (host, output) = scene.run(call, "signal=KILL", &[]);
        output.exits(137);
        // Half the time a boot comes first, which must make the files whole by itself.
        let booted = (index % 2 == 1).then(|| {
            host.run("boot").exits(0);
            scene.is_new(&host, call)
        });
        endings.push(scene.recover(&host, call));
        assert!(
            booted.is_none() || booted.as_ref() == endings.last(),
            "after {call:?}"
        );
    }
    println!(
        "{} kills for {} calls",
        endings.len(),
        scene.clean.calls.len()
    );
    endings.dedup();
    assert_eq!(
        endings,
        [false, true],
        "one call decides between old and new"
    );
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_call_of_a_rollback_ends_wholly_old_or_wholly_new() {
    let scene = Scene::new();
    let is_last_write = |call: &&Call| call.name == "fsync" && !call.path.starts_with(STATE);
    let failure = scene.clean.calls.iter().rfind(is_last_write).unwrap();
    let rollback = trace::run(
        &copy(&scene.before),
        "apply -f -",
        &scene.change,
        None,
        &[(failure, "error=EIO")],
    );
    rollback.output.exits(3);
    // strace has one fault for each kind of call. A kill at a flush leaves what a kill at the next call leaves.
    let calls = rollback
        .calls
        .iter()
        .skip_while(|call| *call != failure)
        .filter(|call| call.name != "fsync");
    let mut endings = Vec::from_iter(calls.map(|call| {
        let (host, output) = scene.run(call, "signal=KILL", &[(failure, "error=EIO")]);
        output.exits(137);
        scene.recover(&host, call)
    }));
    println!("{} kills", endings.len());
    endings.dedup();
    assert_eq!(endings, [true, false]);
}

#[test]
#[ignore = "needs strace"]
fn a_full_disk_at_any_call_is_told_truly() {
    assert_eq!(
        Scene::new().fail_each_call("error=ENOSPC", "No space left on device"),
        [1, 3, 4]
    );
}

#[test]
#[ignore = "needs strace"]
fn a_failing_disk_at_any_call_is_told_truly() {
    assert_eq!(
        Scene::new().fail_each_call("error=EIO", "Input/output error"),
        [1, 3, 4]
    );
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_call_of_the_first_change_leaves_a_state_that_opens() {
    let change = config("motd", [file("/etc/motd", "new")]);
    let stock = || {
        let host = Host::in_memory();
        host.write("/etc/motd", "stock");
        host
    };
    for call in &trace::run(&stock(), "apply -f -", &change, None, &[]).calls {
        let host = stock();
        let killed = trace::run(
            &host,
            "apply -f -",
            &change,
            Some((call, "signal=KILL")),
            &[],
        );
        assert_eq!(killed.hit.as_ref(), Some(call));
        host.run("reset").exits(0);
        assert_same(&host.tree(), &stock().tree());
        assert!(
            host.stamps().keys().all(|path| !path.ends_with(".tmp")),
            "a stray file after {call:?}"
        );
    }
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_call_of_an_erasure_leaves_no_secret_and_loses_no_original() {
    let before = Host::in_memory();
    before
        .write("/etc/a", long("stock"))
        .write("/etc/b", long("secret"));
    let files = ["/etc/a", "/etc/b"].map(|path| file(path, long("ours")));
    before.apply(config("a", files.clone())).exits(0);
    // This leaves a pack of which one member must stay.
    before
        .apply(config("a", files.into_iter().take(1)))
        .exits(0);
    for call in &trace::run(&copy(&before), "history --erase", "", None, &[]).calls {
        let host = copy(&before);
        let killed = trace::run(
            &host,
            "history --erase",
            "",
            Some((call, "signal=KILL")),
            &[],
        );
        assert_eq!(killed.hit.as_ref(), Some(call));
        host.run("apply").exits(0);
        let is_erased = column(&host.json("history")["revisions"], "revision") == ["3"];
        assert_eq!(
            host.state_holds(&long("secret")),
            !is_erased,
            "after {call:?}"
        );
        host.run("delete a").exits(0);
        assert_eq!(host.read("/etc/a"), long("stock"));
    }
}
