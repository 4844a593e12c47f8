//! Each command, with its output and exit statuses.

use std::{fs, process::Command};

use insta::assert_snapshot;
use serde_json::json;

use crate::support::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

fn motd(text: &str) -> String {
    config("motd", [file("/etc/motd", text)])
}

#[test]
fn plan_apply_and_status_tell_the_story() {
    let host = Host::new();
    host.write("/etc/motd", "Welcome.\n");
    for name in ["motd.yaml", "containerd-drop-in.yaml"] {
        host.manifest(name, fs::read(format!("{EXAMPLES}/{name}")).unwrap());
    }
    host.manifest(
        "more.yaml",
        config("master/60-etcd", [])
            + &config("60-token", [file("/etc/token", "t").with("mode", 0o600)]),
    );
    let untouched = host.stamps();
    assert_snapshot!("plan", host.run("plan"));
    assert_same(&host.stamps(), &untouched);
    assert_snapshot!("apply", host.run("apply"));
    assert_snapshot!("status", host.run("status"));
}

#[test]
fn errors_come_all_at_once_with_place_and_remedy() {
    let manifest = "\
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata:
  name: slips
spec:
  config:
    ignition:
      version: 3.4.0
    storage:
      files:
        - path: /etc/a
          mode: 644
        - path: /etc/b
          content:
            source: data:,b
        - path: /etc/c
          contents:
            source: \"\"
        - path: /etc/systemd/system/d.service
";
    let host = Host::new();
    let untouched = host.stamps();
    assert_snapshot!("faults", host.apply(manifest));
    assert_same(&host.stamps(), &untouched);
    host.apply(motd("a")).exits(0);
    assert_snapshot!("unknown_object", host.run("delete motb"));
    assert_snapshot!("missing_folder", host.remove(MANIFESTS).run("apply"));
}

#[test]
fn every_command_answers_in_json() {
    let host = Host::new();
    let (first, second, bad) = (motd("1"), motd("2"), config("bad", [file("/proc/a", "")]));
    for (arguments, input, code, expected) in [
        (
            "status",
            "",
            0,
            json!({ "state": "Done", "currentConfig": null, "desiredConfig": null, "files": [] }),
        ),
        ("history", "", 0, json!({ "revisions": [] })),
        ("apply", "", 0, json!({ "result": "unchanged" })),
        ("rollback", "", 1, json!({ "result": "refused" })),
        (
            "validate -",
            &first,
            0,
            json!({ "valid": true, "diagnostics": [] }),
        ),
        (
            "validate -",
            &bad,
            1,
            json!({ "valid": false, "roles": [] }),
        ),
        ("validate absent.yaml", "", 1, json!({ "valid": false })),
        ("plan -f -", &first, 0, json!({ "result": "planned" })),
        (
            "plan -f -",
            &bad,
            1,
            json!({ "result": "refused", "files": [] }),
        ),
        (
            "apply -f -",
            &first,
            0,
            json!({ "result": "applied", "revision": 1, "verified": true }),
        ),
        ("plan", "", 0, json!({ "result": "unchanged" })),
        (
            "apply -f -",
            &bad,
            1,
            json!({ "result": "refused", "revision": null, "verified": false }),
        ),
        ("apply -f -", "", 1, json!({ "result": "refused" })),
        (
            "apply -f absent.yaml",
            "",
            1,
            json!({ "result": "refused" }),
        ),
        (
            "status",
            "",
            0,
            json!({ "state": "Done", "revision": 1, "objects": ["motd"], "pendingActions": [] }),
        ),
        (
            "apply -f -",
            &second,
            0,
            json!({ "result": "applied", "revision": 2 }),
        ),
        (
            "rollback",
            "",
            0,
            json!({ "result": "applied", "revision": 3 }),
        ),
        ("status", "", 0, json!({ "state": "Done", "heldAt": 1 })),
        ("rollback 9", "", 1, json!({ "result": "refused" })),
        ("history 9", "", 1, json!({ "result": "refused" })),
        ("pause", "", 0, json!({ "paused": true, "changed": true })),
        ("pause", "", 0, json!({ "paused": true, "changed": false })),
        ("apply -f -", &second, 1, json!({ "result": "refused" })),
        ("delete motd", "", 1, json!({ "result": "refused" })),
        ("status", "", 0, json!({ "state": "Done", "paused": true })),
        ("resume", "", 0, json!({ "paused": false, "changed": true })),
        ("resume", "", 0, json!({ "changed": false })),
        (
            "status",
            "",
            0,
            json!({ "state": "Working", "heldAt": null }),
        ),
        ("delete other", "", 1, json!({ "result": "refused" })),
        (
            "delete machineconfig/motd",
            "",
            0,
            json!({ "result": "applied", "revision": 4 }),
        ),
        ("reset", "", 0, json!({ "result": "unchanged" })),
        (
            "status",
            "",
            0,
            json!({ "state": "Done", "paused": true, "files": [] }),
        ),
    ] {
        let output = host.pipe(&format!("{arguments} -o json"), input);
        let found = output.exits(code).json();
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(found.get(field), Some(value), "{field} of {output}");
        }
        assert_eq!(output.stderr.contains("error"), code != 0, "{output}");
    }
    let history = host.json("history");
    assert_eq!(
        column(&history["revisions"], "kind"),
        ["change", "change", "rollback", "change"]
    );
    assert_eq!(
        column(&history["revisions"], "current"),
        ["false", "false", "false", "true"]
    );
    host.run("history 2").exits(0).says("-1\n").says("+2\n");
}

#[test]
fn wrong_usage_is_status_2() {
    let host = Host::new();
    for arguments in [
        "",
        "aply",
        "apply extra",
        "delete",
        "validate",
        "rollback x",
        "status -o xml",
        "plan --role a/b",
    ] {
        assert_eq!(host.run(arguments).exits(2).stdout, "");
    }
}

