//! containerd, CRI-O and CNI.

use super::{Case, at};

const CONFIG: &str = "/etc/containerd/config.toml";

/// A version 2 file, in which `CRI` stands for the CRI plugin's section.
fn version_2(text: &str) -> String {
    format!(
        "version = 2\n{}",
        text.replace("CRI", "plugins.\"io.containerd.grpc.v1.cri\"")
    )
}

#[test]
fn containerd_config() {
    at(CONFIG)
        .accepts(&[
            "",
            "[plugins.cri]\nsandbox_image = 'a'\r\n",
            "version = 3\n[plugins.'io.containerd.cri.v1.images'.pinned_images]\nsandbox = 'a'",
            &version_2("disabled_plugins = ['io.containerd.snapshotter.v1.zfs']\nimports = ['absent.toml']"),
            &version_2("[CRI.containerd.runtimes.runc.options]\nSystemdCgroup = true\nOfAnotherRuntime = 1"),
            &version_2("[CRI.registry]\nconfig_path = ''\n[CRI.registry.mirrors.a]\nendpoint = ['b']"),
            &version_2("[CRI.registry]\nconfig_path = '/a'\n[CRI.registry.mirrors]\n[CRI.registry.configs.a.auth]"),
            &version_2("[CRI.containerd]\ndefault_runtime_name = 'crun'\n[CRI.containerd.runtimes.crun]"),
            &version_2("[plugins.'io.containerd.new.v1.plugin']\nanything = 1"),
        ])
        .refuses(&[
            ("version = 2\n[plugins\n", "config.toml:2:9: invalid TOML"),
            ("[debug]\n[debug]\n", "config.toml:2:2: invalid TOML: duplicate key"),
            ("version = '2'", "`version` must be an integer"),
            ("imports = '/a.toml'", "`imports` must be a list"),
            (&version_2("disabled_plugins = ['zfs']"), "short name"),
            (&version_2("[plugins.cri]"), "full name"),
            (&version_2("[plugins.io.containerd.grpc.v1.cri]"), "no quotes"),
            (&version_2("[CRI]\nsystemd_cgroup = true"), "SystemdCgroup"),
            (&version_2("[CRI]\nstream_idle_timeout = '1d'"), "not a duration"),
            (&version_2("[CRI.containerd]\ndefault_runtime_name = 'crun'"), "`crun` is not defined"),
            (&version_2("[CRI.containerd.runtimes.runc.options]\nSystemdCgroup = 'true'"), "a boolean"),
            (&version_2("[CRI.registry]\nconfig_path = '/a'\n[CRI.registry.mirrors.a]"), "`mirrors` cannot"),
            (&version_2("[CRI.registry]\nconfig_path = '/a'\n[CRI.registry.configs.a.tls]"), "`tls` cannot"),
        ])
        .warns(&[
            ("version = 9", "know no `version`"),
            ("\u{feff}version = 2", "byte order mark"),
            ("[plugins.'io.containerd.grpc.v1.cri']", "does not have `version = 2`"),
            ("version = 3\n[plugins.'io.containerd.grpc.v1.cri'.registry]", "version 3 of the file ignores"),
            (&version_2("[CRI]\nsandbox_imag = 'a'"), "did you mean `sandbox_image`?"),
            (&version_2("[CRI]\nconfig_path = '/a'"), "the right section"),
            (&version_2("[CRI.containerd.runtimes.a.options]\nsystemd_cgroup = true"), "`SystemdCgroup`?"),
        ]);
}

