//! What a power cut would find: only what has been flushed.

use std::collections::BTreeSet;

use super::{
    Scene, copy,
    trace::{self, Call},
};
use crate::support::*;

const JOURNAL: &str = "/var/lib/mcfgd/state.json";

fn parent(path: &str) -> &str {
    path.rsplit_once('/').unwrap().0
}

/// `unflushed` are the files and folders that an earlier run may have left so.
fn check(calls: &[Call], mut unflushed: BTreeSet<String>, mut recorded: usize) {
    let mut links = BTreeSet::new();
    for call @ Call { name, path, to, .. } in calls {
        let is_temporary = path
            .rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with('.') && name.ends_with(".tmp"));
        if !path.starts_with(STATE) && name != "fsync" {
            assert_eq!(
                recorded, 2,
                "{call:?} is not between the undo record and the closing of the journal"
            );
            assert!(
                !unflushed.iter().any(|path| path.starts_with(STATE)),
                "{call:?} comes before {unflushed:?}"
            );
        }
        match (name.as_str(), to) {
            ("fsync", _) => drop(unflushed.remove(path)),
            (_, Some(to)) => {
                assert!(
                    is_temporary && !unflushed.contains(path),
                    "{call:?} comes before its data"
                );
                // The revision and its contents, then the journal that names it, and at last the state that closes
                // the journal.
                if to.ends_with(".tar") {
                    assert_eq!(recorded, 1, "{call:?}");
                } else if to.starts_with(STATE) {
                    recorded += 1;
                    assert_eq!(to == JOURNAL, recorded > 1, "{call:?}");
                    assert!(
                        unflushed
                            .iter()
                            .all(|path| path == STATE || path == parent(to)),
                        "{call:?}: {unflushed:?}"
                    );
                }
                unflushed.insert(parent(to).to_owned());
            }
            ("unlinkat", _) => {
                unflushed.remove(path);
                unflushed.insert(parent(path).to_owned());
            }
            // A link cannot be flushed by itself; it goes with its folder.
            ("symlinkat", _) => drop(links.insert(path)),
            _ if links.contains(path) => {}
            _ => {
                assert!(is_temporary, "{call:?} works in place");
                unflushed.insert(path.clone());
            }
        }
    }
    assert_eq!((recorded, unflushed), (3, BTreeSet::new()));
}

#[test]
#[ignore = "needs strace"]
fn nothing_is_replaced_before_its_data_and_its_undo_record_are_on_disk() {
    check(&Scene::new().clean.calls, BTreeSet::new(), 0);
}

#[test]
#[ignore = "needs strace"]
fn recovery_flushes_a_journal_whose_writer_died_first() {
    let scene = Scene::new();
    let mut calls = scene
        .clean
        .calls
        .iter()
        .skip_while(|call| call.to.as_deref() != Some(JOURNAL));
    let (host, _) = scene.run(calls.nth(1).unwrap(), "signal=KILL", &[]);
    let recovery = trace::run(&copy(&host), "apply", "", None, &[]);
    recovery.output.exits(0);
    check(&recovery.calls, [STATE.to_owned()].into(), 2);
}
