//! A state folder that is damaged, or that another release wrote.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::support::*;

const HEAD: &str = "/var/lib/mcfgd/state.json";
const REVISION: &str = "/var/lib/mcfgd/revisions/000001.json.gz";

fn applied() -> Host {
    let host = Host::new();
    host.write("/etc/a", "stock")
        .apply(config("a", [file("/etc/a", "ours")]))
        .exits(0);
    host
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn edit(host: &Host, change: impl FnOnce(&mut Value)) -> &Host {
    let mut state: Value = serde_json::from_str(&host.read(HEAD)).unwrap();
    state.as_object_mut().unwrap().remove("sha256");
    change(&mut state);
    let mut body = state.to_string();
    body.pop();
    let sum = sha256(body.as_bytes());
    host.write(HEAD, format!(r#"{body},"sha256":"{sum}"}}"#))
}

fn sha256(bytes: &[u8]) -> String {
    let digest = <sha2::Sha256 as sha2::Digest>::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn any_flipped_bit_in_the_state_is_noticed() {
    let host = applied();
    let whole = host.read(HEAD).into_bytes();
    // The format number and the checksum are at the two ends.
    let is_sampled = |at: &usize| {
        *at < 14 || *at > whole.len() - 80 && at.is_multiple_of(4) || at.is_multiple_of(23)
    };
    for at in (0..whole.len()).filter(is_sampled) {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        host.write(HEAD, damaged);
        host.run("reset").exits(4);
    }
}

#[test]
fn state_that_cannot_be_trusted_stops_every_change_and_is_kept() {
    let damages: [(&str, Mishap); 10] = [
        ("state.json is damaged", |host| host.write(HEAD, "")),
        ("state.json is damaged", |host| {
            host.write(HEAD, &host.read(HEAD)[..100])
        }),
        ("state.json is damaged", |host| host.write(HEAD, [0; 4096])),
        ("state.json is damaged", |host| {
            host.write(HEAD, r#"{"format":1}"#)
        }),
        ("state.json is damaged", |host| {
            edit(host, |state| state["paused"] = json!("perhaps"))
        }),
        ("it is missing, though", |host| host.remove(HEAD)),
        ("000001.json.gz is damaged: it is missing", |host| {
            host.remove("/var/lib/mcfgd/revisions")
        }),
        ("checksum", |host| {
            host.write(REVISION, gzip(&host.revision(1).replace("420", "421")))
        }),
        ("there is no format 0", |host| {
            edit(host, |state| state["format"] = json!(0))
        }),
        ("install the newer mcfgd", |host| {
            host.write(HEAD, r#"{"format":4,"current":"new"}"#)
        }),
    ];
    for (cause, damage) in damages {
        let host = applied();
        let untouched = damage(&host).stamps();
        for arguments in [
            "plan",
            "apply",
            "apply -f -",
            "delete a",
            "rollback",
            "reset",
            "pause",
            "resume",
            "boot",
        ] {
            host.pipe(arguments, config("b", [file("/etc/b", "")]))
                .exits(4)
                .says(cause);
        }
        assert_eq!(
            host.run("status -o json").exits(4).says(cause).json()["state"],
            "Degraded"
        );
        assert_same(&host.stamps(), &untouched);
    }
}

#[test]
fn a_damaged_earlier_revision_stops_only_a_rollback_to_it() {
    let host = applied();
    host.apply(config("a", [file("/etc/a", "later")])).exits(0);
    host.write(REVISION, "")
        .run("rollback")
        .exits(4)
        .says("checksum");
    host.run("delete a").exits(0);
    assert_eq!(host.read("/etc/a"), "stock");
}

#[test]
fn fields_and_kinds_of_a_later_release_are_passed_over() {
    let host = applied();
    let revision = host
        .revision(1)
        .replace("{\"ledger\":{", "{\"later\":1,\"ledger\":{\"later\":1,");
    let revision = gzip(&revision.replace("\"mode\":", "\"later\":[],\"mode\":"));
    let sum = sha256(&revision);
    edit(host.write(REVISION, revision), |state| {
        (
            state["later"],
            state["current"]["later"],
            state["current"]["sha256"],
        ) = (json!({}), json!(1), json!(sum));
        state["history"][0]["kind"] = json!("later");
    });
    host.write("/var/lib/mcfgd/later.json", "{}")
        .run("status")
        .exits(0);
    host.run("history").exits(0);
    host.run("delete a").exits(0);
    assert!(host.read("/etc/a") == "stock" && host.exists("/var/lib/mcfgd/later.json"));
}
