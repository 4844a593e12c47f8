//! SSH keys. The lab tests a real login with one.

use std::os::unix::fs::{MetadataExt, lchown};

use serde_json::{Value, json};

use crate::support::*;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDFQ1MrPc0eo/r9FUTowsQgA12v79zKeQh+9tK5q9GBE";
const FOLDER: &str = "/home/core/.ssh";
const FILE: &str = "/home/core/.ssh/authorized_keys";

fn with_user(name: &str, user: Value) -> String {
    let config = json!({"ignition": {"version": "3.4.0"}, "passwd": {"users": [user]}});
    object(
        "MachineConfig",
        json!({"name": name}),
        json!({"config": config}),
    )
}

fn keys(name: &str, keys: &[&str]) -> String {
    with_user(name, json!({"name": "core", "sshAuthorizedKeys": keys}))
}

fn host() -> Host {
    let host = Host::new();
    host.write(
        "/etc/passwd",
        "core:x:1000:1001::/home/core:/bin/sh\nnobody:x:9:9::/nonexistent:\n",
    )
    .mkdir("/home/core");
    host
}

#[test]
fn the_keys_of_all_objects_make_one_file_and_removal_restores_the_original() {
    let host = host();
    host.write(FILE, "original\n").chmod(FOLDER, 0o755);
    let second = format!("restrict {KEY} b");
    let in_alaudas_spelling =
        json!({"user": "core", "sshAuthorizedKeys": [format!("{second}\r\n# a\n{KEY}\n")]});
    host.apply(keys("a", &[KEY]) + &with_user("b", in_alaudas_spelling))
        .exits(0);
    assert_eq!(host.read(FILE), format!("{KEY}\n{second}\n"));
    assert_eq!([host.mode(FOLDER), host.mode(FILE)], [0o700, 0o600]);
    assert_eq!(host.json("plan")["files"], json!([]));

    host.write(FILE, "drift\n");
    assert_eq!(column(&host.json("apply")["files"], "cause"), ["drift"]);
    host.run("delete b").exits(0);
    assert_eq!(host.read(FILE), format!("{KEY}\n"));
    host.apply(keys("a", &[])).exits(0);
    assert_eq!(host.read(FILE), "original\n");
    assert_eq!([host.mode(FOLDER), host.mode(FILE)], [0o755, 0o644]);
}

#[test]
fn the_nodes_own_keys_go_only_on_purpose() {
    const OWN: &str = "ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBDE/OJugl7KN1yxgdwlCQvJp1LDR58hAXKjgGoig8TAS+Mn1G9ZKUIMwXpb+Ra6926DwgwpF5ydeYa3eTwB85Jk=";
    let host = host();
    let original = format!("# {KEY}\nno-pty {OWN} owner@laptop\n");
    host.write(FILE, &original);
    let (new, as_file) = (keys("a", &[KEY]), config("a", [file(FILE, KEY)]));
    let other = unchecked(&config("b", [file("/b", "")]), &[FILE]);
    for manifest in [
        &new,
        &as_file,
        &unchecked(&as_file, &["/home"]),
        &(new.clone() + &other),
    ] {
        host.apply(manifest)
            .exits(1)
            .says("would stop working: SHA256:")
            .says("(owner@laptop)");
    }
    assert_eq!(host.read(FILE), original);

    host.apply(config("a", [appended(FILE, KEY)]))
        .exits(0)
        .omits("stop working");
    host.apply(&as_file).exits(1).says("owner@laptop");
    // A key that a manifest has listed can be taken out of it again.
    host.apply(keys("a", &[KEY, OWN]))
        .exits(0)
        .omits("stop working");
    host.apply(&new).exits(0).omits("stop working");
    host.run("delete a").exits(0);

    host.apply(unchecked(&new, &[FILE]))
        .exits(0)
        .says("owner@laptop")
        .omits("no file there");
    assert_eq!(host.read(FILE), format!("{KEY}\n"));
    host.apply(keys("a", &[&format!("{KEY} renamed")]))
        .exits(0)
        .omits("stop working");
}

