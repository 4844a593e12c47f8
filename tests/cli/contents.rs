//! The content checks as the commands apply them, and `contents.inline`.

use serde_json::{Value, json};

use crate::support::*;

const SYSCTL: &str = "/etc/sysctl.d/50-a.conf";
const BROKEN: &str = "# a\nvm.swappiness 1\n";

fn inline(path: &str, text: impl Into<Value>) -> Entry {
    bare(path).with("contents", json!({"inline": text.into()}))
}

fn rendering_name(manifests: &str) -> Value {
    Host::new()
        .pipe("validate - -o json", manifests)
        .exits(0)
        .json()["roles"][0]["config"]
        .clone()
}

#[test]
fn a_fault_is_refused_with_its_line_in_the_decoded_file() {
    let host = Host::new();
    let manifest = config(
        "a",
        [bare(SYSCTL).with("contents", gzipped(BROKEN.as_bytes()))],
    );
    for command in ["validate -", "plan -f -", "apply -f -"] {
        host.pipe(command, &manifest)
            .exits(1)
            .says("/etc/sysctl.d/50-a.conf:2:1")
            .says("vm.swappiness 1")
            .says("spec.uncheckedPaths");
    }
    assert!(!host.exists(SYSCTL));
}

#[test]
fn a_private_file_is_not_quoted() {
    let host = Host::new();
    let path = "/etc/containerd/config.toml";
    let whole = config("a", [file(path, "hunter2 = hunter2").with("mode", 0o600)]);
    host.pipe("validate -", &whole)
        .exits(1)
        .says("config.toml:1:")
        .omits("hunter2");
    host.write(path, "hunter2 = 1\n").chmod(path, 0o600);
    host.apply(config("a", [appended(path, "hunter2 = 2\n")]))
        .exits(1)
        .says("config.toml:2:1")
        .omits("hunter2");
}

#[test]
fn a_file_is_checked_by_either_spelling_of_its_path() {
    let host = Host::new();
    host.mkdir("/etc/sysctl.d")
        .link("/settings", "etc/sysctl.d");
    host.apply(config("a", [file("/settings/a.conf", BROKEN)]))
        .exits(1);
    host.mkdir("/var/modules")
        .link("/etc/modules-load.d", "/var/modules");
    host.apply(config("a", [file("/etc/modules-load.d/a.conf", "a b")]))
        .exits(1);
}

#[test]
fn an_applied_fault_is_a_warning_until_its_file_changes() {
    let host = Host::new();
    let broken = config("a", [file(SYSCTL, BROKEN)]);
    host.apply(unchecked(&broken, &["/etc/sysctl.d"]))
        .exits(0)
        .says("because the path is in `spec.uncheckedPaths`");
    // The node is now as a release with no such check would have left it.
    host.apply(&broken).exits(0).says("until the file changes");
    host.apply(config("b", [file("/etc/motd", "b")])).exits(0);
    assert_eq!(host.json("status")["state"], "Done");

    host.remove(SYSCTL).run("apply").exits(0);
    assert_eq!(host.read(SYSCTL), BROKEN);
    let (start, end) = BROKEN.split_at(4);
    host.apply(config(
        "renamed",
        [file(SYSCTL, start).with("append", json!([source(end)]))],
    ))
    .exits(0);
    host.apply(config(
        "renamed",
        [file(SYSCTL, format!("{BROKEN}# more\n"))],
    ))
    .exits(1);
}

#[test]
fn the_nodes_own_faults_block_nothing() {
    let host = Host::new();
    host.write(SYSCTL, BROKEN);
    host.apply(config("a", [bare(SYSCTL).with("mode", 0o600)]))
        .exits(0)
        .omits("warning");
    host.apply(config("a", [appended(SYSCTL, "vm.swappiness = 2\n")]))
        .exits(0)
        .says("warning");
    host.apply(config("a", [appended(SYSCTL, "broken too\n")]))
        .exits(1)
        .says("50-a.conf:3:1");
}

#[test]
fn unchecked_paths_lift_no_rule_for_units_or_platform_keys() {
    let host = Host::new();
    let snippet = |line: &str| {
        let text = format!(
            "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{line}"
        );
        config("a", [file("/etc/kubernetes/kubelet.conf.d/a.conf", text)])
    };
    let new_key = snippet("keyOfANewerKubelet: 1");
    host.pipe("validate -", &new_key).exits(1);
    host.pipe("validate -", unchecked(&new_key, &["/etc"]))
        .exits(0)
        .says("warning");
    for refused in [
        snippet("clusterDomain: a"),
        snippet("clusterdomain: a"),
        snippet("a: ["),
        config("a", [file("/etc/systemd/system/a.service", "[Service]")]),
        config("a", [drop_in("a.service", "a.conf", "[Service")]),
    ] {
        for command in ["validate -", "apply -f -"] {
            host.pipe(command, unchecked(&refused, &["/etc"])).exits(1);
        }
    }
    host.pipe("validate -", unchecked(&config("a", []), &["/etc/typo"]))
        .exits(0)
        .says("this object has no file there");
}

