//! A config's `systemd.units`: drop-ins, and the state that each unit is expected to be in.

use std::collections::HashMap;

use super::{
    declared::{Declared, DeclaredBody},
    names::{unit_name, unit_name_shape},
    refuse::declared_twice,
    version::Version,
};
use crate::{
    base::{Diagnostics, HostPath, text::brief},
    model::{Origin, UnitExpectation},
    yaml::{Field, Fields, Shape},
};

#[derive(Default)]
pub struct Systemd {
    pub drop_ins: Vec<Declared>,
    /// By the unit's name.
    pub expectations: Vec<(String, UnitExpectation)>,
}

pub fn shape() -> Shape {
    let units = Shape::list("Units that the node already has.", unit_shape());
    Shape::map("Drop-ins for systemd's units.").optional("units", units.max(500).keyed_by("name"))
}

fn unit_shape() -> Shape {
    let file_name = Shape::string("The file's name, which ends in `.conf`.")
        .max(255)
        .pattern("^[^/]+[.]conf$");
    let drop_in = Shape::map("")
        .required("name", file_name)
        .required("contents", Shape::string("The drop-in, as plain text."));
    let drop_ins = Shape::list(
        "Each becomes one file in the unit's `.d` folder under /etc/systemd/system.",
        drop_in,
    );
    let state =
        Shape::boolean("Never acted on: a node whose unit is in another state refuses the change.");
    let contents = Shape::string("Not supported; must be empty.").rule(
        "self == ''",
        "mcfgd never creates or replaces a whole unit; use dropins, as docs/recipes.md shows",
    );
    let remedy = "mcfgd never creates or replaces a whole unit: ship it in the OS image, and adjust it by `dropins`; \
                  docs/recipes.md shows how drop-ins open a firewall port and turn a service off";
    Shape::map("")
        .required("name", unit_name_shape())
        .optional("enabled", state.clone())
        .optional("mask", state)
        .optional("dropins", drop_ins.keyed_by("name"))
        .refused(&["contents"], contents, remedy)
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
        mode_slip: None,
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
