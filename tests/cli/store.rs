//! What the state folder costs, and what can be got out of it.

use std::{fs, process::Command};

use crate::support::*;

const CONTENTS: &str = "/var/lib/mcfgd/contents";

fn bytes_in_state(host: &Host) -> usize {
    host.state_files().iter().map(Vec::len).sum()
}

#[test]
fn contents_are_stored_once_however_many_revisions_name_them() {
    const SIZE: usize = 1 << 20;
    let host = Host::in_memory();
    let large = config("large", [file("/etc/large", "x".repeat(SIZE))]);
    host.manifest("large.yaml", large).run("apply").exits(0);
    for n in 0..4 {
        host.apply(config("small", [file("/etc/small", long(n))]))
            .exits(0);
        host.remove("/etc/large")
            .run("apply")
            .exits(0)
            .says("repairs drift");
    }
    let bytes = bytes_in_state(&host);
    assert!((SIZE..SIZE * 11 / 10).contains(&bytes), "{bytes}");
}

#[test]
fn a_pack_loses_what_is_dropped_and_keeps_the_rest() {
    let host = Host::new();
    let files = |a| config("a", [file("/etc/a", long(a)), file("/etc/b", long("kept"))]);
    host.write(SETTINGS, "historyLimit: 1\n")
        .write("/etc/b", long("stock"));
    for text in ["first", "second", "third"] {
        host.apply(files(text)).exits(0);
    }
    let held =
        ["first", "second", "third", "kept", "stock"].map(|text| host.state_holds(&long(text)));
    assert_eq!(held, [false, true, true, true, true]);
    host.run("reset").exits(0);
    assert_eq!(host.read("/etc/b"), long("stock"));
}

#[test]
fn lost_or_altered_contents_stop_the_change_that_needs_them() {
    let alter: Mishap = |host| {
        for pack in fs::read_dir(host.path(CONTENTS)).unwrap() {
            let pack = pack.unwrap().path();
            fs::write(
                &pack,
                fs::read_to_string(&pack).unwrap().replace("stock", "stick"),
            )
            .unwrap();
        }
        host
    };
    let lose: Mishap = |host| host.remove(CONTENTS);
    for (damage, cause) in [(alter, "checksum"), (lose, "no pack has")] {
        let host = Host::new();
        host.write("/etc/a", long("stock"));
        host.apply(config("a", [file("/etc/a", long("ours"))]))
            .exits(0);
        let untouched = damage(&host).tree_with_manifests();
        for arguments in ["delete a", "reset", "history 1"] {
            host.run(arguments).exits(4).says("is damaged").says(cause);
        }
        assert_same(&host.tree_with_manifests(), &untouched);
    }
}

#[test]
fn erasing_the_history_keeps_only_what_the_node_still_needs() {
    let host = Host::new();
    host.run("history --erase").exits(0);
    assert!(!host.exists(STATE));
    host.write("/etc/a", long("stock"));
    for text in ["first", "second"] {
        host.apply(config("a", [file("/etc/a", long(text))]))
            .exits(0);
    }
    let held = || ["stock", "first", "second"].map(|text| host.state_holds(&long(text)));
    host.run("history --erase").exits(0);
    assert_eq!(held(), [true, false, true]);
    host.run("apply").exits(0).says("Nothing to do");
    host.run("rollback").exits(1);

    host.run("reset").exits(0);
    assert_eq!(
        (host.read("/etc/a"), held()),
        (long("stock"), [true, false, true])
    );
    let history = host.json("history --erase");
    assert_eq!(column(&history["revisions"], "kind"), ["reset"]);
    assert_eq!(held(), [false; 3]);
}

/// Flips one byte in the pack that holds `text`. `place` is given the offset of the text.
fn damage(host: &Host, text: &str, place: fn(usize) -> usize) {
    for entry in fs::read_dir(host.path(&format!("{STATE}/contents"))).unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        let found = bytes
            .windows(text.len())
            .position(|part| part == text.as_bytes());
        if let Some(offset) = found {
            bytes[place(offset)] ^= 1;
            return fs::write(path, bytes).unwrap();
        }
    }
    panic!("no pack has {text}");
}

#[test]
fn damaged_contents_keep_no_secret_from_being_erased_and_are_stored_again() {
    let host = Host::new();
    let both = |secret| {
        config(
            "a",
            [file("/etc/a", long(secret)), file("/etc/b", long("kept"))],
        )
    };
    host.apply(both("old")).exits(0);
    damage(&host, &long("kept"), |text| text);
    host.apply(both("new")).exits(0);
    host.run("history --erase").exits(0);
    assert!(!host.state_holds(&long("old")));

    host.write("/etc/b", "drift");
    host.run("apply --repair").exits(0);
    assert_eq!(host.read("/etc/b"), long("kept"));
    assert!(host.state_holds(&long("kept")));
}

#[test]
fn erasing_fails_on_a_pack_that_cannot_be_read() {
    let host = Host::new();
    for text in ["old", "middle", "new"] {
        host.apply(config("a", [file("/etc/a", long(text))]))
            .exits(0);
    }
    damage(&host, &long("old"), |_| 0);
    let before = host.stamps();
    host.run("history --erase").exits(4).says(".tar");
    assert_eq!(host.stamps(), before);
}

#[test]
#[ignore = "needs jq"]
fn the_manuals_commands_recover_the_originals_by_hand() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/state.md")).unwrap();
    let script = page
        .split("```sh\n")
        .find(|block| block.contains("original()"))
        .unwrap();
    let script = script.split_once("```").unwrap().0;
    for stock in ["short".to_owned(), long("stock")] {
        let host = Host::new();
        let original = host
            .write("/etc/motd", stock)
            .chmod("/etc/motd", 0o640)
            .tree();
        host.apply(config("a", [file("/etc/motd", long("ours"))]))
            .exits(0);
        let within_the_host = script
            .replace(STATE, host.path(STATE).to_str().unwrap())
            .replace("000007", "000001")
            .replace(
                "\"$path\"",
                &format!("\"{}$path\"", host.outside("root").display()),
            )
            .replace(
                &format!("--arg path \"{}", host.outside("root").display()),
                "--arg path \"",
            );
        let output = Command::new("sh")
            .args(["-ec", &within_the_host])
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            "/etc/motd file\n",
            "{output:?}"
        );
        assert_same(&host.tree(), &original);
    }
}
