//! `spec.filePatches`.

use serde_json::json;

use crate::support::{Host, assert_same, config, file, object, patches, policy};

const TOML: &str = "/etc/app/app.toml";

#[test]
fn a_patch_follows_the_platforms_file_and_removal_gives_that_back() {
    let host = Host::new();
    host.write(TOML, "# ours\n[a]\nb = 1 # why\nc = 2\n")
        .chmod(TOML, 0o640);
    host.apply(patches("one", &[(TOML, "a.b = 5")]))
        .exits(0)
        .says("No policy");
    assert_eq!(host.read(TOML), "# ours\n[a]\nb = 5 # why\nc = 2\n");
    assert_eq!(host.mode(TOML), 0o640);

    let newer = "[a]\nb = 1\nd = 3\n";
    host.write(TOML, newer).run("apply").exits(0);
    assert_eq!(host.read(TOML), "[a]\nb = 5\nd = 3\n");
    let restart = policy("app", &[(TOML, "Restart app.service")]);
    host.apply(patches("two", &[(TOML, "a.b = 6\na.e = 7")]) + &restart)
        .exits(0)
        .says("Restart app.service");
    assert_eq!(host.read(TOML), "[a]\nb = 6\nd = 3\ne = 7\n");
    host.run("delete two").exits(0);
    assert_eq!(host.read(TOML), "[a]\nb = 5\nd = 3\n");
    host.run("delete one").exits(0);
    assert_eq!(host.read(TOML), newer);
}

#[test]
fn each_format_stays_what_it_is() {
    for (path, before, patch, after) in [
        (
            "/etc/a.yaml",
            "a: 1\nb: [x]\n",
            "a: null\nc: '1'",
            "b:\n- x\nc: \"1\"\n",
        ),
        ("/etc/a.yaml", "", "a: 1", "a: 1\n"),
        ("/etc/a.yaml", "a: 1 # stays\n", "a: 1", "a: 1 # stays\n"),
        (
            "/etc/a.conflist",
            "{\"a\": 1}",
            "b: 2",
            "{\n  \"a\": 1,\n  \"b\": 2\n}\n",
        ),
        ("/etc/a.conf", "[a]\nb = 1\n", "[a]\nb = 2", "[a]\nb = 2\n"),
    ] {
        let host = Host::new();
        let tree = host.write(path, before).tree();
        host.apply(patches("a", &[(path, patch)])).exits(0);
        assert_eq!(host.read(path), after);
        host.run("delete a").exits(0);
        assert_same(&host.tree(), &tree);
    }
    let host = Host::new();
    let patch = json!({"type": "JSON", "content": "[{op: add, path: /a/-, value: 2}]"});
    let spec = json!({"filePatches": [{"path": "/etc/a.yaml", "patch": patch}]});
    let manifest = object("MachineConfig", json!({"name": "a"}), spec);
    host.write("/etc/a.yaml", "b: 1\n")
        .apply(&manifest)
        .exits(1)
        .says("does not fit");
    host.write("/etc/a.yaml", "a: [1]\n")
        .apply(&manifest)
        .exits(0);
    assert_eq!(host.read("/etc/a.yaml"), "a:\n- 1\n- 2\n");
}

#[test]
fn a_patch_with_a_version_is_for_that_version_only() {
    let host = Host::new();
    let both = patches(
        "a",
        &[
            (TOML, "version = 2\nold = 1"),
            (TOML, "version = 3\nnew = 1"),
        ],
    );
    host.write(TOML, "version = 4\n")
        .apply(&both)
        .exits(1)
        .says("no patch fits")
        .says("`version = 4`");
    host.write(TOML, "version = 2\n").apply(&both).exits(0);
    assert_eq!(host.read(TOML), "version = 2\nold = 1\n");
    host.write(TOML, "version = 3\n").run("apply").exits(0);
    assert_eq!(host.read(TOML), "version = 3\nnew = 1\n");

    // The host is to blame now, so other changes go on.
    host.write(TOML, "version = 4\n");
    host.apply(config("b", [file("/etc/b", "b")]))
        .says("no patch fits");
    assert_eq!(
        [host.read(TOML), host.read("/etc/b")],
        ["version = 4\n", "b"]
    );
}

#[test]
fn a_missing_file_is_patched_when_it_appears_and_a_managed_one_at_once() {
    let host = Host::new();
    host.apply(patches("a", &[(TOML, "a = 1")]))
        .exits(0)
        .says("so it is not patched");
    assert!(!host.exists(TOML));
    host.write(TOML, "b = 2\n").run("apply").exits(0);
    assert_eq!(host.read(TOML), "b = 2\na = 1\n");
    host.apply(config("b", [file(TOML, "c = 3\n")])).exits(0);
    assert_eq!(host.read(TOML), "c = 3\na = 1\n");
    host.run("delete a b").exits(0);
    assert_eq!(host.read(TOML), "b = 2\n");
}

