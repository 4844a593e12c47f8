//! `registries.conf` and its drop-ins, which CRI-O and podman read. A fault in one stops every pull.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    yaml::Element,
};

use super::format::Format;
use crate::checks::{
    file::File,
    parse::{self, is_true, items, lookup, pairs, text},
    schema::{
        Case, Schema, TEXTS,
        Type::{self, *},
    },
};

pub const FORMAT: Format = Format::document(applies, check);

const MAIN: &str = "/etc/containers/registries.conf";

const MIRROR: Type = Closed(&[
    ("location", Text),
    ("insecure", Boolean),
    ("pull-from-mirror", OneOf("all digest-only tag-only")),
]);

const REGISTRY: Type = Closed(&[
    ("prefix location pull-from-mirror", Text),
    ("insecure blocked mirror-by-digest-only", Boolean),
    ("mirror", List(&MIRROR)),
]);

const SCHEMA: Schema = Schema {
    reader: "CRI-O",
    case: Case::Ignored,
    root: Closed(&[
        ("registry", List(&REGISTRY)),
        ("unqualified-search-registries credential-helpers", TEXTS),
        ("short-name-mode", OneOf("enforcing permissive disabled")),
        ("additional-layer-store-auth-helper", Text),
        ("aliases", MapOf(&Text)),
        // Version 1 of the format.
        (
            "registries",
            Closed(&[("search insecure block", Closed(&[("registries", TEXTS)]))]),
        ),
    ]),
};

fn applies(file: &File) -> bool {
    file.is(MAIN)
        || (file.path.is_within("/etc/containers/registries.conf.d")
            && file.name_ends_with(&[".conf"]))
}

fn check(file: &File, found: &mut Diagnostics) {
    let Some(config) = parse::toml(file, found) else {
        return;
    };
    SCHEMA.check(file, &config, found);
    let registries = items(lookup(&config, &["registry"]));
    let search = items(lookup(&config, &["unqualified-search-registries"]));
    let mut old_lists = pairs(lookup(&config, &["registries"])).iter();
    if let Some((old, _)) =
        old_lists.find(|(_, table)| !items(lookup(table, &["registries"])).is_empty())
        && !(file.is(MAIN) && registries.is_empty() && search.is_empty())
    {
        found.push(
            unusable("`[registries.…]` is the old format, which cannot stand in a drop-in or beside the new one")
                .at(&old.place)
                .help("use `unqualified-search-registries` and `[[registry]]`"),
        );
    }
    for name in search {
        refuse_scheme(Some(name), found);
    }
    for registry in registries {
        check_registry(registry, found);
    }
}

fn check_registry(registry: &Element, found: &mut Diagnostics) {
    refuse_scheme(lookup(registry, &["prefix"]), found);
    refuse_scheme(lookup(registry, &["location"]), found);
    let mut refuse = |node: &Element, cause: &str, remedy: &str| {
        found.push(unusable(cause).at(&node.place).help(remedy))
    };
    let is_wildcard = text(registry, &["prefix"]).is_some_and(|prefix| prefix.starts_with("*."));
    if text(registry, &["location"]).is_none() && !is_wildcard {
        refuse(
            registry,
            "a registry has no `location`",
            "add it; only a `prefix` such as *.example.org needs none",
        );
    }
    if text(registry, &["pull-from-mirror"]).is_some() {
        refuse(
            registry,
            "a registry has `pull-from-mirror`",
            "move it into a `[[registry.mirror]]`",
        );
    }
    let mirrors = items(lookup(registry, &["mirror"]));
    for mirror in mirrors {
        if text(mirror, &["location"]).is_none() {
            refuse(mirror, "a mirror has no `location`", "add it");
        }
        if is_true(lookup(registry, &["mirror-by-digest-only"]))
            && text(mirror, &["pull-from-mirror"]).is_some()
        {
            refuse(
                mirror,
                "`pull-from-mirror` cannot stand beside `mirror-by-digest-only`",
                "keep one of the two",
            );
        }
    }
    for mirror in mirrors {
        refuse_scheme(lookup(mirror, &["location"]), found);
    }
}

fn refuse_scheme(name: Option<&Element>, found: &mut Diagnostics) {
    if let Some(name) = name
        && name
            .as_str()
            .is_some_and(|name| name.starts_with("http://") || name.starts_with("https://"))
    {
        found.push(
            unusable("a registry's name starts with a scheme")
                .at(&name.place)
                .help("leave out https:// or http://; for plain HTTP, set `insecure = true`"),
        );
    }
}

fn unusable(cause: &str) -> Diagnostic {
    Diagnostic::error(format!("CRI-O cannot use the file: {cause}"))
}
