//! Each fault of a manifest draws one error, with a place and a remedy.

use super::{config, document, files, findings};

/// Each case draws one error, with a place and a remedy, that holds the words given.
fn refused(wrap: impl Fn(&str) -> String, cases: &[(&str, &str)]) {
    for (text, words) in cases {
        let found = findings(&wrap(text));
        let errors: Vec<_> = found.errors().collect();
        assert!(
            errors.len() == 1 && found.summary().contains(words),
            "{text}: {}",
            found.summary()
        );
        assert!(
            errors[0].places[0].line > 0 && !found.summary().contains("secret"),
            "{text}: {}",
            found.summary()
        );
        assert!(
            errors[0].help.is_some() || words.contains("does not parse"),
            "{text}"
        );
    }
}

#[test]
fn faulty_files_are_refused() {
    refused(
        |fields| files("a", &format!("{{path: /a, {fields}}}")),
        &[
            (
                "content: {source: 'data:,secret'}",
                "did you mean `contents`?",
            ),
            ("content: {}", "did you mean `contents`?"),
            ("contents: secret", "must be a map"),
            ("contents: {source: ''}", "empty or missing `source`"),
            ("contents: {source: null}", "empty or missing `source`"),
            ("contents: {compression: gzip}", "empty or missing `source`"),
            ("append: [{source: ''}]", "empty or missing `source`"),
            (
                "contents: {source: 'https://secret@example.org/a'}",
                "remote source (https)",
            ),
            (
                "contents: {source: 'secret:a'}",
                "does not start with `data:`",
            ),
            (
                "contents: {source: 'data:,a secret'}",
                "character 8 must be percent-encoded",
            ),
            (
                "contents: {source: 'data:,a', httpHeaders: [{name: a}]}",
                "httpHeaders` is not supported",
            ),
            (
                "contents: {source: 'data:,a', compression: xz}",
                "cannot be `xz`",
            ),
            (
                "contents: {source: 'data:,secret', compression: gzip}",
                "not valid gzip",
            ),
            (
                "contents: {source: 'data:,', compression: gzip}",
                "not valid gzip",
            ),
            (
                "contents: {source: 'data:,a', verification: {hash: md5-00}}",
                "is malformed",
            ),
            (
                &format!(
                    "contents: {{source: 'data:,a', verification: {{hash: sha512-{:0128}}}}}",
                    0
                ),
                "does not match",
            ),
            ("append: true", "must be a list in Ignition 3"),
            ("mode: 644", "write 0644"),
            ("overwrite: 'true'", "must be a boolean"),
            ("filesystem: data", "filesystem` is not supported"),
            ("user: {id: 0, name: root}", "both `id` and `name`"),
            ("user: {name: 'a:b'}", "not an account's name"),
            ("group: {id: -1}", "out of range"),
            ("group: {id: 4294967295}", "out of range"),
        ],
    );
}

#[test]
fn faulty_configs_are_refused() {
    let drop_in = |name: &str| {
        format!(
            "systemd: {{units: [{{name: a.service, dropins: [{{name: {name}, contents: ''}}]}}]}}"
        )
    };
    refused(
        |body| config("a", "3.2.0", body),
        &[
            ("storage: {files: [{path: a}]}", "not absolute"),
            ("storage: {files: [{path: /a/../b}]}", "it has a `.`"),
            ("storage: {files: [{mode: 420}]}", "has no `path`"),
            ("storage: {files: {path: /a}}", "must be a list"),
            ("storage: {directories: [{path: /}]}", "root folder"),
            (
                "storage: {files: [{path: /a}], directories: [{path: /a}]}",
                "/a is declared twice",
            ),
            (
                "storage: {links: [{path: /a, target: /b, hard: true}]}",
                "hard link",
            ),
            ("storage: {links: [{path: /a, target: ''}]}", "is empty"),
            (
                "storage: {links: [{path: /a, target: b, mode: 420}]}",
                "unknown field",
            ),
            (
                "storage: {disks: [{device: /dev/a}]}",
                "`spec.config.storage.disks` is not supported",
            ),
            (
                "passwd: {users: [{name: core}]}",
                "`spec.config.passwd` is not supported",
            ),
            (
                "kernelArguments: {shouldExist: [a]}",
                "kernelArguments` is not supported",
            ),
            (
                "systemd: {units: [{name: a.service, contents: secret}]}",
                "whole unit",
            ),
            (
                "systemd: {units: [{name: ../a.service}]}",
                "not a unit's name",
            ),
            (
                "systemd: {units: [{name: a.service, enable: true}]}",
                "did you mean `enabled`?",
            ),
            (
                "systemd: {units: [{name: a.service, mask: true}, {name: a.service, mask: false}]}",
                "declared twice",
            ),
            (&drop_in("a.txt"), "end in .conf"),
            (&drop_in("../a.conf"), "end in .conf"),
            (&drop_in(".a.conf"), "end in .conf"),
        ],
    );
    let unsupported = ["2.1.0", "3.7.0", "3.2", "3.4.0-experimental", "''"]
        .map(|text| (text, "not a supported version"));
    refused(
        |version| config("a", version, "storage: {files: [{path: /a}]}"),
        &unsupported,
    );
    refused(
        |body| config("a", "2.2.0", body),
        &[(
            "storage: {files: [{path: /a, append: [a]}]}",
            "must be a boolean",
        )],
    );
}

