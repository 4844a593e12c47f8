//! A MachineConfig's `spec.config`.

use std::collections::HashMap;

use super::{
    Declared, DeclaredBody, MachineConfig,
    refuse::{USE_THE_IMAGE, refuse},
    source::Budget,
    storage::{self, List},
};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath, text::brief},
    model::{Origin, UnitExpectation},
    unit,
    yaml::{Field, Fields},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// 2.2.
    Two,
    /// With its minor number.
    Three(u8),
}

impl Version {
    const NEWEST: Self = Self::Three(6);

    pub fn has_special_bits(self) -> bool {
        matches!(self, Self::Three(6..))
    }
}

/// What the reading of one config carries along.
pub struct Reader<'a> {
    pub version: Version,
    pub budget: &'a mut Budget,
    object: &'a str,
    config: MachineConfig,
}

pub fn read(
    field: &Field,
    object: &str,
    budget: &mut Budget,
    found: &mut Diagnostics,
) -> Option<MachineConfig> {
    let mut fields = field.map(found)?;
    // Without a version the rest is still read, to report its faults too.
    let version = fields
        .require("ignition", found)
        .and_then(|field| header(&field, found))
        .unwrap_or(Version::NEWEST);
    let mut reader = Reader {
        version,
        budget,
        object,
        config: MachineConfig::default(),
    };
    if let Some(storage) = fields.filled("storage").and_then(|field| field.map(found)) {
        reader.storage(storage, found);
    }
    if let Some(mut systemd) = fields.filled("systemd").and_then(|field| field.map(found)) {
        for unit in systemd.list("units", found) {
            reader.unit(&unit, found);
        }
        systemd.finish_allowing_blanks(found);
    }
    refuse(
        &mut fields,
        &["passwd"],
        "mcfgd manages no users, groups or SSH keys: remove it",
        found,
    );
    refuse(
        &mut fields,
        &["networkd"],
        "declare the files in /etc/systemd/network under `storage.files`",
        found,
    );
    refuse(&mut fields, &["kernelArguments"], USE_THE_IMAGE, found);
    fields.finish_allowing_blanks(found);
    reader.refuse_repeats(found);
    Some(reader.config)
}

fn header(field: &Field, found: &mut Diagnostics) -> Option<Version> {
    let mut fields = field.map(found)?;
    let version = fields.require("version", found);
    refuse(
        &mut fields,
        &["config"],
        "put the other config in a MachineConfig of its own",
        found,
    );
    refuse(
        &mut fields,
        &["proxy", "security", "timeouts"],
        "mcfgd fetches nothing: remove it",
        found,
    );
    fields.finish_allowing_blanks(found);
    let field = version?;
    match field.node.as_str().map(str::as_bytes) {
        Some(b"2.2.0") => Some(Version::Two),
        Some([b'3', b'.', minor @ b'0'..=b'6', b'.', b'0']) => Some(Version::Three(minor - b'0')),
        _ => {
            let remedy = "write 2.2.0 or one of 3.0.0 to 3.6.0, with all three numbers";
            found.push(
                field
                    .error("is not a supported version of Ignition")
                    .help(remedy),
            );
            None
        }
    }
}

