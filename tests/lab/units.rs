//! Real systemd judges the tables that the unit model is tested with.

#[path = "../../src/core/unit/tests/cases.rs"]
mod cases;

use crate::harness::{Lab, Node};

const UNIT_FILE: &str = "/etc/systemd/system/case.service";
const DROP_IN: &str = "/etc/systemd/system/case.service.d/10.conf";

/// Runs `script` while the files exist.
fn with_files(node: &Node, files: &[(&str, &str)], script: &str) -> String {
    for (path, text) in files {
        match text.strip_prefix("-> ") {
            Some(target) => drop(node.sh(&format!(
                "mkdir -p $(dirname {path}); ln -s {target} {path}"
            ))),
            None => node.write(path, text),
        }
    }
    let paths = Vec::from_iter(files.iter().map(|(path, _)| *path)).join(" ");
    node.sh(&format!("{script}\nrm {paths}"))
}

#[test]
#[ignore = "needs the lab"]
fn systemd_builds_the_recorded_command_lines() {
    let node = Lab::new().boot(1);
    node.write(
        "/bin/show",
        "#!/bin/sh\nfor word; do printf '%s\\0' \"$word\"; done >/run/shown\n",
    );
    node.sh("chmod +x /bin/show");
    for (lines, variables, arguments) in cases::COMMANDS {
        let unit = format!("[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\n{lines}");
        let script = "systemctl daemon-reload; systemctl start case.service; cat /run/shown";
        let shown = with_files(
            &node,
            &[(UNIT_FILE, &unit), ("/etc/case/a.env", variables)],
            script,
        );
        assert_eq!(
            Vec::from_iter(shown.split_terminator('\0')),
            *arguments,
            "{lines:?} with {variables:?}"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn systemd_finds_the_recorded_files_and_states() {
    let node = Lab::new().boot(1);
    for (name, files, order) in cases::ORDERS {
        let script = format!(
            "systemctl daemon-reload; systemctl show --value -p FragmentPath,DropInPaths {name}"
        );
        assert_eq!(
            Vec::from_iter(with_files(&node, files, &script).split_whitespace()),
            *order
        );
    }
    for (files, state) in cases::INSTALL_STATES {
        let script = "systemctl daemon-reload; systemctl is-enabled case.service || true";
        assert_eq!(with_files(&node, files, script).trim(), *state, "{files:?}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn systemd_complains_of_exactly_the_drop_ins_that_are_refused() {
    let node = Lab::new().boot(1);
    node.write(UNIT_FILE, cases::PLAIN_UNIT);
    let verify = |text| {
        with_files(
            &node,
            &[(DROP_IN, text)],
            "systemd-analyze verify --man=no case.service 2>&1 || true",
        )
    };
    for text in cases::SOUND {
        assert_eq!(verify(text), "", "{text:?}");
    }
    for (text, line, _) in cases::FAULTY {
        assert!(
            verify(text).contains(&format!("{DROP_IN}:{line}:")),
            "{text:?} gave {:?}",
            verify(text)
        );
    }
    for (text, _) in cases::UNLOADABLE {
        assert!(
            verify(text).contains("bad unit file setting"),
            "{text:?} gave {:?}",
            verify(text)
        );
    }
}
