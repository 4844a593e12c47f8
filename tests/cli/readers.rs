//! `status` and `plan` take no lock, and must still never see half a change.

use std::{process::Command, thread};

use serde_json::{Value, json};

use crate::support::*;

const ROUNDS: usize = 40;

/// Not through `Host::run`, whose file for standard input the writer is using.
fn read(host: &Host, command: &str) -> Value {
    let mut mcfgd = Command::new(BINARY);
    mcfgd
        .args([command, "-o", "json", "--root"])
        .arg(host.outside("root"));
    let output = mcfgd.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn readers_see_no_drift_and_no_fault_beside_a_stream_of_changes() {
    let host = Host::in_memory();
    host.apply(config("stays", [file("/etc/stays", "")]))
        .exits(0);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..ROUNDS {
                let files = (0..5).map(|n| file(&format!("/etc/folder/{n}"), round.to_string()));
                host.apply(config("changes", files)).exits(0);
                if round % 2 == 1 {
                    host.run("delete changes").exits(0);
                }
            }
        });
        while !writer.is_finished() {
            let status = read(&host, "status");
            assert_eq!(
                [&status["drift"], &status["diagnostics"]],
                [&json!([]); 2],
                "{status}"
            );
            let plan = read(&host, "plan");
            assert_eq!(plan["result"], "unchanged", "{plan}");
        }
    });
}
