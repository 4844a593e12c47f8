//! A state folder of format 1, at the first write of this release.

use super::{copy, trace};
use crate::{formats::host_from, support::*};

/// What every revision shows, which takes all its contents.
fn histories(host: &Host) -> [String; 3] {
    [1, 2, 3].map(|number| {
        host.run(&format!("history {number} --show-secrets"))
            .exits(0)
            .stdout
            .clone()
    })
}

fn revision_files(host: &Host) -> Vec<String> {
    let paths = host.stamps().into_keys();
    let names =
        paths.filter_map(|path| Some(path.strip_prefix("/var/lib/mcfgd/revisions/")?.to_owned()));
    names.collect()
}

#[test]
#[ignore = "needs strace"]
fn a_kill_or_a_full_disk_at_any_call_of_the_migration_loses_nothing() {
    let before = host_from("format-1-long");
    let expected = histories(&before);
    let clean = trace::run(&copy(&before), "pause", "", None, &[]);
    assert!(
        clean
            .calls
            .iter()
            .any(|call| call.path.contains("/contents/"))
    );
    for call in &clean.calls {
        for fault in ["signal=KILL", "error=ENOSPC"] {
            let host = copy(&before);
            let struck = trace::run(&host, "pause", "", Some((call, fault)), &[]);
            assert_eq!(struck.hit.as_ref(), Some(call));
            assert_eq!(histories(&host), expected, "after {call:?}");
            host.run("pause").exits(0);
            assert_eq!(histories(&host), expected, "after {call:?}");
            assert_eq!(
                revision_files(&host),
                ["000001.json.gz", "000002.json.gz", "000003.json.gz"],
                "after {call:?}"
            );
            assert!(
                host.stamps().keys().all(|path| !path.ends_with(".tmp")),
                "after {call:?}"
            );
        }
    }
    println!("{} calls", clean.calls.len());
}
