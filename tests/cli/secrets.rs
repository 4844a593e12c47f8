//! Contents stay secret, and users' text stays text.

use serde_json::json;

use crate::support::*;

const SECRET: &str = "hunter222";
const ENCODED: &str = "aHVudGVyMjIy";

fn secret(text: &str) -> String {
    config("secret", [file("/etc/secret", text).with("mode", 0o600)])
}

#[test]
fn a_private_file_is_shown_only_when_asked_for() {
    let host = Host::new();
    host.write("/etc/original", SECRET)
        .chmod("/etc/original", 0o640);
    let manifests = secret(SECRET) + &config("public", [file("/etc/original", "public")]);
    host.pipe("plan -f - --show-secrets", &manifests)
        .exits(0)
        .says(&format!("+{SECRET}"))
        .says(&format!("-{SECRET}"));
    for form in ["text", "json"] {
        for arguments in [
            "validate -",
            "plan -f -",
            "apply -f -",
            "status",
            "history",
            "history 1",
            "delete secret public",
        ] {
            host.pipe(&format!("{arguments} -o {form}"), &manifests)
                .exits(0)
                .omits(SECRET)
                .omits(ENCODED);
        }
    }
    host.apply(&manifests).exits(0);
    let own = host
        .stamps()
        .into_keys()
        .filter(|path| path.starts_with(STATE) || path.ends_with(".yaml"));
    own.for_each(|path| assert_eq!(host.mode(&path) & 0o077, 0, "{path}"));
}

#[test]
fn no_error_quotes_contents() {
    let with = |contents| config("a", [bare("/etc/a").with("contents", contents)]);
    let url = format!("data:,{SECRET}");
    for manifest in [
        with(json!(SECRET)),
        with(json!({ "source": SECRET })),
        with(json!({ "inline": SECRET, "source": url })),
        with(json!({ "inline": [SECRET], "source": null })),
        with(json!({ "source": format!("{url} ") })),
        with(json!({ "source": format!("data:;base64,{ENCODED}!") })),
        with(json!({ "source": format!("https://user:{SECRET}@example.org/a") })),
        with(json!({ "source": url, "compression": "gzip" })),
        with(
            json!({ "source": url, "verification": { "hash": format!("sha256-{}", "0".repeat(64)) } }),
        ),
        config("a", [bare("/etc/a").with("content", SECRET)]),
        config("a", [file("/proc/a", SECRET)]),
        config(
            "a",
            [drop_in(
                "a.service",
                "a.conf",
                &format!("[Service\nEnvironment=TOKEN={SECRET}\n"),
            )],
        ),
        config(
            "a",
            [drop_in(
                "a.service",
                "a.conf",
                &format!("Environment=TOKEN={SECRET}\n"),
            )],
        ),
    ] {
        let document: serde_json::Value = serde_json::from_str(&manifest[4..]).unwrap();
        let host = Host::new();
        for text in [&manifest, &document.to_string()] {
            host.pipe("apply -f - -o json", text)
                .exits(1)
                .omits(SECRET)
                .omits(ENCODED);
        }
        // Where the syntax is broken, nothing tells contents from the rest, so `status` shows no line at all.
        host.manifest("a.yaml", manifest.replace("\"source\":", "\"source\""));
        host.run("status -o json")
            .exits(4)
            .omits(SECRET)
            .omits(ENCODED);
    }
}