#[test]
fn the_cri_plugin_must_stay_on_only_for_a_kubelet_that_uses_it() {
    const OFF: &str = "disabled_plugins = ['cri']";
    const KUBELET: &str = "/etc/systemd/system/kubelet.service";
    let on = |others| Case {
        others,
        ..at(CONFIG)
    };
    at(CONFIG).warns(&[(OFF, "which a node refuses")]);
    on(&[(KUBELET, "[Service]\nExecStart=/usr/bin/kubelet")]).refuses(&[
        (OFF, "CRI plugin is disabled"),
        (
            "version = 3\ndisabled_plugins = ['io.containerd.cri.v1.runtime']",
            "CRI plugin is disabled",
        ),
    ]);
    on(&[(
        "/etc/systemd/system/rke2-agent.service",
        "[Service]\nExecStart=/usr/bin/rke2 agent",
    )])
    .accepts(&[OFF])
    .refuses(&[(&version_2(OFF), "short name")]);
    on(&[(KUBELET, "[Service]\nExecStart=/usr/bin/kubelet --container-runtime-endpoint=unix:///run/cri-dockerd.sock")])
        .accepts(&[OFF]);
}

#[test]
fn containerd_imports() {
    let others = &[
        (CONFIG, "imports = ['more.cfg']"),
        (
            "/etc/containerd/more.cfg",
            "imports = ['/opt/runtime/*', 'config.toml']",
        ),
        (
            "/etc/containerd/conf.d/b.toml",
            "[plugins.cri.containerd.runtimes.\"kata\"]",
        ),
    ];
    Case {
        others,
        ..at("/opt/runtime/a")
    }
    .warns(&[("disabled_plugins = ['cri']", "disabled")]);
    Case {
        others,
        ..at("/opt/other/a")
    }
    .accepts(&["disabled_plugins = ['cri']"]);
    Case {
        others,
        ..at("/etc/containerd/conf.d/a.toml")
    }
    .accepts(&[&version_2(
        "[CRI.containerd]\ndefault_runtime_name = 'kata'",
    )])
    .warns(&[(
        &version_2("[CRI.containerd]\ndefault_runtime_name = 'crun'"),
        "not defined",
    )]);
    at("/etc/containerd/runsc.toml")
        .accepts(&["log_level = 'debug'"])
        .refuses(&[("log_level = debug", "invalid TOML")]);
}

#[test]
fn hosts_toml() {
    let hosts = at("/etc/containerd/certs.d/docker.io/hosts.toml");
    hosts
        .accepts(&[
            "",
            "server = 'https://a'\nca = 'ca.crt'\n[host.'b:5000']\ncapabilities = ['Pull']\nskip_verify = true",
            "[host.'http://b/v2/c']\noverride_path = true\nclient = [['a', 'b']]\n[host.'http://b/v2/c'.header]\na = 'b'",
        ])
        .refuses(&[
            ("[host.https://a]", "hosts.toml:1:"),
            ("[host.'https://a']\ncapabilities = ['pul']", "cannot be `pul`"),
            ("[host.'https://a']\ncapabilities = 'pull'", "must be a list"),
            ("[host.'https://a']\nskip_verify = 'true'", "a boolean"),
            ("[[host]]", "must be a map"),
            ("[host.'htps://a']", "cannot pull"),
            ("server = 'https:/a'", "cannot pull"),
        ])
        .warns(&[
            ("[hosts.'https://a']", "did you mean `host`?"),
            ("[host.'https://a']\ninsecure = true", "no key `insecure`"),
            ("[host.mirror.example.org]", "no key `example`"),
        ]);
    Case {
        is_live: true,
        ..hosts
    }
    .warns(&[("ca = ['ca.crt']", "until the node has `ca.crt`")]);
}