#[test]
fn a_root_that_is_missing_is_not_made() {
    let host = Host::new();
    host.remove("/")
        .apply(motd("a"))
        .exits(1)
        .says("cannot use root as the root");
    assert!(!host.exists("/"));
}

#[test]
fn output_that_is_lost_stops_no_change_and_is_no_success() {
    let host = Host::new();
    let mut command = Command::new(BINARY);
    command.stdout(fs::File::create("/dev/full").unwrap());
    host.start(command, "apply -f -", motd("a"))
        .exits(4)
        .says("cannot write the output");
    assert_eq!(host.read("/etc/motd"), "a");
}

#[test]
fn with_nothing_to_do_nothing_is_written() {
    let host = Host::new();
    host.write("/etc/motd", "stock");
    let entries = [
        file("/etc/a/b", "b"),
        link("/etc/l", "a"),
        folder("/etc/d"),
        appended("/etc/motd", "more"),
    ];
    let manifests = config("all", entries) + &policy("all", &[("/etc", "Restart a.service")]);
    host.apply(&manifests).exits(0);
    let applied = host.stamps();
    for arguments in ["apply", "apply -f -", "plan", "plan -f -"] {
        assert_eq!(
            host.pipe(arguments, &manifests).exits(0).stdout,
            "Nothing to do.\n"
        );
    }
    for arguments in ["status", "history", "history 1", "resume", "boot"] {
        host.run(arguments).exits(0);
    }
    assert_same(&host.stamps(), &applied);
}

#[test]
fn a_rollback_holds_until_the_input_changes_or_resume() {
    let host = Host::new();
    ["1", "2", "3"]
        .into_iter()
        .for_each(|text| _ = host.apply(motd(text)).exits(0));
    for (arguments, input, expected, said) in [
        ("rollback", "", "2", "holds there"),
        ("rollback", "", "1", "holds there"),
        ("apply", "", "1", "a rollback holds the node at revision 1"),
        ("resume", "", "1", "Resumed"),
        ("apply", "", "3", "Applied"),
        ("rollback 2", "", "2", "holds there"),
        ("apply -f -", &motd("3"), "3", "Applied"),
        ("rollback 1", "", "1", "holds there"),
    ] {
        host.pipe(arguments, input).exits(0).says(said);
        assert_eq!(host.read("/etc/motd"), expected, "{arguments}");
    }
    host.manifest("other.yaml", config("other", [file("/etc/other", "")]))
        .run("apply")
        .exits(0);
    assert_eq!(host.read("/etc/motd"), "3");
}

#[test]
fn the_deletion_of_the_last_object_can_be_rolled_back() {
    let host = Host::new();
    host.apply(motd("a")).exits(0);
    host.run("delete motd").exits(0);
    host.run("rollback").exits(0);
    assert_eq!(
        (
            host.read("/etc/motd").as_str(),
            &host.json("status")["state"]
        ),
        ("a", &json!("Done"))
    );
    host.run("delete motd").exits(0);
    assert!(!host.exists("/etc/motd"));
}

#[test]
fn reset_restores_everything_whatever_the_input_and_pauses() {
    let host = Host::new();
    let stock = host.write("/etc/motd", "stock").tree();
    host.apply(
        motd("a")
            + &config("more", [file("/etc/a/b", "b")])
            + &policy("p", &[("/etc/a", "Restart a.service")]),
    )
    .exits(0);
    host.manifest("broken.yaml", "{").run("pause").exits(0);
    host.run("reset")
        .exits(0)
        .says("Restart a.service")
        .says("paused");
    assert_same(&host.tree(), &stock);
    host.remove("/etc/mcfgd/manifests/broken.yaml")
        .run("apply")
        .exits(1)
        .says("mcfgd resume");
    host.run("resume").exits(0);
    host.run("apply").exits(0);
    assert_eq!(host.read("/etc/motd"), "a");
}

#[test]
fn changes_at_the_same_time_take_turns() {
    let host = Host::new();
    let start = |name: &str| {
        fs::write(
            host.outside(name),
            config(name, [file(&format!("/etc/d/{name}"), name)]),
        )
        .unwrap();
        let mut command = Command::new(BINARY);
        command
            .arg("--root")
            .arg(host.path("/"))
            .args(["apply", "-f"])
            .arg(host.outside(name));
        std::thread::spawn(move || command.output().unwrap())
    };
    for run in ["a", "b", "c", "d"].map(start) {
        assert!(run.join().unwrap().status.success());
    }
    assert_eq!(
        column(&host.json("status")["files"], "object"),
        ["a", "b", "c", "d"]
    );
}

#[test]
fn settings_are_checked_alone_and_a_fault_in_them_refuses_changes() {
    let host = Host::new();
    host.pipe("validate --settings -", "drift: report\n")
        .exits(0);
    host.pipe("validate --settings -", "drfit: report\n")
        .exits(1)
        .says("did you mean `drift`?");
    host.write(SETTINGS, "drfit: report\n")
        .apply(motd("a"))
        .exits(1)
        .says("/etc/mcfgd/config.yaml:1:1");
    host.run("status").exits(4);
}

#[test]
fn a_plan_that_only_adds_a_policy_is_not_nothing() {
    let (host, policy) = (Host::new(), policy("p", &[("/etc", "Restart a.service")]));
    host.pipe("plan -f -", &policy)
        .exits(0)
        .says("Plan: 0 paths, 0 actions");
    host.apply(&policy).exits(0);
    host.pipe("plan -f -", &policy)
        .exits(0)
        .says("Nothing to do");
}