impl Reader<'_> {
    fn storage(&mut self, mut fields: Fields, found: &mut Diagnostics) {
        for (key, list) in [
            ("files", List::Files),
            ("directories", List::Directories),
            ("links", List::Links),
        ] {
            for field in fields.list(key, found) {
                let entry = storage::entry(&field, list, self, found);
                self.config.entries.extend(entry);
            }
        }
        let remedy =
            "mcfgd does not touch disks: remove it, and set them up when the node is provisioned";
        refuse(
            &mut fields,
            &["disks", "filesystems", "raid", "luks"],
            remedy,
            found,
        );
        fields.finish_allowing_blanks(found);
    }

    fn unit(&mut self, field: &Field, found: &mut Diagnostics) {
        let Some(mut fields) = field.map(found) else {
            return;
        };
        let name = fields
            .require("name", found)
            .and_then(|field| Some((unit_name(&field, found)?, field)));
        let remedy = "mcfgd never creates or replaces a whole unit: ship it in the OS image, and adjust it by `dropins`";
        refuse(&mut fields, &["contents"], remedy, found);
        let mut enabled = fields
            .filled("enabled")
            .and_then(|field| field.boolean(found));
        if self.version == Version::Two {
            // The older spelling, in which false says nothing.
            enabled = enabled.or(fields
                .filled("enable")
                .and_then(|field| field.boolean(found))
                .filter(|on| *on));
        }
        let masked = fields.filled("mask").and_then(|field| field.boolean(found));
        for field in fields.list("dropins", found) {
            self.config.entries.extend(drop_in(
                &field,
                name.as_ref().map(|(name, _)| *name),
                found,
            ));
        }
        fields.finish_allowing_blanks(found);
        if let Some((name, field)) = name.filter(|_| enabled.is_some() || masked.is_some()) {
            let origin = Origin {
                object: self.object.to_owned(),
                place: Some(field.node.place.clone()),
            };
            self.config.units.push((
                name.to_owned(),
                UnitExpectation {
                    enabled,
                    masked,
                    origin,
                },
            ));
        }
    }

    fn refuse_repeats(&self, found: &mut Diagnostics) {
        let twice =
            |name: &str| Diagnostic::error(format!("{name} is declared twice in one object"));
        let mut paths = HashMap::new();
        for entry in &self.config.entries {
            // In 2.2 a second entry is the only way to append to the first.
            let appends = self.version == Version::Two
                && matches!(&entry.body, DeclaredBody::File { contents: None, append } if !append.is_empty());
            if let Some(first) = paths.insert(&entry.path, entry)
                && !(appends && matches!(first.body, DeclaredBody::File { .. }))
            {
                found.push(
                    twice(entry.path.as_str())
                        .at(&entry.place)
                        .at(&first.place)
                        .help("keep one of the two"),
                );
            }
        }
        let mut units = HashMap::new();
        for (name, unit) in &self.config.units {
            if let Some(first) = units.insert(name, unit.origin.place.as_ref()) {
                found.push(
                    twice(name)
                        .at(unit.origin.place.as_ref())
                        .at(first)
                        .help("join the two entries"),
                );
            }
        }
    }
}

pub fn unit_name<'a>(field: &Field<'a>, found: &mut Diagnostics) -> Option<&'a str> {
    let name = field.string(found)?;
    let remedy = "give the unit's full name, such as kubelet.service";
    unit::check_name(name)
        .map_err(|cause| {
            found.push(
                field
                    .error(format!("is not a unit's name: {cause}"))
                    .help(remedy),
            )
        })
        .ok()
        .map(|()| name)
}

fn drop_in(field: &Field, unit: Option<&str>, found: &mut Diagnostics) -> Option<Declared> {
    let mut fields = field.map(found)?;
    let (name, contents) = (fields.require("name", found), fields.take("contents"));
    fields.finish_allowing_blanks(found);
    if contents.is_none() {
        found.push(
            field
                .warning("has no `contents`, so no file is written")
                .help("an empty file is `contents: ''`"),
        );
    }
    let contents = contents.and_then(|field| field.string(found));
    let field = name?;
    let name = field.string(found)?;
    let path = HostPath::new(&format!(
        "/etc/systemd/system/{}.d/{name}",
        unit.unwrap_or_default()
    ));
    let path = match path {
        // systemd passes over hidden files and other suffixes.
        _ if name.contains('/') || name.starts_with('.') || !name.ends_with(".conf") => {
            Err("systemd reads only plain names that end in .conf".to_owned())
        }
        path => path.map_err(|fault| fault.to_string()),
    };
    let remedy = "write a name such as 10-limits.conf";
    let path = path.map_err(|cause| {
        found.push(
            field
                .error(format!("cannot be `{}`: {cause}", brief(name)))
                .help(remedy),
        )
    });
    Some(Declared {
        path: path.ok()?,
        place: field.node.place.clone(),
        body: DeclaredBody::File {
            contents: Some(contents?.into()),
            append: Vec::new(),
        },
        mode: None,
        user: None,
        group: None,
        overwrite: None,
        unit: Some(unit?.to_owned()),
    })
}
