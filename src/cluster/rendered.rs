//! A rendering as a MachineConfig that cannot be changed.
//!
//! It travels as one string of gzipped JSON. The API server then neither prunes nor respells any of it, and
//! files that were compressed in their manifests still fit.

use std::io::{BufReader, Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use super::object::{Object, collection, document};
use crate::{
    api::{ApiError, Client},
    base::Diagnostic,
    manifest::{MAX_TOTAL_BYTES, ObjectKind},
    model::Rendering,
    render,
};

/// etcd takes requests of up to 1.5 MiB by default; the rest is left for metadata.
const LARGEST_PACKED: usize = 1_500_000;
/// Bounds what a node unpacks: the most that a rendering holds, in base64, with room to spare.
const LARGEST_UNPACKED: u64 = 2 * MAX_TOTAL_BYTES as u64;

/// The object to create, or why it would not fit.
pub fn pack(rendering: &Rendering) -> Result<Value, Diagnostic> {
    let name = &rendering.name;
    let (unpacked, data) = compress(rendering)
        .map_err(|error| Diagnostic::error(format!("cannot encode {name}: {error}")))?;
    let too_large = |size, most| {
        let message =
            format!("{name} is too large for the API server: {size} bytes, where {most} fit");
        Err(Diagnostic::error(message).help("ship large files in the OS image"))
    };
    if unpacked > LARGEST_UNPACKED {
        return too_large(unpacked, LARGEST_UNPACKED);
    }
    if data.len() > LARGEST_PACKED {
        return too_large(data.len() as u64, LARGEST_PACKED as u64);
    }
    Ok(document(
        ObjectKind::MachineConfig,
        json!({"name": name}),
        json!({"rendered": {"pool": rendering.role, "data": data}}),
    ))
}

fn compress(rendering: &Rendering) -> std::io::Result<(u64, String)> {
    let json = serde_json::to_vec(rendering)?;
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&json)?;
    Ok((json.len() as u64, BASE64_STANDARD.encode(gzip.finish()?)))
}

/// The outer error may pass; the inner one is the object's own fault.
pub async fn fetch(client: &Client, name: &str) -> Result<Result<Rendering, Diagnostic>, ApiError> {
    if let Err(fault) = check_name(name) {
        return Ok(Err(fault));
    }
    let tried = format!("fetch the MachineConfig {name}");
    let object = client
        .get(&tried, &collection(ObjectKind::MachineConfig), name)
        .await?;
    Ok(unpack(&object.ok_or_else(|| {
        ApiError::new(&tried, "it does not exist")
    })?))
}

/// A name from an annotation becomes part of a URL.
fn check_name(name: &str) -> Result<(), Diagnostic> {
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    if name.starts_with(render::PREFIX) && name.bytes().all(is_plain) {
        return Ok(());
    }
    let help = "remove the Node's desiredConfig annotation, and the controller sets it again";
    Err(Diagnostic::error(format!("`{name}` is not the name of a rendering")).help(help))
}

fn unpack(object: &Object) -> Result<Rendering, Diagnostic> {
    let name = &object.metadata.name;
    let fault = |cause: &str| {
        let help = "run one version of mcfgd on the controller and the nodes; delete the object to have it made again";
        Diagnostic::error(format!("the MachineConfig {name} {cause}"))
            .object(name)
            .help(help)
    };
    let data = object
        .spec
        .pointer("/rendered/data")
        .and_then(Value::as_str)
        .ok_or_else(|| fault("is no rendering"))?;
    let gzip = BASE64_STANDARD
        .decode(data)
        .map_err(|_| fault("cannot be decoded"))?;
    let json = BufReader::new(GzDecoder::new(gzip.as_slice()).take(LARGEST_UNPACKED));
    let rendering: Rendering =
        serde_json::from_reader(json).map_err(|_| fault("cannot be decoded"))?;
    // This also catches a newer controller's field that this version would drop.
    if rendering.name != *name || render::name(&rendering) != *name {
        return Err(fault("does not match the hash in its name"));
    }
    Ok(rendering)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Diagnostics, manifest};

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
}
