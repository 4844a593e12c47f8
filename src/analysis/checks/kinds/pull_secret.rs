//! The node's registry credentials. One bad entry makes the kubelet drop all of them, without a word.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, general_purpose::PAD},
};
use mcfgd_core::{
    base::{Diagnostic, Diagnostics, is_world_readable},
    yaml::Element,
};

use super::format::Format;
use crate::checks::{
    file::File,
    parse::{self, lookup, pairs},
    schema::{Case, Schema, Type::*},
};

pub const FORMAT: Format = Format::document(applies, check);

const OTHER_PATHS: [&str; 4] = [
    "/var/lib/kubelet/config.json",
    "/.docker/config.json",
    "/root/.docker/config.json",
    "/etc/containers/auth.json",
];

/// As lenient as the kubelet's decoder.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    PAD.with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

const SCHEMA: Schema = Schema {
    reader: "the kubelet",
    case: Case::Ignored,
    root: Open(&[(
        "auths",
        MapOf(&Open(&[("auth username password email", Text)])),
    )]),
};

fn applies(file: &File) -> bool {
    OTHER_PATHS.contains(&file.path.as_str()) || is_kubelets(file)
}

fn is_kubelets(file: &File) -> bool {
    file.path.name() == "config.json" && file.path.parent() == file.node.kubelet.root_dir()
}

fn check(file: &File, found: &mut Diagnostics) {
    let mut findings = Diagnostics::default();
    check_contents(file, &mut findings);
    // The file is a secret whatever its mode is, so no line of it is shown.
    found.extend(findings.into_iter().map(Diagnostic::without_lines));
}

fn check_contents(file: &File, found: &mut Diagnostics) {
    let Some(config) = parse::json(file, found) else {
        return;
    };
    SCHEMA.check(file, &config, found);
    let auths = lookup(&config, &["auths"]);
    if auths.is_none() && !config.is_blank() && is_kubelets(file) {
        found.push(
            Diagnostic::warning("the kubelet finds no credentials here, because the file has no `auths`")
                .at(&config.place)
                .help(r#"write {"auths": {"REGISTRY": {"auth": "…"}}}; the kubelet runs no credential helper"#),
        );
    }
    for (_, entry) in pairs(auths) {
        found.extend(lookup(entry, &["auth"]).and_then(check_auth));
    }
    if auths.is_some_and(|auths| !auths.is_blank()) && is_world_readable(file.mode) {
        let warning = Diagnostic::warning("every user of the node can read these credentials");
        found.push(warning.at(&file.whole()).help("give the file `mode: 0600`"));
    }
}

fn check_auth(auth: &Element) -> Option<Diagnostic> {
    let encoded = auth.as_str().filter(|text| !text.is_empty())?;
    let finding = match BASE64.decode(encoded.replace(['\r', '\n'], "")) {
        Err(_) => Diagnostic::error("the kubelet cannot use the file: an `auth` is not base64"),
        Ok(pair) if !pair.contains(&b':') => Diagnostic::error(
            "the kubelet cannot use the file: an `auth` has no colon once it is decoded",
        ),
        Ok(pair) if pair.ends_with(b"\n") => {
            Diagnostic::warning("the password in this `auth` ends in a line break")
        }
        Ok(_) => return None,
    };
    Some(
        finding
            .at(&auth.place)
            .help("make it with `printf %s USER:PASSWORD | base64 -w0`"),
    )
}
