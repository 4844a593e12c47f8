//! What the refusals in several parts of a manifest share, such as of a field that only other tools act on.

use crate::{base::Diagnostic, yaml::Shape};

pub const USE_THE_IMAGE: &str =
    "mcfgd changes single files only: remove it, and make this change in the OS image";
pub const FETCHES_NOTHING: &str = "mcfgd fetches nothing: remove it";

pub fn empty_string() -> Shape {
    Shape::string("Not supported; must be empty.").max(0)
}

pub fn empty_list() -> Shape {
    let item = Shape::any("").keeping_unknown_fields();
    Shape::list("Not supported; must be empty.", item).max(0)
}

pub fn empty_map() -> Shape {
    Shape::map("Not supported; the controller refuses anything but empty values in it.")
        .keeping_unknown_fields()
}

pub fn only_false() -> Shape {
    Shape::boolean("Not supported; must be false.").only([false])
}

pub fn declared_twice(name: &str) -> Diagnostic {
    Diagnostic::error(format!("{name} is declared twice in one object"))
}