#[test]
fn the_rules_for_paths_and_contents_hold() {
    let containerd = "/etc/containerd/config.toml";
    let host = Host::new();
    host.write("/usr/lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --pod-manifest-path=/etc/pods\n")
        .write("/var/lib/kubelet/config.yaml", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n")
        .write("/etc/pods/etcd.yaml", "kind: Pod\n")
        .write("/etc/two.yaml", "a: 1\n---\nb: 2\n")
        .write("/etc/broken.toml", "secret secret")
        .write(containerd, "version = 2\nunknown_to_all = 1\n")
        .link("/etc/link.toml", containerd);
    for (path, patch, words) in [
        ("/var/lib/kubelet/config.yaml", "maxPods: 1", "is refused"),
        ("/etc/mcfgd/config.yaml", "drift: report", "mcfgd's own"),
        (
            "/etc/systemd/system/a.service",
            "[Unit]\nA = 1",
            "is refused",
        ),
        ("/etc/pods/etcd.yaml", "spec: {}", "staticPodPatches"),
        ("/etc/two.yaml", "a: 2", "one map or list"),
        ("/etc/broken.toml", "a = 2", "it is not TOML"),
        ("/etc/link.toml", "a = 2", "symbolic link"),
        (
            containerd,
            "disabled_plugins = ['io.containerd.grpc.v1.cri']",
            "CRI plugin is disabled",
        ),
    ] {
        host.apply(patches("a", &[(path, patch)]))
            .exits(1)
            .says(words)
            .omits("secret");
    }
    host.pipe("validate -", patches("a", &[("/boot/a.toml", "a = 1")]))
        .exits(1)
        .says("is refused");
    host.apply(patches("a", &[(containerd, "oom_score = 1")]))
        .exits(0)
        .omits("warning");
    // A changed patch is checked anew.
    host.apply(patches("a", &[(containerd, "oom_score = 'x'")]))
        .exits(1);
}

const POD: &str = "/etc/pods/a.yaml";

/// A host whose static pod has a patch that appends a flag and a volume.
fn with_patched_pod(metadata: &str) -> Host {
    let host = Host::new();
    let pod = format!(
        "kind: Pod\nmetadata: {{name: a, {metadata}}}\nspec: {{volumes: [], containers: [{{name: a, image: old, args: []}}]}}\n"
    );
    let content = "[{op: add, path: /spec/containers/0/args/-, value: --b=1}, {op: add, path: /spec/volumes/-, value: {name: logs}}]";
    let patch = json!({"target": {"name": "a"}, "patch": {"type": "JSON", "content": content}});
    host.write(
        "/usr/lib/systemd/system/kubelet.service",
        "[Service]\nExecStart=/usr/bin/kubelet --pod-manifest-path=/etc/pods\n",
    )
    .write(POD, pod)
    .apply(object(
        "MachineConfig",
        json!({"name": "a"}),
        json!({"staticPodPatches": [patch]}),
    ))
    .exits(0);
    host
}

#[test]
fn an_edit_of_a_patched_pod_gets_nothing_twice() {
    let host = with_patched_pod("");
    let edited = host.read(POD).replace("image: old", "image: new");
    host.write(POD, &edited).run("apply").exits(0);
    assert_eq!(host.read(POD), edited);
}

#[test]
fn a_pod_with_a_fixed_uid_gets_another() {
    let host = with_patched_pod("uid: fixed");
    let patched = host.read(POD);
    assert!(
        patched.contains("uid: ") && !patched.contains("fixed"),
        "{patched}"
    );
    host.run("apply").exits(0);
    assert_eq!(host.read(POD), patched);
    assert!(!with_patched_pod("").read(POD).contains("uid"));
}

const API_SERVER: &str = "/etc/pods/kube-apiserver.yaml";
const AUDIT: &str = include_str!("../../examples/audit-log.yaml");

fn api_server(metadata: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: kube-apiserver, {metadata}}}\nspec:\n  volumes: []\n  containers: [{{name: a, image: a, command: [a], volumeMounts: []}}]\n"
    )
}

fn control_plane(metadata: &str) -> Host {
    let host = Host::new();
    host.write(
        "/usr/lib/systemd/system/kubelet.service",
        "[Service]\nExecStart=/usr/bin/kubelet --pod-manifest-path=/etc/pods\n",
    )
    .write(API_SERVER, api_server(metadata));
    host
}

#[test]
fn a_pods_manifest_changes_with_its_files_and_after_each_rewrite() {
    let host = control_plane("");
    host.apply(AUDIT)
        .exits(0)
        .says("RestartStaticPod kube-apiserver");
    let first = host.read(API_SERVER);
    host.apply(AUDIT.replace("Metadata", "Request")).exits(0);
    assert_ne!(host.read(API_SERVER), first);
    host.apply(AUDIT).exits(0);
    host.apply(config("other", [file("/etc/other", "")]))
        .exits(0);
    assert_eq!(host.read(API_SERVER), first);

    for _ in 0..3 {
        let before = host.read(API_SERVER);
        host.write(API_SERVER, api_server("")).run("apply").exits(0);
        let after = host.read(API_SERVER);
        assert!(
            after != before && after.contains("--audit-log-path"),
            "{after}"
        );
        host.run("apply").exits(0);
        assert_eq!(host.read(API_SERVER), after);
    }
    host.run("delete 50-audit-log").exits(0);
    assert_eq!(host.read(API_SERVER), api_server(""));

    host.apply(AUDIT.replace("name: kube-apiserver", "name: etcd"))
        .exits(1)
        .says("names etcd");
}
