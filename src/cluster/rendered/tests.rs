use mcfgd_core::{base::Diagnostics, manifest};

use super::*;

const MANIFESTS: &str = r#"
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfig
metadata: {name: files}
spec:
  config:
    ignition: {version: 3.4.0}
    storage:
      files: [{path: /etc/a, mode: 0600, user: {name: sync}, contents: {source: "data:;base64,CONTENTS"}}]
      links: [{path: /etc/b, target: a}]
    systemd: {units: [{name: a.service, enabled: true, dropins: [{name: a.conf, contents: "[Service]"}]}]}
  staticPodPatches: [{target: {name: lb}, patch: {type: MergePatch, content: "{a: null, b: 1.0e-7, c: 0.1}"}}]
---
apiVersion: machineconfiguration.alauda.io/v1alpha1
kind: MachineConfiguration
metadata: {name: cluster}
spec:
  nodeDisruptionPolicy: {files: [{path: /etc, actions: [{type: Restart, restart: {serviceName: a.service}}]}]}
  defaultNodeDisruptionPolicySpecAction: {units: [{type: Reboot}]}
  drain: {forceAfter: 1d}
"#;

fn rendering(size: usize) -> Rendering {
    let (mut random, mut found) = (fastrand::Rng::with_seed(1), Diagnostics::default());
    let contents = BASE64_STANDARD.encode(Vec::from_iter((0..size).map(|_| random.u8(..))));
    let objects = manifest::parse(
        "t",
        MANIFESTS.replace("CONTENTS", &contents).as_bytes(),
        &mut found,
    );
    let rendering = render::render(&objects, "worker", &mut found).rendering;
    assert_eq!(found.summary(), "");
    rendering
}

fn round_trip(rendering: &Rendering) -> Result<Rendering, Diagnostic> {
    unpack(&serde_json::from_value(pack(rendering)?).unwrap())
}

#[test]
fn all_of_a_rendering_arrives() {
    let rendering = rendering(300);
    assert_eq!(check_name(&rendering.name), Ok(()));
    assert_eq!(round_trip(&rendering), Ok(rendering));
}

#[test]
fn contents_must_match_the_name() {
    let altered = Rendering {
        name: rendering(3).name,
        ..rendering(6)
    };
    assert!(
        round_trip(&altered)
            .unwrap_err()
            .message
            .ends_with("does not match the hash in its name")
    );
}

#[test]
fn one_that_would_not_fit_is_refused() {
    assert!(
        pack(&rendering(1_200_000))
            .unwrap_err()
            .message
            .contains("too large for the API server")
    );
}

#[test]
fn only_a_rendering_is_asked_for() {
    assert!(
        ["99-worker", "rendered-a/status", "rendered-a?watch=1"]
            .iter()
            .all(|name| check_name(name).is_err())
    );
}

const PATCHES: &[Feature] = &[Feature {
    name: "patches",
    is_used: |rendering| !rendering.static_pod_patches.is_empty(),
}];

fn stored(document: Value) -> Object {
    serde_json::from_value(document).unwrap()
}

/// If this fails, a new field is written although it is not in use. See `FEATURES`.
#[test]
fn a_rendering_that_uses_nothing_new_keeps_its_stored_form() {
    let json = to_json(&rendering(3), FEATURES).unwrap();
    assert_eq!(
        String::from_utf8(json).unwrap(),
        include_str!("plain.json").trim_end()
    );
}

#[test]
fn a_feature_arrives_where_it_is_known_and_is_refused_by_name_elsewhere() {
    let rendering = rendering(3);
    let object = stored(pack_with(&rendering, PATCHES).unwrap());
    assert_eq!(unpack_with(&object, PATCHES), Ok(rendering));
    let refusal = unpack_with(&object, &[]).unwrap_err().to_string();
    assert!(refusal.contains("uses patches, which mcfgd"), "{refusal}");
    assert!(refusal.contains("upgrade mcfgd"), "{refusal}");
}

#[test]
fn a_feature_is_named_even_if_the_rest_has_an_unknown_form() {
    let gzip = compress(br#"{"rendering": 7, "requires": ["colours"]}"#).unwrap();
    let data = BASE64_STANDARD.encode(gzip);
    let object = stored(json!({"spec": {"rendered": {"data": data}}}));
    let refusal = unpack(&object).unwrap_err().to_string();
    assert!(refusal.contains("uses colours"), "{refusal}");
}

/// Such a node reads the JSON as a rendering, which must have a `name`, and ignores the fields that it does not know.
#[test]
fn a_node_that_knows_no_wrapper_cannot_decode_a_rendering_that_uses_a_feature() {
    let json: Value = serde_json::from_slice(&to_json(&rendering(3), PATCHES).unwrap()).unwrap();
    let fields = Vec::from_iter(json.as_object().unwrap().keys());
    assert_eq!(fields, ["rendering", "requires"]);
}

#[test]
fn a_value_is_only_in_what_nodes_get_and_the_name_gives_no_way_to_test_it() {
    let manifests = MANIFESTS.replace(
        r#"source: "data:;base64,CONTENTS""#,
        "secretKeyRef: {name: s, key: k}",
    );
    let with = |value: &str, hash_key: &[u8]| {
        let mut found = Diagnostics::default();
        let objects = manifest::parse("t", manifests.as_bytes(), &mut found);
        let mut rendering = render::render(&objects, "worker", &mut found).rendering;
        let data = [("k".to_owned(), value.into())].into();
        let secrets = [("s", &data)].into();
        render::add_secrets(&mut rendering, &secrets, "", hash_key, &mut found);
        assert_eq!(found.summary(), "");
        rendering
    };
    let rendering = with("1234", b"one");
    let public = round_trip(&rendering).unwrap();
    assert!(public.lacks_secrets() && public.name == rendering.name);
    let gzip = zip_with_secrets(&rendering, 10_000).unwrap();
    assert_eq!(open("", &rendering.name, &gzip).as_ref(), Ok(&rendering));
    assert_eq!(with("1234", b"one").name, rendering.name);
    assert_ne!(with("1235", b"one").name, rendering.name);
    assert_ne!(with("1234", b"two").name, rendering.name);
}
