//! State folders as earlier releases wrote them, which every later release must go on reading.
//!
//! Each has the same story: two applies of `files`, with /etc/motd as `one` and then `two`, and a rollback. In all but
//! `format-1`, /etc/motd is the only path, and its texts are [`long`]. Never make one anew; a new format gets a folder
//! of its own.

use std::{os::unix::fs::lchown, process::Command};

use rustix::fs::{XattrFlags, lsetxattr};
use serde_json::json;

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/state");

pub fn host_from(fixture: &str) -> Host {
    let host = Host::new();
    host.write("/etc/motd", long("one")).mkdir("/etc/mcfgd");
    for (name, place) in [("state", STATE), ("manifests", MANIFESTS)] {
        let copied = Command::new("cp")
            .args(["-r", &format!("{FIXTURES}/{fixture}/{name}")])
            .arg(host.path(place))
            .status();
        assert!(copied.unwrap().success());
    }
    host
}

fn held_host() -> Host {
    let host = host_from("format-1");
    host.write("/etc/motd", "one")
        .link("/etc/link", "motd")
        .mkdir("/etc/folder")
        .chmod("/etc/folder", 0o700);
    host.write("/etc/made/file", "more")
        .chmod("/etc/made/file", 0o600);
    host.write(
        "/etc/systemd/system/a.service.d/a.conf",
        "[Service]\nNice=1\n",
    );
    host
}

#[test]
fn the_history_of_format_1_opens() {
    let host = held_host();
    assert_eq!(
        column(&host.json("history")["revisions"], "kind"),
        ["change", "change", "rollback"]
    );
    host.run("history 1")
        .exits(0)
        .says("-stock")
        .says("Restart a.service");
    host.run("history 3").exits(0).says("-two").says("+one");
}

#[test]
#[ignore = "needs root"]
fn privileged_format_1_still_holds_the_node_and_restores_the_originals() {
    let host = held_host();
    let (untouched, status) = (host.stamps(), host.json("status"));
    assert_eq!(
        [&status["state"], &status["revision"], &status["heldAt"]],
        [&json!("Done"), &json!(3), &json!(1)]
    );
    host.run("apply").exits(0).says("Nothing to do");
    assert_same(&host.stamps(), &untouched);
    host.run("rollback 2").exits(0);
    assert_eq!(host.read("/etc/motd"), "two");
    host.run("delete files cluster")
        .exits(0)
        .says("Restart a.service")
        .says("Reload b.service");

    let stock = Host::new();
    let motd = stock
        .link("/etc/link", "absent")
        .write("/etc/motd", "stock\n")
        .chmod("/etc/motd", 0o604)
        .path("/etc/motd");
    lchown(&motd, Some(12), Some(34)).unwrap();
    lsetxattr(
        &motd,
        "security.selinux",
        b"system_u:object_r:etc_t:s0\0",
        XattrFlags::empty(),
    )
    .unwrap();
    assert_same(&host.tree(), &stock.tree());
}

#[test]
#[ignore = "needs root"]
fn privileged_stored_contents_of_each_format_come_back() {
    for fixture in ["format-1-long", "format-2"] {
        let host = host_from(fixture);
        host.run("apply").exits(0).says("Nothing to do");
        assert_eq!(host.json("status")["heldAt"], 1);
        host.run("rollback 2").exits(0);
        assert_eq!(host.read("/etc/motd"), long("two"));
        assert!(
            host.revision(1).contains("sha256:")
                && !host.exists(&format!("{STATE}/revisions/000001.json"))
        );
        host.run("delete files").exits(0);
        assert_eq!(host.read("/etc/motd"), long("stock"));
    }
}
