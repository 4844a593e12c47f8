//! The fields that name a path, a unit or an account.

use crate::{
    base::{Diagnostics, HostPath, text::brief},
    unit,
    yaml::{Field, Shape},
};

/// The longest path that the cost budget of the CEL rules allows.
const LONGEST_PATH: usize = 512;

pub fn path_shape(description: &'static str) -> Shape {
    Shape::string(description).max(LONGEST_PATH).rule(
        "self.startsWith('/') && !self.matches('/[.]{0,2}(/|$)')",
        "must be absolute, with no '.', '..', doubled slash or trailing slash",
    )
}

pub fn unit_name_shape() -> Shape {
    Shape::string("The unit's name, as in `kubelet.service`.").max(255)
}

pub fn host_path(field: &Field, found: &mut Diagnostics) -> Option<HostPath> {
    let text = field.string(found)?;
    found.record(HostPath::new(text).map_err(|cause| {
        field
            .error(format!("cannot be `{}`: {cause}", brief(text)))
            .help("write the full path from `/`, with single slashes between plain names")
    }))
}

pub fn unit_name(field: &Field, found: &mut Diagnostics) -> Option<String> {
    let name = field.string(found)?;
    found.record(unit::check_name(name).map_err(|cause| {
        field
            .error(format!("is not a unit's name: {cause}"))
            .help("give the unit's full name, such as kubelet.service")
    }))?;
    Some(name.to_owned())
}

pub fn account_name(field: &Field, found: &mut Diagnostics) -> Option<String> {
    let name = field.string(found)?;
    if name.is_empty() || name.contains(|c: char| c == ':' || c.is_whitespace() || c.is_control()) {
        let fault = field.error("is not an account's name");
        found.push(fault.help("give one name, with no colon or space"));
        return None;
    }
    Some(name.to_owned())
}
