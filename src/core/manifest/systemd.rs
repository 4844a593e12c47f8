//! A config's `systemd.units`: drop-ins, and the state that each unit is expected to be in.

use std::collections::HashMap;

use super::{
    declared::{Declared, DeclaredBody},
    names::unit_name,
    refuse::{declared_twice, refuse},
    version::Version,
};
use crate::{
    base::{Diagnostics, HostPath, text::brief},
    model::{Origin, UnitExpectation},
    yaml::{Field, Fields},
};

#[derive(Default)]
pub struct Systemd {
    pub drop_ins: Vec<Declared>,
    /// By the unit's name.
    pub expectations: Vec<(String, UnitExpectation)>,
}

pub fn read(
    mut fields: Fields,
    version: Version,
    object: &str,
    found: &mut Diagnostics,
) -> Systemd {
    let mut systemd = Systemd::default();
    for unit in fields.list("units", found) {
        systemd.read_unit(&unit, version, object, found);
    }
    fields.finish_allowing_blanks(found);
    systemd.refuse_repeated_units(found);
    systemd
}

impl Systemd {
    fn read_unit(
        &mut self,
        field: &Field,
        version: Version,
        object: &str,
        found: &mut Diagnostics,
    ) {
        let Some(mut fields) = field.map(found) else {
            return;
        };
        let name_field = fields.require("name", found);
        let name = name_field
            .as_ref()
            .and_then(|field| unit_name(field, found));
        let remedy = "mcfgd never creates or replaces a whole unit: ship it in the OS image, and adjust it \
                      by `dropins`; docs/recipes.md shows how drop-ins open a \
                      firewall port and turn a service off";
        refuse(&mut fields, &["contents"], remedy, found);
        let mut flag = |key| fields.filled(key).and_then(|field| field.boolean(found));
        let mut enabled = flag("enabled");
        // In the older spelling, `enable: false` asks for nothing.
        if version == Version::Two && flag("enable") == Some(true) {
            enabled = enabled.or(Some(true));
        }
        let masked = flag("mask");
        for field in fields.list("dropins", found) {
            self.drop_ins
                .extend(drop_in(&field, name.as_deref(), found));
        }
        fields.finish_allowing_blanks(found);
        if let Some(name) = name
            && (enabled.is_some() || masked.is_some())
        {
            let origin = Origin {
                object: object.to_owned(),
                place: name_field.map(|field| field.node.place.clone()),
            };
            let expectation = UnitExpectation {
                enabled,
                masked,
                origin,
            };
            self.expectations.push((name, expectation));
        }
    }

    fn refuse_repeated_units(&self, found: &mut Diagnostics) {
        let mut places = HashMap::new();
        for (name, expectation) in &self.expectations {
            let place = expectation.origin.place.as_ref();
            if let Some(first) = places.insert(name, place) {
                found.push(
                    declared_twice(name)
                        .at(place)
                        .at(first)
                        .help("join the two entries"),
                );
            }
        }
    }
}

/// `unit` is `None` if its name has a fault. The drop-in is then read only for its own faults.
fn drop_in(field: &Field, unit: Option<&str>, found: &mut Diagnostics) -> Option<Declared> {
    let mut fields = field.map(found)?;
    let name_field = fields.require("name", found);
    let contents = fields.take("contents");
    fields.finish_allowing_blanks(found);
    if contents.is_none() {
        let warning = field.warning("has no `contents`, so no file is written");
        found.push(warning.help("an empty file is `contents: ''`"));
    }
    let contents = contents.and_then(|field| field.string(found));
    let name_field = name_field?;
    let name = name_field.string(found)?;
    let path = drop_in_path(unit.unwrap_or_default(), name).map_err(|cause| {
        name_field
            .error(format!("cannot be `{}`: {cause}", brief(name)))
            .help("write a name such as 10-limits.conf")
    });
    Some(Declared {
        path: found.record(path)?,
        place: name_field.node.place.clone(),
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

fn drop_in_path(unit: &str, name: &str) -> Result<HostPath, String> {
    if name.contains('/') || name.starts_with('.') || !name.ends_with(".conf") {
        return Err("systemd reads only plain names that end in .conf".to_owned());
    }
    HostPath::new(&format!("/etc/systemd/system/{unit}.d/{name}"))
        .map_err(|cause| cause.to_string())
}
