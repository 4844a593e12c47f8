//! A MachineConfig's `spec.config`, which is an Ignition config.

use std::collections::HashMap;

use super::{
    declared::{Declared, DeclaredBody},
    passwd,
    refuse::{FETCHES_NOTHING, USE_THE_IMAGE, declared_twice, empty_map},
    source::DecodedTotal,
    storage, systemd,
    version::Version,
};
use crate::{
    base::Diagnostics,
    model::{SshKeys, UnitExpectation},
    yaml::{Field, Shape},
};

#[derive(Default)]
pub struct Ignition {
    pub entries: Vec<Declared>,
    pub units: Vec<(String, UnitExpectation)>,
    pub ssh_keys: Vec<(String, SshKeys)>,
}

pub fn shape() -> Shape {
    let version =
        Shape::string("The version of Ignition's specification: 2.2.0, or 3.0.0 to 3.6.0.")
            .pattern("^(2[.]2|3[.][0-6])[.]0$");
    let header = Shape::map("Facts about the configuration itself.")
        .required("version", version)
        .refused(
            &["config"],
            empty_map(),
            "put the other config in a MachineConfig of its own",
        )
        .refused(
            &["proxy", "security", "timeouts"],
            empty_map(),
            FETCHES_NOTHING,
        );
    let use_files = "declare the files in /etc/systemd/network under `storage.files`";
    Shape::map("An Ignition configuration.")
        .optional("ignition", header)
        .optional("storage", storage::shape())
        .optional("systemd", systemd::shape())
        .optional("passwd", passwd::shape())
        .refused(&["networkd"], empty_map(), use_files)
        .refused(&["kernelArguments"], empty_map(), USE_THE_IMAGE)
}

pub fn read(
    field: &Field,
    object: &str,
    decoded: &mut DecodedTotal,
    found: &mut Diagnostics,
) -> Option<Ignition> {
    let mut fields = field.map(found)?;
    // Without a version the rest is still read, to report its faults too.
    let version = fields
        .require("ignition", found)
        .and_then(|field| header(&field, found))
        .unwrap_or(Version::NEWEST);
    let mut config = Ignition::default();
    if let Some(storage) = fields.filled("storage").and_then(|field| field.map(found)) {
        config.entries = storage::read(storage, version, decoded, found);
    }
    if let Some(systemd) = fields.filled("systemd").and_then(|field| field.map(found)) {
        let systemd = systemd::read(systemd, version, object, found);
        config.entries.extend(systemd.drop_ins);
        config.units = systemd.expectations;
    }
    if let Some(passwd) = fields.filled("passwd").and_then(|field| field.map(found)) {
        config.ssh_keys = passwd::read(passwd, object, found);
    }
    fields.finish_allowing_blanks(found);
    refuse_repeated_paths(&config.entries, version, found);
    Some(config)
}

/// Reads the section named `ignition`.
fn header(field: &Field, found: &mut Diagnostics) -> Option<Version> {
    let mut fields = field.map(found)?;
    let version = fields.require("version", found);
    fields.finish_allowing_blanks(found);
    Version::read(&version?, found)
}

fn refuse_repeated_paths(entries: &[Declared], version: Version, found: &mut Diagnostics) {
    let mut by_path = HashMap::new();
    for entry in entries {
        let Some(first) = by_path.insert(&entry.path, entry) else {
            continue;
        };
        // In version 2.2, a second entry is the only way to append to the first.
        let appends_to_first = version == Version::Two
            && matches!(first.body, DeclaredBody::File { .. })
            && matches!(&entry.body, DeclaredBody::File { contents: None, append } if !append.is_empty());
        if !appends_to_first {
            let fault = declared_twice(entry.path.as_str());
            found.push(
                fault
                    .at(&entry.place)
                    .at(&first.place)
                    .help("keep one of the two"),
            );
        }
    }
}
