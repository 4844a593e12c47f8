//! A registry's `hosts.toml`. containerd logs a fault in one and then pulls as if the file were not there.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, Place},
    yaml::Element,
};

use super::format::Format;
use crate::checks::{
    file::File,
    parse::{self, items, lookup, pairs},
    schema::{
        Case, Schema,
        Type::{self, *},
    },
};

pub const FORMAT: Format = Format::document(applies, check);

const CAPABILITIES: Type = List(&OneOf("pull resolve push referrers"));

const HOST: Type = Closed(&[
    ("capabilities", CAPABILITIES),
    ("skip_verify override_path", Boolean),
    ("dial_timeout", Duration),
    ("ca client header", Any),
]);

const SCHEMA: Schema = Schema {
    reader: "containerd",
    case: Case::Ignored,
    root: Closed(&[
        ("server", Text),
        ("host", MapOf(&HOST)),
        // The keys of a host, which here are for `server`.
        ("capabilities", CAPABILITIES),
        ("skip_verify override_path", Boolean),
        ("dial_timeout", Duration),
        ("ca client header", Any),
    ]),
};

fn applies(file: &File) -> bool {
    file.path.name() == "hosts.toml"
        && (file.folder().contains("/certs.d/") || file.folder().contains("/containerd/"))
}

fn check(file: &File, found: &mut Diagnostics) {
    let Some(hosts) = parse::toml(file, found) else {
        return;
    };
    if file.has_byte_order_mark() {
        found.push(file.byte_order_mark_error("containerd 2").into_warning());
    }
    SCHEMA.check(file, &hosts, found);
    if let Some(server) = lookup(&hosts, &["server"]) {
        check_address(server.as_str().unwrap_or_default(), &server.place, found);
    }
    check_certificates(file, &hosts, found);
    for (address, host) in pairs(lookup(&hosts, &["host"])) {
        check_address(&address.name, &address.place, found);
        check_certificates(file, host, found);
    }
}

fn check_address(address: &str, place: &Place, found: &mut Diagnostics) {
    let has_other_scheme = address
        .split_once("://")
        .is_some_and(|(scheme, _)| !matches!(scheme.to_lowercase().as_str(), "http" | "https"));
    let lacks_a_slash = ["http:", "https:"].iter().any(|scheme| {
        address
            .strip_prefix(scheme)
            .is_some_and(|rest| !rest.starts_with("//"))
    });
    if has_other_scheme || lacks_a_slash || address.contains(char::is_whitespace) {
        let fault = Diagnostic::error("containerd cannot pull from this address");
        found.push(
            fault
                .at(place)
                .help("write a URL such as https://mirror.example.org:5000"),
        );
    }
}

/// `ca` is one path or a list of paths.
fn check_certificates(file: &File, host: &Element, found: &mut Diagnostics) {
    let Some(ca) = lookup(host, &["ca"]) else {
        return;
    };
    for node in items(Some(ca)).iter().chain([ca]) {
        let Some(name) = node.as_str() else { continue };
        let is_missing = matches!(
            file.node.tree.target_kind(&file.path.beside(name)),
            Ok(None)
        );
        if file.node.is_live && is_missing {
            let warning = Diagnostic::warning(format!(
                "pulls will fail until the node has {}",
                file.quote(name)
            ));
            found.push(
                warning
                    .at(&node.place)
                    .help("add that file to the manifests"),
            );
        }
    }
}
