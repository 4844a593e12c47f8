//! The fields that name a path, a unit or an account.

use crate::{
    base::{
        Diagnostic, Diagnostics, HostPath,
        text::{brief, invisible_name, is_invisible},
    },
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
    found.extend(path_slip(field, text));
    found.record(HostPath::new(text).map_err(|cause| {
        field
            .error(format!("cannot be `{}`: {cause}", brief(text)))
            .help("write the full path from `/`, with single slashes between plain names")
    }))
}

/// For a path that looks like another one.
pub fn path_slip(field: &Field, path: &str) -> Option<Diagnostic> {
    let has_outer_space = |name: &str| name.starts_with(' ') || name.ends_with(' ');
    let what = match path.chars().find(|c| is_invisible(*c)) {
        Some(c) => invisible_name(c),
        None if path.split('/').any(has_outer_space) => {
            "a space at the start or end of a name".to_owned()
        }
        None => return None,
    };
    let fault = field.error(format!(
        "has {what}, so it is not the path that it seems to be"
    ));
    Some(fault.help("remove that character").slip())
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
