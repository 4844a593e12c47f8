//! Gives a rendering the values of its Secrets.

use std::collections::BTreeMap;

use super::name;
use crate::{
    base::{Content, Diagnostic, Diagnostics, Digest, HostPath, text},
    manifest::{Object, Spec},
    model::{Filling, Rendering, SecretData, SecretRef},
};

pub const HASH_KEY_BYTES: usize = 32;
/// Half of the sum, so that it cannot be extended either.
const VERSION_DIGITS: usize = 32;

/// By name.
pub type Secrets<'a> = BTreeMap<&'a str, &'a SecretData>;

pub fn secrets_among(objects: &[Object]) -> Secrets<'_> {
    let secrets = objects.iter().filter_map(|object| match &object.spec {
        Spec::Secret(data) => Some((object.name.as_str(), data)),
        _ => None,
    });
    secrets.collect()
}

/// `home` says where `secrets` are from. The rendering's new name depends on the values through `hash_key`, which is
/// as secret as they are, so that no one can test a guess against the name.
pub fn add_secrets(
    rendering: &mut Rendering,
    secrets: &Secrets,
    home: &str,
    hash_key: &[u8],
    found: &mut Diagnostics,
) {
    for (path, entry) in rendering.entries_mut() {
        let Some(Filling::Secret(secret)) = &mut entry.filling else {
            continue;
        };
        let value = match secrets.get(secret.name.as_str()) {
            Some(data) => value_in(data, secret, path),
            None => Err(Diagnostic::error(format!(
                "{path} needs the Secret {}, which is not in {home}",
                secret.name
            ))
            .help("create it there, or correct `secretKeyRef.name`")),
        };
        if let Some(value) = found.record(value.map_err(|fault| entry.origin.blame(fault))) {
            let label = format!("{} {} ", secret.name, secret.key);
            let digest = Digest::of(&[hash_key, label.as_bytes(), value].concat());
            secret.version = digest.short(VERSION_DIGITS).to_owned();
            entry.set_contents(value.clone());
        }
    }
    rendering.name = name(rendering);
}

/// For checks with no node and no cluster, where a Secret that is missing is most likely kept elsewhere.
pub fn add_known_secrets(rendering: &mut Rendering, secrets: &Secrets, found: &mut Diagnostics) {
    for (path, entry) in rendering.entries_mut() {
        if let Some(secret) = entry.secret()
            && let Some(data) = secrets.get(secret.name.as_str())
        {
            match value_in(data, secret, path) {
                Ok(value) => entry.set_contents(value.clone()),
                Err(fault) => found.push(entry.origin.blame(fault)),
            }
        }
    }
}

fn value_in<'a>(
    data: &'a SecretData,
    secret: &SecretRef,
    path: &HostPath,
) -> Result<&'a Content, Diagnostic> {
    let needs = |fault| Diagnostic::error(format!("{path} needs {secret}, {fault}"));
    match data.get(&secret.key) {
        // Most often a variable that was not set.
        Some(value) if value.is_empty() => Err(needs("which is empty").help("give it a value")),
        Some(value) => Ok(value),
        None => {
            let remedy = match text::closest(&secret.key, data.keys().map(String::as_str)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "add it, or correct `secretKeyRef.key`".to_owned(),
            };
            Err(needs("which has no such key").help(remedy))
        }
    }
}
