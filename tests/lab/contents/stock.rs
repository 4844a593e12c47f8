//! The files that Debian's own packages ship must pass the content checks.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::debian::unpack;
use crate::{
    harness::{BINARY, Process, prepare},
    objects::object,
};

const PACKAGES: &str = "base-passwd ca-certificates chrony containerd containernetworking-plugins \
    golang-github-containers-common kmod nftables openssh-client openssh-server procps sudo systemd \
    systemd-coredump systemd-oomd systemd-resolved systemd-timesyncd udev";
const FOLDERS: &str = "etc lib/modprobe.d usr/lib/sysctl.d lib/modules-load.d usr/lib/modules-load.d \
    usr/share/ca-certificates usr/share/base-passwd usr/share/chrony usr/share/openssh";
/// The files that a package's script copies into /etc, each with its place there.
const TEMPLATES: [(&str, &str); 4] = [
    ("/usr/share/base-passwd/passwd.master", "/etc/passwd"),
    ("/usr/share/base-passwd/group.master", "/etc/group"),
    ("/usr/share/chrony/chrony.conf", "/etc/chrony/chrony.conf"),
    ("/usr/share/openssh/sshd_config", "/etc/ssh/sshd_config"),
];

/// Unpacks the packages into `folder`, and returns the paths of their files as a node has them.
fn fetch(folder: &Path) -> Vec<String> {
    unpack(PACKAGES, folder);
    let script = format!(
        "for folder in {FOLDERS}; do [ ! -d $folder ] || find $folder -type f -printf '/%p\\n'; done"
    );
    let mut command = Command::new("sh");
    command.args(["-ec", &script]).current_dir(folder);
    let listing = Process::start(command, "").wait().success();
    listing.lines().map(str::to_owned).collect()
}

fn entry(path: &str, mode: u32, bytes: &[u8]) -> Value {
    let source = format!("data:;base64,{}", BASE64_STANDARD.encode(bytes));
    json!({"path": path, "mode": mode, "contents": {"source": source}})
}

/// systemd's files list each key with its default, as in `#Storage=auto`.
fn uncommented(text: &str) -> String {
    let setting = |line: &'_ str| {
        let setting = line
            .strip_prefix('#')
            .filter(|rest| rest.starts_with(char::is_uppercase));
        format!(
            "{}\n",
            setting.filter(|rest| rest.contains('=')).unwrap_or(line)
        )
    };
    text.lines().map(setting).collect()
}

fn findings(files: Vec<Value>) -> Vec<Value> {
    let config = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": files}});
    let mut command = Command::new(BINARY);
    command.args(["validate", "-", "-o", "json"]);
    let manifest = object("MachineConfig", "stock", json!({"config": config}));
    let report = Process::start(command, &manifest).wait().json();
    report["diagnostics"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs the lab"]
fn debians_own_files_draw_no_finding_but_for_expired_certificates() {
    prepare();
    let folder = tempfile::tempdir().unwrap();
    let mut files = Vec::new();
    let mut with_defaults = Vec::new();
    for path in fetch(folder.path()) {
        // An init script draws a finding for its place, whatever it holds.
        if path.starts_with("/etc/init.d/") {
            continue;
        }
        let local = folder.path().join(&path[1..]);
        let bytes = fs::read(&local).unwrap();
        let mode = local.metadata().unwrap().permissions().mode() & 0o777;
        let template = TEMPLATES.iter().find(|(template, _)| *template == path);
        files.push(entry(
            template.map_or(&path, |(_, place)| place),
            mode,
            &bytes,
        ));
        if path.starts_with("/etc/systemd/") {
            let text = uncommented(str::from_utf8(&bytes).unwrap());
            with_defaults.push(entry(&path, mode, text.as_bytes()));
        }
    }
    println!(
        "{} files, and {} with their defaults written out",
        files.len(),
        with_defaults.len()
    );
    assert!(files.len() > 150 && with_defaults.len() >= 10);
    let mut findings = [findings(files), findings(with_defaults)].concat();
    findings.retain(|finding| {
        finding["severity"] != "warning"
            || !finding["message"].as_str().unwrap().contains("expired on")
    });
    assert!(findings.is_empty(), "{:#}", Value::from(findings));
}
