//! The kubelet's CredentialProviderConfig. The kubelet does not start with a fault in it.

use std::collections::BTreeSet;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath},
    yaml::Element,
};

use super::format::Format;
use crate::checks::{
    file::File,
    parse::{self, items},
    schema::{
        Case, Schema, TEXTS,
        Type::{self, *},
    },
};

pub const FORMAT: Format = Format::yaml(applies, check);

const KIND: &str = "CredentialProviderConfig";
const SUFFIXES: [&str; 3] = [".yaml", ".yml", ".json"];

const PROVIDER: Type = Closed(&[
    ("name", Text),
    ("matchImages args", TEXTS),
    ("defaultCacheDuration", Duration),
    (
        "apiVersion",
        OneOf(
            "credentialprovider.kubelet.k8s.io/v1 credentialprovider.kubelet.k8s.io/v1beta1 \
             credentialprovider.kubelet.k8s.io/v1alpha1",
        ),
    ),
    ("env", List(&Closed(&[("name value", Text)]))),
    ("tokenAttributes", Any),
]);

const SCHEMA: Schema = Schema {
    reader: "the kubelet",
    case: Case::Exact,
    root: Closed(&[
        (
            "apiVersion",
            OneOf(
                "kubelet.config.k8s.io/v1 kubelet.config.k8s.io/v1beta1 kubelet.config.k8s.io/v1alpha1",
            ),
        ),
        ("kind", OneOf(KIND)),
        ("providers", List(&PROVIDER)),
    ]),
};

/// The file has no fixed path. Where the kubelet's flags are not known, its name or its kind tells.
fn applies(file: &File) -> bool {
    let has_telling_name =
        || file.path.as_str().contains("credential") && file.path.as_str().contains("provider");
    let has_kind = || str::from_utf8(file.bytes).is_ok_and(|text| text.contains(KIND));
    is_named_by_flag(file) || (file.name_ends_with(&SUFFIXES) && (has_telling_name() || has_kind()))
}

/// The flag names a file, or from kubelet 1.34 a folder of files.
fn is_named_by_flag(file: &File) -> bool {
    let named = file.node.kubelet.flag("image-credential-provider-config");
    named.map(HostPath::clean).is_some_and(|named| {
        named == *file.path || (named.as_str() == file.folder() && file.name_ends_with(&SUFFIXES))
    })
}

fn check(file: &File, found: &mut Diagnostics) {
    let documents = parse::yaml(file, found).unwrap_or_default();
    let Some(config) = documents.first() else {
        return;
    };
    let api_version = config
        .get("apiVersion")
        .and_then(Element::as_str)
        .unwrap_or_default();
    let is_meant_for_kubelet = config.get("kind").and_then(Element::as_str) == Some(KIND)
        || (api_version.starts_with("kubelet.config.k8s.io") && config.get("providers").is_some());
    // A provider's own settings often have a similar name.
    if !is_meant_for_kubelet && !is_named_by_flag(file) {
        return;
    }
    SCHEMA.check(file, config, found);
    require(config, &["apiVersion", "kind", "providers"], found);
    let mut names = BTreeSet::new();
    for provider in items(config.get("providers")) {
        require(
            provider,
            &["name", "apiVersion", "matchImages", "defaultCacheDuration"],
            found,
        );
        let Some(node) = provider.get("name") else {
            continue;
        };
        let Some(name) = node.as_str() else { continue };
        if name.contains(['/', ' ']) || matches!(name, "." | "..") {
            let remedy = "give only the program's name; --image-credential-provider-bin-dir names its folder";
            found.push(
                stops_kubelet("a provider's `name` is not a plain file name")
                    .at(&node.place)
                    .help(remedy),
            );
        } else if !names.insert(name) {
            // Releases before 1.33 accept this.
            let warning = Diagnostic::warning(
                "newer kubelets do not start when two providers have the same `name`",
            );
            found.push(warning.at(&node.place).help("join their `matchImages`"));
        }
    }
}

fn require(map: &Element, keys: &[&str], found: &mut Diagnostics) {
    for key in keys {
        if map.get(key).is_none_or(Element::is_blank) {
            found.push(
                stops_kubelet(&format!("`{key}` is missing or empty"))
                    .at(&map.place)
                    .help(format!("add `{key}`, with a value")),
            );
        }
    }
}

fn stops_kubelet(cause: &str) -> Diagnostic {
    Diagnostic::error(format!("the kubelet would not start: {cause}"))
}
