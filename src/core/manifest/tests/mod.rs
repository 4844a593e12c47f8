mod refusals;

use std::{collections::BTreeMap, io::Write, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::{base::Diagnostics, model::PatchType, yaml::Element};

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
            again.node.get("spec").map(Element::to_json),
            object.node.get("spec").map(Element::to_json)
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