#[test]
fn no_error_quotes_a_private_file_or_a_masked_setting() {
    const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
    const SNIPPET: &str = "/etc/kubernetes/kubelet.conf.d/a.conf";
    const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/a.conf";
    let host = Host::new();
    let unit =
        "[Service]\nExecStart=/usr/bin/kubelet --config-dir=/etc/kubernetes/kubelet.conf.d\n";
    host.write("/usr/lib/systemd/system/kubelet.service", unit);
    let snippet = |body: &str| file(SNIPPET, format!("{HEADER}{body}\n"));
    for entry in [
        snippet(&format!("maxPods: {SECRET}")).with("mode", 0o600),
        snippet(&format!("maxPods: [{SECRET}")).with("mode", 0o640),
        snippet(&format!("staticPodURLHeader: {{Authorization: {SECRET}}}")),
        snippet(&format!("staticPodURLHeader:\n  Authorization: {SECRET}")),
        snippet(&format!("staticPodUrl: https://a:{SECRET}@example.org")),
        snippet(&format!(
            "staticPodURLHeader:\n  Authorization: a: {SECRET}"
        )),
        file(DROP_IN, format!("[Service]\nRestart={SECRET}\n")).with("mode", 0o600),
        file(
            DROP_IN,
            format!("[Service]\nExecStart=/usr/bin/kubelet --provider-id={SECRET}\n"),
        )
        .with("mode", 0o600),
        file(
            DROP_IN,
            format!("[Service]\nExecStart=/usr/bin/kubelet --manifest_url-header=A:{SECRET}\n"),
        ),
    ] {
        let manifest = config("a", [entry]);
        host.pipe("validate -", &manifest)
            .says("a.conf:")
            .omits(SECRET);
        host.pipe("plan -f -", &manifest)
            .exits(1)
            .says("a.conf:")
            .omits(SECRET);
    }
    host.apply(config("a", [snippet("maxPods: lots")]))
        .exits(1)
        .says("maxPods: lots");
    host.run(&format!("kubelet set staticPodURLHeader={{A:[{SECRET}"))
        .exits(1)
        .omits(SECRET);

    let theirs = "/etc/kubernetes/kubelet.conf.d/theirs.conf";
    host.write(theirs, format!("{HEADER}providerID: a: {SECRET}\n"))
        .chmod(theirs, 0o600);
    host.pipe("plan -f -", config("a", [snippet("maxPods: 200")]))
        .says("theirs.conf:3")
        .omits(SECRET);
    for command in ["kubelet show", "kubelet set maxPods=200"] {
        host.run(command).says("theirs.conf:3").omits(SECRET);
    }
}

#[test]
fn a_removed_secret_goes_with_the_history() {
    for text in [SECRET, &long(SECRET)] {
        let host = Host::new();
        host.write(SETTINGS, "historyLimit: 2\n")
            .apply(secret(text))
            .exits(0);
        host.remove("/etc/secret")
            .run("apply")
            .exits(0)
            .says("repairs drift");
        host.run("delete secret").exits(0);
        assert!(host.state_holds(text));
        ["1", "2"]
            .into_iter()
            .for_each(|text| _ = host.apply(secret(text)).exits(0));
        assert_eq!(
            (
                host.state_holds(text),
                column(&host.json("history")["revisions"], "revision")
            ),
            (false, vec!["4".into(), "5".into()])
        );
    }
}

#[test]
fn control_characters_never_reach_a_terminal() {
    const STEERING: &str = "\x1b[2J\r\x07\u{9b}\u{202e}";
    let escaped = |manifest: String| manifest.replace('\u{9b}', "\\u009b");
    let host = Host::new();
    // No manifest may have such a path, but a link on the node can lead to one.
    host.mkdir("/etc/a\u{202e}")
        .link("/etc/folder", "a\u{202e}")
        .link("/etc/link", STEERING)
        .manifest(&format!("{STEERING}/a"), "");
    let good = config(
        "a",
        [file("/etc/folder/a", STEERING), file("/etc/link", "")],
    );
    let bad = [
        config(STEERING, []),
        config("a", [file(STEERING, "")]),
        config("a", [file("/a\u{202e}", "")]),
        config("a", [bare("/a").with(STEERING, 1)]),
    ];
    let check = |arguments: &str, input: &str, code| {
        for form in ["text", "json"] {
            let output = host.pipe(&format!("{arguments} -o {form}"), input);
            for character in ["\x1b", "\r", "\x07", "\u{9b}", "\u{202e}"] {
                output.exits(code).omits(character);
            }
        }
    };
    ["plan -f -", "apply -f -", "status", "history 1"]
        .into_iter()
        .for_each(|arguments| check(arguments, &good, 0));
    assert_eq!(host.read("/etc/a\u{202e}/a"), STEERING);
    assert_eq!(
        column(&host.json("status")["files"], "path")[0],
        "/etc/a\u{202e}/a"
    );
    bad.map(escaped)
        .iter()
        .for_each(|manifest| check("apply -f -", manifest, 1));
    check("delete \x1b[2J", "", 1);
    host.manifest(&format!("{STEERING}.yaml"), "{");
    check("status", "", 4);
}