#[test]
fn unchecked_paths_cover_only_the_objects_own_files() {
    let host = Host::new();
    let own = config(
        "a",
        [
            folder("/etc/sysctl.d"),
            file("/etc/sysctl.d/10-own.conf", BROKEN),
        ],
    );
    let other = config("b", [file(SYSCTL, BROKEN)]);
    host.apply(unchecked(&own, &["/etc"])).exits(0);
    host.apply(&other).exits(1).says("50-a.conf:2:1");
    for paths in [
        &["/etc/sysctl.d"][..],
        &["/etc/sysctl.d/10-own.conf", SYSCTL],
    ] {
        let both = unchecked(&own, paths) + &other;
        let output = host.pipe("validate - -o json", both);
        let findings = output.exits(1).json()["diagnostics"].take();
        let is_error = |finding: &&Value| finding["severity"] == "error";
        let errors = findings.as_array().unwrap().iter().filter(is_error);
        assert_eq!(column(&errors.cloned().collect(), "object"), ["b"]);
    }
    host.apply(unchecked(&other, &[SYSCTL])).exits(0);
}

#[test]
fn a_key_is_too_new_only_for_a_systemd_that_is_known_to_be_older() {
    let apply = |library: &str| {
        Host::new()
            .write(
                "/usr/lib/systemd/system/a.service",
                "[Service]\nExecStart=/a\n",
            )
            .write(library, "")
            .apply(config(
                "a",
                [drop_in(
                    "a.service",
                    "a.conf",
                    "[Service]\nRestartSteps=4\n",
                )],
            ))
    };
    for library in [
        "/usr/lib/x86_64-linux-gnu/systemd/libsystemd-shared-252.so",
        "/usr/lib64/systemd/libsystemd-shared-252-46.el9.so",
    ] {
        apply(library)
            .exits(0)
            .says("ignored by this node's systemd 252");
    }
    for library in ["/usr/lib/systemd/libsystemd-shared-257.so", "/other"] {
        apply(library).exits(0).omits("is ignored");
    }
}

#[test]
fn inline_text_gives_the_rendering_of_the_encoded_form() {
    for text in ["a: é\n\tb \r\n", "data:,a", ""] {
        let encoded = rendering_name(&config("a", [file("/a", text), appended("/b", text)]));
        let plain = [
            inline("/a", text),
            bare("/b").with("append", json!([{"inline": text}])),
        ];
        assert_eq!(rendering_name(&config("a", plain.clone())), encoded);
        let host = Host::new();
        host.apply(config("a", plain)).exits(0);
        host.run("apply").exits(0);
        assert_eq!(host.read("/a"), text);
    }
}

#[test]
fn faulty_inline_text_is_refused() {
    for (contents, words) in [
        (
            json!({"inline": "a", "source": "data:,a"}),
            "both `source` and `inline`",
        ),
        (
            json!({"inline": {"password": "hunter2"}}),
            "must be a string",
        ),
        (json!({"inline": null}), "empty or missing"),
        (json!({"inline": "a", "compression": "gzip"}), "plain text"),
        (
            json!({"inline": "a", "verification": {"hash": format!("sha256-{:064}", 0)}}),
            "does not match",
        ),
    ] {
        let manifest = config("a", [bare("/a").with("contents", contents)]);
        Host::new()
            .apply(manifest)
            .exits(1)
            .says(words)
            .omits("hunter2");
    }
}

#[test]
fn the_apis_spelling_for_a_mode_alone_keeps_the_contents() {
    let host = Host::new();
    let entry = bare("/etc/a")
        .with("mode", 0o600)
        .with("append", json!([{"source": "data:,"}]));
    host.write("/etc/a", "kept")
        .apply(config("a", [entry]))
        .exits(0);
    assert_eq!(
        (host.read("/etc/a").as_str(), host.mode("/etc/a")),
        ("kept", 0o600)
    );
}

#[test]
fn generated_manifests_can_be_inline() {
    let host = Host::new();
    for (command, input, shown) in [
        ("new a /etc/a=-", &b"one\ntwo\n"[..], "inline: |\n"),
        ("new a /etc/a=-", b"\xef\xbb\xbf one \r\n", "inline: \""),
        ("new a /etc/a=-", b"\xff\0", "source: data:;base64,"),
        ("kubelet set maxPods=50", b"", " maxPods: 50\n"),
    ] {
        let encoded = host.pipe(command, input);
        let plain = host.pipe(&format!("{command} --inline"), input);
        encoded.exits(0).omits("inline");
        plain.exits(0).says(shown);
        assert_eq!(
            rendering_name(&plain.stdout),
            rendering_name(&encoded.stdout)
        );
    }
}

#[test]
fn new_suggests_the_usual_policy() {
    let host = Host::new();
    let command = format!("new a {SYSCTL}=-");
    let line = "vm.swappiness = 1\n";
    host.pipe(&command, line)
        .exits(0)
        .says("`--restart systemd-sysctl`")
        .omits("MachineConfiguration");
    host.pipe(&format!("{command} --restart systemd-sysctl"), line)
        .exits(0)
        .omits("warning");
}
