//! Files from a Secret in the manifest folder, and templates.

use serde_json::json;

use crate::support::*;

const VALUE: &str = "hunter222";
const PATH: &str = "/etc/token";
const SNIPPET: &str = "/etc/kubernetes/kubelet.conf.d/50-a.conf";

fn secret(value: &str) -> String {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": value}});
    format!("---\n{secret}\n")
}

fn from_secret(path: &str) -> Entry {
    bare(path).with(
        "contents",
        json!({"secretKeyRef": {"name": "s", "key": "k"}}),
    )
}

fn template(path: &str, text: &str) -> String {
    config(
        "t",
        [bare(path).with("contents", json!({"template": text}))],
    )
}

fn write_node(host: &Host, rack: &str) {
    let metadata = json!({"name": "n1", "labels": {"rack": "r1"}, "annotations": {"rack": rack}});
    let addresses = json!([{"type": "Hostname", "address": "n1"}, {"type": "InternalIP", "address": "192.0.2.7"}]);
    let node = json!({"kind": "Node", "metadata": metadata, "status": {"addresses": addresses}});
    std::fs::write(host.outside("node.json"), node.to_string()).unwrap();
}

#[test]
fn a_secret_gives_a_private_file_that_can_be_rotated_and_rolled_back() {
    let host = Host::new();
    let earlier = config("a", [file(PATH, "public").with("mode", 0o644)]);
    host.apply(earlier + &config("b", [from_secret(PATH)]) + &secret(VALUE))
        .exits(0);
    assert_eq!((host.read(PATH), host.mode(PATH)), (VALUE.into(), 0o600));
    host.run("apply").exits(0).says("Nothing to do");
    host.apply(secret("second")).exits(0);
    assert_eq!(host.read(PATH), "second");

    host.run("delete secret/s")
        .exits(1)
        .says("needs the Secret s");
    host.apply(secret("")).exits(1).says("needs the key k");
    host.apply(secret("x").replace("\"k\"", "\"K\""))
        .exits(1)
        .says("did you mean `K`?");
    assert_eq!(host.read(PATH), "second");
    host.run("rollback").exits(0);
    assert_eq!(host.read(PATH), VALUE);
}

#[test]
fn the_name_of_a_rendering_lets_no_one_test_a_guess() {
    let name = || {
        let host = Host::new();
        host.apply(config("a", [from_secret(PATH)]) + &secret(VALUE))
            .exits(0);
        host.json("status")["currentConfig"].take()
    };
    assert_ne!(name(), name());
}

#[test]
fn no_output_has_the_value_whatever_the_mode_and_the_fault() {
    let host = Host::new();
    let manifests = config("a", [from_secret(PATH).with("mode", 0o644)]) + &secret(VALUE);
    for arguments in [
        "plan -f -",
        "apply -f -",
        "history 1",
        "rollback 1",
        "delete a",
    ] {
        for form in ["json", "text"] {
            host.pipe(&format!("{arguments} --show-secrets -o {form}"), &manifests)
                .omits(VALUE);
        }
    }
    host.run("history 1").exits(0).says("come from a Secret");

    let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration";
    let drop_in = "/etc/systemd/system/a.service.d/a.conf";
    for (path, value) in [
        (SNIPPET, format!("{header}\n{VALUE}: 1\n")),
        (SNIPPET, format!("{header}\ncpuManagerPolicy: {VALUE}\n")),
        (drop_in, format!("[Service]\n{VALUE}\n")),
        (drop_in, format!("[{VALUE}\n")),
        ("/etc/containerd/config.toml", format!("a = {VALUE}\n")),
        ("/var/lib/kubelet/config.json", format!("{{\"{VALUE}\"")),
    ] {
        let manifests = config("a", [from_secret(path).with("mode", 0o644)]) + &secret(&value);
        for command in ["validate - --strict", "validate - --strict -o json"] {
            host.pipe(command, &manifests)
                .exits(1)
                .says(path)
                .omits(VALUE);
        }
        host.pipe("plan -f -", &manifests).omits(VALUE);
    }

    for body in [
        format!("stringData:\n  k: \"{VALUE}\n"),
        format!("stringData:\n  k: [{VALUE}]\n"),
        format!("stringData:\n  k: !{VALUE} x\n  k: y\n"),
        format!("stringData:\n  k:\n{VALUE}: x\n"),
        format!("data: {{k: {VALUE}}}\n"),
    ] {
        let secret = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{body}");
        host.apply(secret).exits(1).omits(VALUE);
    }
}