#[test]
fn faulty_specs_are_refused() {
    let patch = |name: &str, patch: &str| {
        format!("staticPodPatches: [{{target: {{name: {name}}}, patch: {{{patch}}}}}]")
    };
    let of_file =
        |path: &str, patch: &str| format!("filePatches: [{{path: {path}, patch: {{{patch}}}}}]");
    refused(
        |spec| document("MachineConfig", "name: a", spec),
        &[
            (
                &of_file("a.toml", "type: MergePatch, content: a = 1"),
                "cannot be `a.toml`",
            ),
            (
                &of_file("/a.toml", "type: JSON, content: a = 1"),
                "MergePatch in TOML",
            ),
            (
                &of_file("/a.toml", "type: MergePatch, content: {a: 1}"),
                "MergePatch in TOML",
            ),
            (
                &of_file("/a.toml", "type: MergePatch, content: a = secret"),
                "is not TOML, in its line 1",
            ),
            (
                &of_file("/a.toml", "type: MergePatch, content: version = 2"),
                "sets no key",
            ),
            (
                &of_file("/a.yaml", "type: MergePatch, content: a = 1"),
                "must be a map",
            ),
            (
                "kernelArguments: [a]",
                "`spec.kernelArguments` is not supported",
            ),
            ("extensions: [a]", "`spec.extensions` is not supported"),
            ("osImageURL: a", "`spec.osImageURL` is not supported"),
            ("fips: true", "`spec.fips` is not supported"),
            ("kernelType: realtime", "`spec.kernelType` is not supported"),
            ("other: 1", "unknown field `spec.other`"),
            (
                "config: {storage: {files: [{path: /a}]}}",
                "has no `ignition`",
            ),
            (
                "config: {ignition: {version: 3.2.0, config: {merge: [{source: secret}]}}}",
                "config` is not supported",
            ),
            (
                &patch("etcd", "type: MergePatch, content: {}"),
                "names etcd",
            ),
            (
                &patch("lb", "type: Strategic, content: {}"),
                "MergePatch, JSON",
            ),
            (
                &patch("lb", "type: MergePatch, content: secret"),
                "must be a map",
            ),
            (
                &patch("lb", "type: MergePatch, content: '{secret'"),
                "does not parse",
            ),
            (&patch("lb", "type: JSON, content: {}"), "must be a list"),
            (
                &patch(
                    "lb",
                    "type: JSON, content: [{op: add, path: secret, value: 1}]",
                ),
                "operation, number 1",
            ),
            (
                &patch("lb", "type: JSON, content: [{op: add, path: /a}]"),
                "operation, number 1",
            ),
        ],
    );
}

#[test]
fn faulty_headers_are_refused() {
    let role = "machineconfiguration.alauda.io/role";
    refused(
        |metadata| document("MachineConfig", metadata, ""),
        &[
            ("", "has no `name`"),
            ("name: ../a", "cannot be `../a`"),
            ("name: A_b", "cannot be `A_b`"),
            ("name: a, label: {a: b}", "did you mean `labels`?"),
            ("name: a, labels: {a: 1}", "must be a string"),
            (&format!("name: a, labels: {{{role}: ''}}"), "cannot be ``"),
            (&format!("name: a, labels: {{{role}: }}"), "cannot be ``"),
            (
                &format!(
                    "name: a, labels: {{{role}: a, machineconfiguration.openshift.io/role: b}}"
                ),
                "other role label",
            ),
        ],
    );
    refused(
        str::to_owned,
        &[
            ("secret", "must be a map"),
            ("a: 1", "has no `kind`"),
            ("kind: ConfigMap", "cannot be `ConfigMap`"),
            (
                "{kind: MachineConfig, apiVersion: v1, metadata: {name: a}}",
                "cannot be `v1`",
            ),
            ("{kind: List, item: [a]}", "did you mean `items`?"),
        ],
    );
}

#[test]
fn faulty_policies_are_refused() {
    let actions =
        |list: &str| format!("nodeDisruptionPolicy: {{files: [{{path: /a, actions: [{list}]}}]}}");
    refused(
        |spec| document("MachineConfiguration", "name: team", spec),
        &[
            (&actions(""), "is empty"),
            (&actions("{type: None}, {type: Drain}"), "None stands alone"),
            (
                &actions("{type: Drain}, {type: Reboot}"),
                "Reboot stands alone",
            ),
            (&actions(&"{type: Drain},".repeat(11)), "limit of 10"),
            (&actions("{type: restart}"), "did you mean `Restart`?"),
            (&actions("{type: Restart}"), "names no unit"),
            (
                &actions("{type: Reload, reload: {serviceName: kubelet}}"),
                "not a unit's name",
            ),
            (
                &actions("{type: Drain, restart: {serviceName: a.service}}"),
                "does not belong",
            ),
            ("drain: {forceAfter: 1h}", "only in `cluster`"),
            (
                "defaultNodeDisruptionPolicySpecAction: {files: [{type: None}]}",
                "only in `cluster`",
            ),
            ("managementState: Removed", "not supported"),
        ],
    );
    refused(
        |spec| document("MachineConfiguration", "name: cluster", spec),
        &[("drain: {forceAfter: 1w}", "duration")],
    );
}

#[test]
fn faulty_pools_are_refused() {
    refused(
        |spec| document("MachineConfigPool", "name: a", spec),
        &[
            ("maxUnavailable: 0", "at least 1"),
            ("maxUnavailable: 101%", "at least 1"),
            ("nodeNames: [a, a]", "a second time"),
            (
                "nodeNames: [a], nodeSelector: {matchLabels: {a: ''}}",
                "beside `nodeSelector`",
            ),
            ("nodeSelector: {a: ''}", "unknown field"),
            (
                "nodeSelector: {matchExpressions: [{key: a, operator: In}]}",
                "do not fit",
            ),
        ],
    );
}
