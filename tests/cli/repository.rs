//! `validate -R`, `--cluster` and `--strict`, and `diff`.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const SNIPPET: &str = "/etc/kubernetes/kubelet.conf.d/pods.conf";
const DEPLOYMENT: &str = "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n";

fn put(host: &Host, name: &str, text: &str) {
    let path = host.outside(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn pool(name: &str, spec: Value) -> String {
    object("MachineConfigPool", json!({"name": name}), spec)
}

fn snippet(setting: &str) -> Entry {
    let header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration";
    file(SNIPPET, format!("{header}\n{setting}\n"))
}

fn repository() -> Host {
    let host = Host::new();
    let motd = config("worker/motd", [file("/etc/motd", "hello")]);
    put(
        &host,
        "repo/base/kustomization.yaml",
        "resources: [motd.yaml]\n",
    );
    put(&host, "repo/base/motd.yaml", &(motd + DEPLOYMENT));
    put(
        &host,
        "repo/prod/kustomization.yaml",
        "patches: [{path: more.yaml}, {path: ops.yaml}, {patch: ''}]\n",
    );
    put(
        &host,
        "repo/prod/more.yaml",
        &config("motd", [bare("/etc/motd").with("mode", 0o600)]),
    );
    put(&host, "repo/prod/ops.yaml", "- {op: remove, path: /spec}\n");
    put(
        &host,
        "repo/prod/gpu.yaml",
        &pool("gpu", json!({"nodeNames": ["a"]})),
    );
    put(&host, "repo/chart/Chart.yaml", "name: web\n");
    put(&host, "repo/chart/templates/a.yaml", "{{ if }}: [\n");
    put(&host, "repo/.github/ci.yaml", "[\n");
    host
}

#[test]
fn a_repository_is_read_without_what_belongs_to_other_programs() {
    let host = repository();
    host.run("validate -R --strict repo")
        .exits(0)
        .says("worker: 1 path from 1 MachineConfig");
    let by_pool = host.json("validate -R --cluster --strict repo");
    assert_eq!(
        column(&by_pool["roles"], "role"),
        ["gpu", "master", "worker"]
    );
    assert_eq!(by_pool["roles"][0]["objects"], json!(["motd"]));
    host.run("validate --cluster repo")
        .exits(1)
        .says("add -R")
        .says("there is no object");
}

#[test]
fn a_slip_in_the_kind_or_the_group_is_not_taken_for_another_programs_object() {
    let motd = config("worker/other", [file("/etc/other", "x")]);
    for (right, wrong) in [
        ("\"MachineConfig\"", "\"Machineconfig\""),
        (
            "machineconfiguration.alauda.io/v1",
            "machineconfig.alauda.io/v1",
        ),
    ] {
        let host = repository();
        put(&host, "repo/slip.yaml", &motd.replace(right, wrong));
        host.run("validate -R repo").exits(1).says("slip.yaml");
    }
    let host = repository();
    put(&host, "repo/broken.yaml", "kind: [\n");
    host.run("validate -R repo").exits(1).says("broken.yaml");
}

#[test]
fn an_object_that_no_pool_selects_is_a_warning_and_strict_fails_on_it() {
    let host = Host::new();
    let stray = config("gpu/stray", [file("/etc/a", "x")]);
    host.pipe("validate --cluster -", &stray)
        .exits(0)
        .says("no pool selects the MachineConfig stray");
    host.pipe("validate --cluster --strict -", &stray)
        .exits(1)
        .says("--strict allows none");
    let selected = stray + &pool("gpu", json!({"nodeNames": ["a"]}));
    host.pipe("validate --cluster --strict -", selected)
        .exits(0);
}

#[test]
fn what_only_the_api_refuses_is_refused_with_its_place() {
    let host = Host::new();
    let long = format!(
        "/etc/{}",
        ["a".repeat(200), "b".repeat(200), "c".repeat(200)].join("/")
    );
    let openshift = config("worker/a", [file("/etc/a", "")])
        .replace(API_VERSION, "machineconfiguration.openshift.io/v1");
    for (manifest, words) in [
        (
            config("worker/a", [file(&long, "")]),
            "at most 512 characters",
        ),
        (
            config("worker/a", [bare("/etc/a").with("mode", 0o644)]),
            "a file needs contents",
        ),
        (
            config("worker/rendered-a", [file("/etc/a", "")]),
            "belong together",
        ),
        (
            pool("gpu", json!({"nodeSelector": {}})),
            "needs matchLabels",
        ),
        (
            pool("gpu", json!({"configuration": {}})),
            "not a field of the API",
        ),
        (openshift, API_VERSION),
    ] {
        host.pipe("validate -", &manifest).exits(0);
        host.pipe("validate --cluster -", &manifest)
            .exits(1)
            .says(words)
            .says("<stdin>:");
    }
}

#[test]
fn a_diff_shows_files_settings_and_actions_for_each_role() {
    let host = Host::new();
    let restart = policy("kubelet", &[(SNIPPET, "Restart kubelet.service")]);
    let old = config("worker/pods", [snippet("maxPods: 150")])
        + &config("master/gone", [file("/etc/gone", "bye\n")])
        + &pool("gpu", json!({"nodeNames": ["a"]}));
    let new = config("worker/pods", [snippet("maxPods: 200\npodPidsLimit: 4096")])
        + &config(
            "gpu/tool",
            [file("/opt/tool", "run\n")
                .with("mode", 0o755)
                .with("user", json!({"name": "gpu"}))],
        )
        + &pool("gpu", json!({"nodeNames": ["a"], "paused": true}))
        + &restart;
    put(&host, "old/all.yaml", &old);
    put(&host, "new/all.yaml", &new);
    let shown = host.run("diff old new");
    insta::assert_snapshot!(shown.exits(0).stdout);
    assert_eq!(host.run("diff --cluster old new").stdout, shown.stdout);
    let for_workers = host.json("diff old new --role worker");
    assert_eq!(column(&for_workers["roles"], "role"), ["worker"]);
    assert_eq!(
        for_workers["roles"][0]["actions"],
        json!(["Restart kubelet.service"])
    );
    host.run("diff new new")
        .exits(0)
        .says("No node would change.");
}

#[test]
fn a_diff_hides_private_files_and_patches() {
    let host = Host::new();
    let patch = json!({"target": {"name": "lb"}, "patch": {"type": "MergePatch", "content": "{metadata: {labels: {a: hunter3}}}"}});
    let new = config("key", [file("/etc/key", "hunter2\n").with("mode", 0o600)])
        + &object(
            "MachineConfig",
            json!({"name": "lb"}),
            json!({"staticPodPatches": [patch]}),
        );
    put(&host, "old.yaml", "");
    for format in ["text", "json"] {
        let command = format!("diff old.yaml - -o {format}");
        host.pipe(&command, &new)
            .exits(0)
            .says("/etc/key")
            .says("hidden")
            .omits("hunter");
        host.pipe(&format!("{command} --show-secrets"), &new)
            .says("+hunter2")
            .says("hunter3");
    }
}

#[test]
fn a_diff_refuses_a_bad_new_side_and_shows_the_fix_of_a_bad_old_one() {
    let host = Host::new();
    put(&host, "bad.yaml", &config("pods", [snippet("maxPod: 200")]));
    put(
        &host,
        "good.yaml",
        &config("pods", [snippet("maxPods: 200")]),
    );
    host.run("diff good.yaml bad.yaml").exits(1).says("maxPod");
    host.run("diff bad.yaml good.yaml")
        .exits(0)
        .says("the old side is refused")
        .says("maxPods: 110 → 200");
    host.run("diff missing.yaml good.yaml")
        .exits(1)
        .says("cannot read missing.yaml");
}

#[test]
fn a_diff_calls_an_append_an_append_and_gives_durations_as_text() {
    let host = Host::new();
    let part = json!([{"source": "data:,more"}]);
    let drain = json!({"drain": {"forceAfter": "90m"}});
    put(&host, "old.yaml", &config("worker/a", [file("/etc/a", "")]));
    let new = config(
        "worker/a",
        [file("/etc/a", ""), bare("/etc/hosts").with("append", part)],
    );
    put(
        &host,
        "new.yaml",
        &(new + &object("MachineConfiguration", json!({"name": "cluster"}), drain)),
    );
    host.run("diff old.yaml new.yaml")
        .exits(0)
        .says("append /etc/hosts")
        .says("forceAfter: (not set) → 1h 30m");
}
