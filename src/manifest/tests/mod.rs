use std::{collections::BTreeMap, io::Write, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::{base::Diagnostics, model::PatchType, yaml::Node};

/// A document with `metadata` and `spec` in flow style.
pub fn document(kind: &str, metadata: &str, spec: &str) -> String {
    let version = "machineconfiguration.alauda.io/v1alpha1";
    format!(
        "---\napiVersion: {version}\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n"
    )
}

pub fn config(name: &str, version: &str, body: &str) -> String {
    let spec = format!("config: {{ignition: {{version: {version}}}, {body}}}");
    document("MachineConfig", &format!("name: {name}"), &spec)
}

pub fn files(name: &str, files: &str) -> String {
    config(name, "3.4.0", &format!("storage: {{files: [{files}]}}"))
}

/// A `contents` whose gzip stream holds `bytes`, `times` over.
pub fn gzipped(bytes: &[u8], times: usize) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    let stream = BASE64_STANDARD.encode(encoder.finish().unwrap().repeat(times));
    format!("compression: gzip, source: 'data:;base64,{stream}'")
}

/// The objects of a text that draws no finding.
pub fn clean(text: &str) -> Vec<Object> {
    let mut found = Diagnostics::default();
    let objects = parse("t", text.as_bytes(), &mut found);
    assert_eq!(found, Diagnostics::default(), "{text}");
    objects
}

