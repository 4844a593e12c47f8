//! Manifests that can be read, but that would give something else than their author meant.

use serde_json::json;

use crate::support::*;

fn manifest(metadata: &str, entry: &str) -> String {
    format!(
        "apiVersion: {API_VERSION}\nkind: MachineConfig\nmetadata: {{name: a, {metadata}}}\n\
         spec:\n  config:\n    ignition: {{version: 3.4.0}}\n    storage:\n      files:\n      \
         - {{contents: {{inline: a}}, {entry}}}\n"
    )
}

const ROLE_AS_ANNOTATION: &str = "annotations: {machineconfiguration.alauda.io/role: gpu}";
const OVERRIDDEN: &str = "path: /a, mode: 0600, <<: {mode: 0644}";

#[test]
fn a_slip_is_refused_by_name() {
    let patch = patches("a", &[("/a.yaml", "b: 1\n<<: {b: 2}")]);
    for (text, words) in [
        (manifest("", "path: /a, mode: 400"), "write 0400 in YAML"),
        (manifest("", "path: /a, mode: 500"), "if you do mean 0764"),
        (manifest("", OVERRIDDEN), "`mode` is overridden by the `<<`"),
        (patch, "`b` is overridden by the `<<`"),
        (
            manifest(ROLE_AS_ANNOTATION, "path: /a"),
            "move it to `labels`",
        ),
        (manifest("", "path: '/a '"), "a space at the start or end"),
        (manifest("", "path: /etc /a"), "a space at the start or end"),
        (
            manifest("", "path: /a\u{200b}b"),
            "invisible character (U+200B)",
        ),
        (manifest("", "path: /a\u{a0}"), "no-break space (U+00A0)"),
        (config("a", [link("/a", "/b ")]), "target` has a space"),
        (policy("a", &[("/a ", "None")]), "path` has a space"),
    ] {
        let host = Host::new();
        for command in ["validate -", "apply -f -"] {
            host.pipe(command, &text).exits(1).says(words);
        }
        assert!(!host.exists(MANIFESTS) || host.path(MANIFESTS).read_dir().unwrap().count() == 0);
    }
}

#[test]
fn what_only_resembles_a_slip_passes() {
    let both =
        format!("{ROLE_AS_ANNOTATION}, labels: {{machineconfiguration.alauda.io/role: worker}}");
    for text in [
        manifest("", "path: /a b/é, mode: 511"),
        manifest("", "<<: {mode: 0644}, path: /a, mode: 0600"),
        manifest("", "path: /a, mode: 0600, <<: {mode: 384}"),
        manifest(&both, "path: /a"),
        unchecked(&manifest("", "path: /a, mode: 0764"), &["/a"]),
    ] {
        Host::new().apply(text).exits(0).omits("warning");
    }
}

#[test]
fn an_applied_slip_is_a_warning_until_its_object_changes() {
    let odd_mode = manifest("", "path: /a, mode: 500");
    let plain = manifest("", "path: /a, mode: 0644");
    for (accepted, with_slip) in [
        (&unchecked(&odd_mode, &["/a"]), &odd_mode),
        (&plain, &manifest("", OVERRIDDEN)),
        (
            &plain,
            &manifest(ROLE_AS_ANNOTATION, "path: /a, mode: 0644"),
        ),
    ] {
        let host = Host::new();
        host.manifest("a.yaml", accepted).run("apply").exits(0);
        // The node is now as a release with no such check would have left it.
        host.manifest("a.yaml", with_slip)
            .run("apply")
            .exits(0)
            .says("until the object changes");
        host.apply(config("b", [file("/b", "b")]) + &policy("b", &[("/b", "None")]))
            .exits(0);
        let name = bare("/c").with("contents", json!({"template": "{{ node.name }}"}));
        host.write(SETTINGS, "nodeName: n1\n");
        host.apply(config("c", [name])).exits(0);
        host.run("apply").exits(0);
        assert_eq!(host.json("status")["state"], "Done");
        host.manifest("a.yaml", with_slip.replace("inline: a", "inline: b"))
            .run("apply")
            .exits(1);
        assert_eq!(host.read("/a"), "a");
    }
}

#[test]
fn data_that_is_still_compressed_is_pointed_out() {
    let validate = |entry| Host::new().pipe("validate -", config("a", [entry]));
    let twice = bare("/etc/motd").with("contents", gzipped(&gzip(b"a")));
    for entry in [file("/etc/motd", gzip(b"a")), twice] {
        validate(entry).exits(0).says("`compression: gzip`");
    }
    for path in ["/opt/a.tar.gz", "/opt/a.TGZ"] {
        validate(file(path, gzip(b"a"))).exits(0).omits("warning");
    }
}

#[test]
fn json_that_holds_several_objects_is_explained() {
    let one =
        json!({"apiVersion": API_VERSION, "kind": "MachineConfig", "metadata": {"name": "a"}});
    for (text, words) in [
        (json!([one, one]).to_string(), r#""kind": "List""#),
        (format!("{one}\n{one}\n"), ":2:1"),
        (
            format!("{one:#}\n{one:#}\n"),
            "one JSON object follows another",
        ),
        (format!("{one},{one}"), "one JSON object follows another"),
    ] {
        Host::new().pipe("validate -", text).exits(1).says(words);
    }
}

#[test]
fn a_path_has_at_most_64_levels() {
    let apply = |levels| Host::new().apply(config("a", [file(&"/a".repeat(levels), "")]));
    apply(64).exits(0);
    apply(65).exits(1).says("limit of 64 levels");
}