#[test]
fn no_output_has_a_setting_or_a_flag_of_the_kubelet_from_a_secret() {
    let host = Host::new();
    let command = "/usr/bin/kubelet --config-dir=/etc/kubernetes/kubelet.conf.d $MORE";
    host.write(
        "/usr/lib/systemd/system/kubelet.service",
        format!("[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart={command}\n"),
    );
    let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration";
    let setting = |value: &str| format!("{header}\nproviderID: {value}\n");
    let later = config("b", [file(&SNIPPET.replace("50", "60"), setting("other"))]);
    for (path, value) in [
        (SNIPPET, setting(VALUE)),
        (
            "/etc/default/kubelet",
            format!("MORE=--provider-id={VALUE}\n"),
        ),
        (
            "/etc/default/kubelet",
            format!("MORE=--provider-id {VALUE}\n"),
        ),
    ] {
        host.mkdir("/etc/kubernetes/kubelet.conf.d");
        host.apply(config("a", [from_secret(path)]) + &secret(&value))
            .exits(0);
        for form in ["text", "json"] {
            host.run(&format!("kubelet show -o {form}"))
                .says("<hidden>")
                .omits(VALUE);
            host.pipe(&format!("plan -f - -o {form}"), &later)
                .omits(VALUE);
        }
    }
}

#[test]
fn diff_says_that_it_compares_no_secret() {
    let host = Host::new();
    let manifests = |value| config("a", [from_secret(PATH)]) + &secret(value);
    std::fs::write(host.outside("old.yaml"), manifests("first")).unwrap();
    host.pipe("diff old.yaml -", manifests(VALUE))
        .says("unless a Secret does")
        .omits(VALUE);
}

#[test]
fn an_erased_history_and_a_reset_leave_no_copy() {
    let host = Host::new();
    let (old, new) = (long("old"), "short");
    host.apply(config("a", [from_secret(PATH)]) + &secret(&old))
        .exits(0);
    host.apply(secret(new)).exits(0);
    assert!(host.state_holds(&old));
    host.run("history --erase").exits(0);
    assert!(!host.state_holds(&old) && host.state_holds(new));

    host.manifest("other.yaml", secret("x").replace("\"s\"", "\"other\""));
    host.run("reset").exits(0).says("other.yaml has a Secret");
    assert!(!host.state_holds(new) && !host.exists(PATH));
    assert!(!host.exists(&format!("{MANIFESTS}/s.secret.yaml")));
    host.run("resume").exits(0);
    host.run("apply").exits(1).says("needs the Secret s");
}

#[test]
fn contents_come_from_one_place() {
    let reference = json!({"name": "s", "key": "k"});
    for (field, value, words) in [
        ("contents", json!({"secretKeyRef": {}}), "has no `name`"),
        (
            "contents",
            json!({"secretKeyRef": {"name": "s", "key": ""}}),
            "is not valid",
        ),
        (
            "contents",
            json!({"secretKeyRef": reference, "inline": "a"}),
            "has both",
        ),
        (
            "contents",
            json!({"secretKeyRef": reference, "verification": {"hash": "a"}}),
            "has both",
        ),
        (
            "contents",
            json!({"template": "a", "source": "data:,a"}),
            "has both",
        ),
        (
            "contents",
            json!({"template": "\n{{ .Name }}"}),
            "unknown placeholder in its line 2",
        ),
        (
            "append",
            json!([{"template": "a"}]),
            "cannot take a `template`",
        ),
    ] {
        Host::new()
            .pipe("validate -", config("a", [bare(PATH).with(field, value)]))
            .exits(1)
            .says(words);
    }
}

#[test]
fn a_template_is_filled_in_from_a_node_and_keeps_its_values() {
    let host = Host::new();
    let text =
        r#"{{ node.name }} {{ node.ip }} {{ node.labels["rack"] }} {{ node.annotations["rack"] }}"#;
    let manifest = template(PATH, text);
    host.pipe("validate - --strict", &manifest).exits(0);
    host.apply(&manifest).exits(1).says("the node has no name");
    write_node(&host, "a\nb");
    for command in ["validate -", "apply -f -"] {
        host.pipe(&format!("{command} --node-object node.json"), &manifest)
            .exits(1)
            .says("line break");
    }
    write_node(&host, "a");
    host.pipe("plan -f - --node-object node.json", &manifest)
        .exits(0)
        .says("+n1 192.0.2.7 r1 a");
    host.pipe("apply -f - --node-object node.json", &manifest)
        .exits(0);
    host.run("apply").exits(0).says("Nothing to do");
    write_node(&host, "b");
    host.run("apply --node-object node.json").exits(0);
    assert_eq!(host.read(PATH), "n1 192.0.2.7 r1 b");
    host.run("rollback").exits(0);
    host.run("apply").exits(0);
    assert_eq!(host.read(PATH), "n1 192.0.2.7 r1 a");
}

#[test]
fn the_result_of_a_template_is_checked_like_any_file() {
    let host = Host::new();
    let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration";
    let snippet = |more: &str| {
        let text = format!("{header}\nmaxPods: {{{{ node.annotations['rack'] }}}}\n{more}");
        template(SNIPPET, &text)
    };
    host.pipe("validate - --strict", snippet("")).exits(0);
    host.pipe("validate -", snippet("maxPds: 1\n"))
        .exits(0)
        .says("maxPds");
    for (value, code) in [("50", 0), ("many", 1)] {
        write_node(&host, value);
        host.pipe("validate - --node-object node.json", snippet(""))
            .exits(code);
    }
    host.pipe("validate -", template("/etc/systemd/system/a.service", ""))
        .exits(1);
}
