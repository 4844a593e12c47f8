//! A rendering as a MachineConfig that cannot be changed, and that has no value of any Secret.
//!
//! It travels as one string of gzipped JSON. The API server then neither prunes nor respells any of it, and
//! files that were compressed in their manifests still fit.
//!
//! A node that is too old for a rendering must refuse all of it. So a rendering that uses one of the [`FEATURES`]
//! is stored as `{"requires": [...], "rendering": {...}}`. A node names the features that it lacks, and one that knows
//! no such wrapper cannot decode it.

#[cfg(test)]
mod tests;

use std::io::{BufReader, Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use mcfgd_analysis::kubelet;
use mcfgd_api::{ApiError, Client};
use mcfgd_core::{
    base::{Diagnostic, text},
    manifest::{KUBEADM_PODS, MAX_TOTAL_BYTES, ObjectKind},
    model::Rendering,
    render,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::object::{Object, collection, document};

/// Something in a rendering that not every release understands.
struct Feature {
    /// Stored in renderings, so it never changes. Use the manifest's word, since a refusal quotes it.
    name: &'static str,
    is_used: fn(&Rendering) -> bool,
}

/// Whatever is added to a rendering needs an entry here, such as
/// `Feature { name: "colours", is_used: |rendering| !rendering.colours.is_empty() }`.
/// Where it is used, it must count in `render::name`. Where it is not, it must be left out of the JSON.
const FEATURES: &[Feature] = &[
    Feature {
        name: "`auto` or a percentage in a reservation",
        is_used: depends_on_node_size,
    },
    Feature {
        name: "sshAuthorizedKeys",
        is_used: |rendering| !rendering.ssh_keys.is_empty(),
    },
    Feature {
        name: "uncheckedPaths",
        is_used: |rendering| !rendering.unchecked_paths.is_empty(),
    },
    Feature {
        name: "healthChecks",
        is_used: |rendering| !rendering.policies.health_checks.is_empty(),
    },
    Feature {
        name: "spec.settings",
        is_used: |rendering| !rendering.policies.settings.is_empty(),
    },
    Feature {
        name: "filePatches",
        is_used: |rendering| !rendering.file_patches.is_empty(),
    },
    Feature {
        name: "RestartStaticPod",
        is_used: |rendering| rendering.policies.restart_static_pods(),
    },
    Feature {
        name: "staticPodPatches for the control plane",
        is_used: |rendering| {
            let mut patches = rendering.static_pod_patches.iter();
            patches.any(|patch| KUBEADM_PODS.contains(&patch.target.as_str()))
        },
    },
    Feature {
        name: "secretKeyRef",
        is_used: Rendering::has_secrets,
    },
    Feature {
        name: "template",
        is_used: Rendering::has_templates,
    },
];

/// etcd takes requests of up to 1.5 MiB by default; the rest is left for metadata.
const LARGEST_PACKED: usize = 1_500_000;
/// Bounds what a node unpacks: the most that a rendering holds, in base64, with room to spare.
const LARGEST_UNPACKED: usize = 2 * MAX_TOTAL_BYTES;

/// The stored form of a rendering that uses a feature.
#[derive(Serialize, Deserialize)]
struct Wrapped<R> {
    requires: Vec<String>,
    rendering: R,
}

/// The part of either stored form that every release can read.
#[derive(Deserialize)]
struct Header {
    #[serde(default)]
    requires: Vec<String>,
}

fn depends_on_node_size(rendering: &Rendering) -> bool {
    rendering.entries.iter().any(|(path, entry)| {
        entry
            .body
            .declared_contents()
            .is_some_and(|content| kubelet::depends_on_size(path, &content))
    })
}

/// The object to create, or why it would not fit.
pub fn pack(rendering: &Rendering) -> Result<Value, Diagnostic> {
    pack_with(rendering, FEATURES)
}

fn pack_with(rendering: &Rendering, features: &[Feature]) -> Result<Value, Diagnostic> {
    let mut public = rendering.clone();
    public.withhold_secrets();
    let data = BASE64_STANDARD.encode(zip(&public, features)?);
    check_size(rendering, data.len(), LARGEST_PACKED)?;
    Ok(document(
        ObjectKind::MachineConfig,
        json!({"name": rendering.name}),
        json!({"rendered": {"pool": rendering.role, "data": data}}),
    ))
}

/// All of it, with the values of its Secrets, in at most `most` bytes.
pub fn zip_with_secrets(rendering: &Rendering, most: usize) -> Result<Vec<u8>, Diagnostic> {
    let gzip = zip(rendering, FEATURES)?;
    check_size(rendering, gzip.len(), most)?;
    Ok(gzip)
}

fn zip(rendering: &Rendering, features: &[Feature]) -> Result<Vec<u8>, Diagnostic> {
    let name = &rendering.name;
    let cannot_encode = |error| Diagnostic::error(format!("cannot encode {name}: {error}"));
    let json = to_json(rendering, features).map_err(cannot_encode)?;
    check_size(rendering, json.len(), LARGEST_UNPACKED)?;
    compress(&json).map_err(cannot_encode)
}

fn check_size(rendering: &Rendering, size: usize, most: usize) -> Result<(), Diagnostic> {
    if size <= most {
        return Ok(());
    }
    let name = &rendering.name;
    let message = format!("{name} is too large for the API server: {size} bytes, where {most} fit");
    Err(Diagnostic::error(message).help("ship large files in the OS image"))
}

fn used_by(rendering: &Rendering, features: &[Feature]) -> Vec<String> {
    let used = features
        .iter()
        .filter(|feature| (feature.is_used)(rendering));
    used.map(|feature| feature.name.to_owned()).collect()
}

fn to_json(rendering: &Rendering, features: &[Feature]) -> std::io::Result<Vec<u8>> {
    let requires = used_by(rendering, features);
    if requires.is_empty() {
        return Ok(serde_json::to_vec(rendering)?);
    }
    Ok(serde_json::to_vec(&Wrapped {
        requires,
        rendering,
    })?)
}

fn compress(json: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(json)?;
    gzip.finish()
}

/// The outer error is the API server's and may pass. The inner one says what is wrong with the object.
pub async fn find(
    client: &Client,
    name: &str,
) -> Result<Option<Result<Rendering, Diagnostic>>, ApiError> {
    if let Err(refusal) = check_name(name) {
        return Ok(Some(Err(refusal)));
    }
    let tried = format!("fetch the MachineConfig {name}");
    let object = client
        .get(&tried, &collection(ObjectKind::MachineConfig), name)
        .await?;
    Ok(object.as_ref().map(unpack))
}

/// A name from an annotation becomes part of a URL.
pub fn check_name(name: &str) -> Result<(), Diagnostic> {
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    if name.starts_with(render::PREFIX) && name.bytes().all(is_plain) {
        return Ok(());
    }
    let help = "remove the Node's desiredConfig annotation, and the controller sets it again";
    Err(Diagnostic::error(format!("`{name}` is not the name of a rendering")).help(help))
}

pub fn unpack(object: &Object) -> Result<Rendering, Diagnostic> {
    unpack_with(object, FEATURES)
}

/// From the `spec` of a rendered MachineConfig.
pub fn gzip_in(spec: &Value) -> Option<Vec<u8>> {
    let data = spec.pointer("/rendered/data")?.as_str()?;
    BASE64_STANDARD.decode(data).ok()
}

fn unpack_with(object: &Object, features: &[Feature]) -> Result<Rendering, Diagnostic> {
    let gzip = gzip_in(&object.spec).unwrap_or_default();
    open_with("MachineConfig", &object.metadata.name, &gzip, features)
}

/// `kind` is that of the object which `gzip` is from.
pub fn open(kind: &str, name: &str, gzip: &[u8]) -> Result<Rendering, Diagnostic> {
    open_with(kind, name, gzip, FEATURES)
}

fn open_with(
    kind: &str,
    name: &str,
    gzip: &[u8],
    features: &[Feature],
) -> Result<Rendering, Diagnostic> {
    let refusal =
        |cause: &str| Diagnostic::error(format!("the {kind} {name} {cause}")).object(name);
    let damaged = |cause| refusal(cause).help("delete the object to have it made again");
    let undecodable = || damaged("cannot be decoded");

    // The header is read alone, because the rest may have a form that this release does not know.
    let Header { requires } = decode(gzip).ok_or_else(undecodable)?;
    let is_known = |name: &String| features.iter().any(|feature| feature.name == name);
    let unknown = text::list(requires.iter().filter(|name| !is_known(name)));
    if !unknown.is_empty() {
        let version = env!("CARGO_PKG_VERSION");
        let cause = format!("uses {unknown}, which mcfgd {version} does not support");
        return Err(refusal(&cause).help("upgrade mcfgd, or take that out of the objects"));
    }
    let rendering = if requires.is_empty() {
        decode::<Rendering>(gzip)
    } else {
        decode::<Wrapped<Rendering>>(gzip).map(|wrapped| wrapped.rendering)
    };
    let rendering = rendering.ok_or_else(undecodable)?;
    if rendering.name != *name || render::name(&rendering) != *name {
        return Err(damaged("does not match the hash in its name"));
    }
    Ok(rendering)
}

/// The parser's error is left out, since it may quote a secret.
fn decode<T: DeserializeOwned>(gzip: &[u8]) -> Option<T> {
    let json = GzDecoder::new(gzip).take(LARGEST_UNPACKED as u64);
    serde_json::from_reader(BufReader::new(json)).ok()
}