#[test]
fn folders_that_were_made_for_the_keys_go_with_them() {
    let host = host();
    host.remove("/home/core").apply(keys("a", &[KEY])).exits(0);
    assert_eq!(host.mode("/home/core"), 0o700);
    assert_eq!(host.json("plan")["files"], json!([]));
    host.run("delete a").exits(0);
    assert!(host.exists("/home") && !host.exists("/home/core"));
}

#[test]
fn keys_take_the_sshkey_policy_and_no_other() {
    let host = host();
    let cluster = |policy: Value| {
        let spec = json!({
            "nodeDisruptionPolicy": policy,
            "defaultNodeDisruptionPolicySpecAction": {"files": actions("Reboot")},
        });
        object("MachineConfiguration", json!({"name": "cluster"}), spec)
    };
    let planned = |policy| {
        let output = host.pipe("plan -f - -o json", keys("a", &[KEY]) + &cluster(policy));
        column(&output.exits(0).json()["actions"], "type")
    };
    assert_eq!(planned(json!({})), [""; 0]);
    assert_eq!(
        planned(json!({"sshkey": {"actions": actions("Reload sshd.service")}})),
        ["Reload"]
    );
}

#[test]
fn anything_but_a_public_key_for_a_known_user_is_refused() {
    let host = host();
    let user = |name: &str| with_user("a", json!({"name": name, "sshAuthorizedKeys": [KEY]}));
    for (manifest, words) in [
        (keys("a", &[&KEY[..60]]), "cut short"),
        (keys("a", &[""]), "it is empty"),
        (
            keys("a", &["-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2"]),
            "a private key",
        ),
        (user("absent"), "never creates a user"),
        (user("nobody"), "no home folder"),
        (
            with_user(
                "a",
                json!({"name": "core", "user": "b", "sshAuthorizedKeys": [KEY]}),
            ),
            "differs",
        ),
        (
            with_user(
                "a",
                json!({"name": "core", "passwordHash": "hunter2", "sshAuthorizedKeys": [KEY]}),
            ),
            "not supported",
        ),
        (
            with_user(
                "a",
                json!({"name": "core", "groups": ["wheel"], "sshAuthorizedKeys": [KEY]}),
            ),
            "not supported",
        ),
        (
            keys("a", &[KEY]) + &config("b", [file(FILE, "")]),
            "are both",
        ),
    ] {
        host.apply(manifest).exits(1).says(words).omits("hunter2");
        assert!(!host.exists(FOLDER));
    }
}

#[test]
fn a_link_in_the_home_folder_redirects_no_write() {
    let host = host();
    host.write("/root/.ssh/authorized_keys", "root's\n");
    host.link(FOLDER, "/root/.ssh")
        .apply(keys("a", &[KEY]))
        .exits(1)
        .says("symbolic link");

    host.remove(FOLDER).link(FILE, "/root/.ssh/authorized_keys");
    host.apply(keys("a", &[KEY])).exits(0);
    assert_eq!(host.read(FILE), format!("{KEY}\n"));
    host.run("delete a").exits(0);
    assert!(host.path(FILE).is_symlink());

    // A link that appears later is drift.
    host.remove(FOLDER).apply(keys("a", &[KEY])).exits(0);
    host.remove(FOLDER)
        .link(FOLDER, "/root/.ssh")
        .run("apply")
        .exits(0);
    assert!(!host.path(FOLDER).is_symlink());
    host.remove(FOLDER).link(FOLDER, "/root/.ssh");
    host.run("delete a").exits(0);
    assert_eq!(host.read("/root/.ssh/authorized_keys"), "root's\n");
}

#[test]
#[ignore = "needs root"]
fn privileged_keys_belong_to_the_user_and_only_roots_links_lead_to_a_home() {
    let host = host();
    host.remove("/home")
        .mkdir("/var/home/core")
        .link("/home", "var/home");
    lchown(host.path("/home"), Some(1000), None).unwrap();
    host.apply(keys("a", &[KEY])).exits(1).says("not root's");

    lchown(host.path("/home"), Some(0), None).unwrap();
    host.apply(keys("a", &[KEY])).exits(0);
    for path in [FOLDER, FILE] {
        let metadata = host.path(path).metadata().unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (1000, 1001));
    }
}