fn findings(text: &str) -> Diagnostics {
    let mut found = Diagnostics::default();
    parse("t", text.as_bytes(), &mut found);
    found
}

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
    refused(
        |spec| document("MachineConfig", "name: a", spec),
        &[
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
                "kubeadm's to patch",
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

#[test]
fn pools_select() {
    let spec = "maxUnavailable: 25%, soakTime: 1d, paused: true, machineConfigSelector: {}, nodeSelector: {\
                matchLabels: {role: ''}, matchExpressions: [{key: zone, operator: NotIn, values: [a]}, \
                {key: old, operator: DoesNotExist}]}";
    let Spec::Pool(pool) = clean(&document("MachineConfigPool", "name: a", spec))
        .remove(0)
        .spec
    else {
        panic!()
    };
    assert_eq!(
        (pool.paused, pool.soak_time, pool.machine_config_selector),
        (true, Duration::from_secs(86_400), None)
    );
    assert_eq!(
        [0, 3, 11].map(|nodes| pool.max_unavailable.of(nodes)),
        [1, 1, 2]
    );
    for (labels, selected) in [
        (&[("role", "")][..], true),
        (&[("role", ""), ("zone", "b")], true),
        (&[("role", ""), ("zone", "a")], false),
        (&[("role", ""), ("old", "")], false),
        (&[("role", "x")], false),
        (&[], false),
    ] {
        let labels: BTreeMap<_, _> = labels
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        assert_eq!(
            pool.node_selector.as_ref().unwrap().matches(&labels),
            selected,
            "{labels:?}"
        );
    }
}

#[test]
fn patches_may_be_inline_or_text() {
    for content in [
        "[{op: add, path: /a, value: null}]",
        r#"'[{"op": "add", "path": "/a", "value": null}]'"#,
    ] {
        let spec = format!(
            "staticPodPatches: [{{target: {{name: kube-apiserver-lb}}, patch: {{type: JSON, content: {content}}}}}]"
        );
        let Spec::Config(config) = clean(&document("MachineConfig", "name: a", &spec))
            .remove(0)
            .spec
        else {
            panic!()
        };
        let patch = &config.static_pod_patches[0];
        assert_eq!(
            (patch.target.as_str(), patch.patch_type),
            ("kube-apiserver-lb", PatchType::Json)
        );
        assert_eq!(
            patch.content,
            serde_json::json!([{"op": "add", "path": "/a", "value": null}])
        );
    }
}

const EXPORT: &str = r#"
apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: machineconfiguration.openshift.io/v1
  kind: MachineConfig
  metadata:
    annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
    creationTimestamp: 2026-01-01T00:00:00Z
    generation: 2
    labels: {machineconfiguration.openshift.io/role: infra}
    managedFields: [{manager: kubectl}]
    name: 50-motd
    namespace: default
    uid: abc
  spec:
    baseOSExtensionsContainerImage: ""
    config:
      ignition:
        config: {replace: {source: null, verification: {}}}
        security: {tls: {}}
        timeouts: {}
        version: 3.2.0
      networkd: {}
      passwd: {users: []}
      storage:
        files:
        - {path: /etc/motd, filesystem: root, user: {}, group: {name: ""}, append: [], mode: 0644,
           contents: {compression: "", source: "data:,hi", verification: {}}}
      systemd: {units: [{name: a.service, contents: ""}]}
    extensions: null
    fips: false
    kernelArguments: []
    kernelType: default
    osImageURL: ""
  status: {seen: true}
- apiVersion: operator.openshift.io/v1
  kind: MachineConfigurationList
  items:
  - metadata: {name: cluster}
    spec: {logLevel: Normal, managementState: Managed, observedConfig: null}
"#;

#[test]
fn an_export_reads_and_is_written_without_the_servers_fields() {
    let objects = clean(EXPORT);
    let headers: Vec<_> = objects
        .iter()
        .map(|object| (object.kind, &*object.name, object.role.as_deref()))
        .collect();
    let config = (ObjectKind::MachineConfig, "50-motd", Some("infra"));
    assert_eq!(
        headers,
        [config, (ObjectKind::MachineConfiguration, "cluster", None)]
    );
    for object in &objects {
        let text = object.to_yaml().unwrap();
        let again = clean(&text).remove(0);
        assert_eq!(
            (again.kind, &again.name, &again.labels),
            (object.kind, &object.name, &object.labels)
        );
        assert_eq!(
            again.node.get("spec").map(Node::to_json),
            object.node.get("spec").map(Node::to_json)
        );
        assert!(
            ["annotations", "uid", "namespace", "status", "managedFields"]
                .iter()
                .all(|key| !text.contains(key))
        );
    }
}

#[test]
fn all_faults_come_at_once_and_the_rest_is_kept() {
    let text = files(
        "a",
        "{path: /good}, {path: /odd, mode: 644}, {path: /lost, contents: {source: ''}}, {path: b}",
    );
    let mut found = Diagnostics::default();
    let Spec::Config(config) = parse("t", text.as_bytes(), &mut found).remove(0).spec else {
        panic!()
    };
    assert_eq!(
        config
            .entries
            .iter()
            .map(|entry| entry.path.as_str())
            .collect::<Vec<_>>(),
        ["/good", "/odd"]
    );
    assert_eq!(
        found
            .errors()
            .map(|fault| fault.object.as_deref())
            .collect::<Vec<_>>(),
        [Some("a"); 3]
    );
}

#[test]
fn doubtful_input_draws_a_warning() {
    for (text, words) in [
        (document("MachineConfig", "name: a", ""), "asks for nothing"),
        (
            files(
                "a, labels: {machineconfiguration.alauda.io/roles: master}",
                "",
            ),
            "not the role label",
        ),
        (
            config(
                "a",
                "3.0.0",
                "systemd: {units: [{name: a.service, dropins: [{name: a.conf}]}]}",
            ),
            "no file is written",
        ),
    ] {
        let found = findings(&text);
        assert!(
            !found.has_errors()
                && found
                    .warnings()
                    .any(|warning| warning.message.contains(words)),
            "{found:?}"
        );
    }
}

#[test]
fn decompression_is_bounded_for_one_file_and_for_all() {
    let mebibytes = |count| gzipped(&vec![0; 1 << 20], count);
    let bomb = files(
        "a",
        &format!("{{path: /a, contents: {{{}}}}}", mebibytes(1000)),
    );
    assert!(
        findings(&bomb)
            .summary()
            .contains("more than the limit of 32 MiB")
    );
    let aliases: String = (0..100)
        .map(|n| format!(", {{path: /{n}, contents: *big}}"))
        .collect();
    let many = files(
        "a",
        &format!(
            "{{path: /a, contents: &big {{{}}}}}{aliases}",
            mebibytes(30)
        ),
    );
    assert!(
        findings(&many)
            .summary()
            .contains("limit of 128 MiB in all")
    );
}