#[test]
fn registries_conf() {
    let registry = |text: &str| format!("[[registry]]\nlocation = 'quay.io'\n{text}");
    let old_format = "[registries.search]\nregistries = ['quay.io']";
    at("/etc/containers/registries.conf").accepts(&[old_format]);
    at("/etc/containers/registries.conf.d/a.conf")
        .accepts(&[
            &registry("prefix = ''\n[[registry.mirror]]\nlocation = 'a:5000/b'\npull-from-mirror = 'tag-only'"),
            "[[registry]]\nprefix = '*.example.org'\nblocked = true",
            "unqualified-search-registries = []\n[aliases]\n'a' = 'quay.io/a'",
        ])
        .refuses(&[
            (old_format, "old format"),
            ("[registry]\nlocation = 'a'", "[[name]]"),
            ("[[registry]]\nprefix = 'a'", "no `location`"),
            ("[[registry]]\nlocation = 'https://a'", "scheme"),
            ("short-name-mode = 'strict'", "one of enforcing"),
            (&registry("[[registry.mirror]]\ninsecure = true"), "mirror has no `location`"),
            (&registry("pull-from-mirror = 'all'"), "move it"),
            (
                &registry("mirror-by-digest-only = true\n[[registry.mirror]]\nlocation = 'a'\npull-from-mirror = 'all'"),
                "beside",
            ),
        ])
        .warns(&[(&registry("[[registry.mirrors]]"), "did you mean `mirror`?")]);
}

#[test]
fn crio_and_its_other_files() {
    at("/etc/crio/crio.conf.d/99-any-name")
        .accepts(&["[crio.runtime]\npids_limit = -1\nof_a_newer_release = 1\n[crio.runtime.runtimes.a]\nb = 1"])
        .refuses(&[("[crio.runtime]\npids_limit = '1'", "an integer"), ("[crio", "invalid TOML")])
        .warns(&[("[runtime]\npids_limit = 1", "no key `runtime`"), ("[crio.runtimes]", "`runtime`?")]);
    at("/etc/containers/storage.conf").refuses(&[("[storage]\ndriver = overlay", "invalid TOML")]);
    at("/etc/containers/policy.json")
        .accepts(&[r#"{"default": [{"type": "reject"}], "transports": {"docker": {"": [{"type": "reject"}]}}}"#])
        .refuses(&[
            ("{}", "no `default`"),
            (r#"{"default": []}"#, "empty"),
            (r#"{"default": [{"type": "accept"}]}"#, "cannot be `accept`"),
            (r#"{"default": {"type": "reject"}}"#, "must be a list"),
        ]);
    at("/etc/containers/oci/hooks.d/a.json")
        .refuses(&[("{\n\"a\": 1,\n}", "a.json:3:1: invalid JSON")]);
    at("/etc/docker/daemon.json")
        .accepts(&["", "{}"])
        .refuses(&[("{", "ends too early")]);
    at("/etc/crictl.yaml").refuses(&[("a: [", "invalid YAML")]);
}

#[test]
fn cni() {
    let list = r#"{"cniVersion": "1.0.0", "name": "a", "plugins": [{"type": "bridge", "mtu": 1}]}"#;
    let single = "{\r\n\t\"name\": \"a\", \"type\": \"loopback\", \"a\": \"\\/\"\r\n}";
    at("/etc/cni/net.d/10-a.conflist")
        .accepts(&[list])
        .refuses(&[
            ("", "ends too early"),
            ("// a\n{}", "no comments"),
            ("[]", "must be a map"),
            (single, "no `plugins`"),
            (&list.replace("\"type\"", "\"kind\""), "no `type`"),
            (&list.replace("\"name\"", "\"title\""), "no `name`"),
            (&list.replace("\"1.0.0\"", "1.0"), "must be a string"),
        ])
        .warns(&[(&list.replace("1.0.0", "1.0"), "no such `cniVersion`")]);
    at("/etc/cni/net.d/10-a.conf")
        .accepts(&[single, r#"{"type": "loopback"}"#])
        .refuses(&[(list, "must end in .conflist")]);
    at("/etc/cni/net.d/10-a.yaml").warns(&[(list, "skips")]);
    at("/etc/cni/net.d/calico-kubeconfig").accepts(&["apiVersion: v1"]);
    at("/etc/cni/net.d/multus.d/a.conf").accepts(&["anything"]);
}
