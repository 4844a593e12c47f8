//! `policy.json`, which says which images CRI-O and podman accept. A fault in it stops every pull.

use mcfgd_core::{
    base::{Diagnostic, Diagnostics},
    yaml::Element,
};

use super::format::Format;
use crate::checks::{
    file::File,
    parse::{self, items, pairs},
    schema::{
        Case, Schema,
        Type::{self, *},
    },
};

pub const FORMAT: Format = Format::document(applies, check);

const REQUIREMENTS: Type = List(&Open(&[(
    "type",
    OneOf("insecureAcceptAnything reject signedBy signedBaseLayer sigstoreSigned"),
)]));

const SCHEMA: Schema = Schema {
    reader: "CRI-O",
    case: Case::Exact,
    root: Closed(&[
        ("default", REQUIREMENTS),
        ("transports", MapOf(&MapOf(&REQUIREMENTS))),
    ]),
};

fn applies(file: &File) -> bool {
    file.is("/etc/containers/policy.json")
        || file.is("/etc/crio/policy.json")
        || (file.folder() == "/etc/crio/policies" && file.name_ends_with(&[".json"]))
}

fn check(file: &File, found: &mut Diagnostics) {
    let Some(policy) = parse::json(file, found) else {
        return;
    };
    SCHEMA.check(file, &policy, found);
    match policy.get("default") {
        Some(requirements) => check_requirements(requirements, found),
        None => found.push(
            Diagnostic::error("CRI-O cannot use the file: it has no `default`")
                .at(&policy.place)
                .help(r#"add "default": [{"type": "reject"}] or [{"type": "insecureAcceptAnything"}]"#),
        ),
    }
    for (_, scopes) in pairs(policy.get("transports")) {
        for (_, requirements) in pairs(Some(scopes)) {
            check_requirements(requirements, found);
        }
    }
}

fn check_requirements(list: &Element, found: &mut Diagnostics) {
    let lacks_type = |requirement: &Element| requirement.get("type").is_none_or(Element::is_blank);
    if list.is_blank() || items(Some(list)).iter().any(lacks_type) {
        found.push(
            Diagnostic::error(
                "CRI-O cannot use the file: a list of requirements is empty, or one has no `type`",
            )
            .at(&list.place)
            .help(r#"give at least one, such as {"type": "reject"}"#),
        );
    }
}
