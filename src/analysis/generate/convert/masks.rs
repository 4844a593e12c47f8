//! The units that the sources mask. One source's `mask: false` may undo another's mask.

use std::collections::BTreeSet;

use mcfgd_core::{
    render::serves,
    yaml::{Element, Value},
};

use super::{edit, units::unit_name};

/// Each role with a unit that is masked for it.
#[derive(Default)]
pub struct Masks(Vec<(String, String)>);

impl Masks {
    pub fn add(&mut self, source: &Element, role: &str) {
        let pair = |unit: &Element| Some((role.to_owned(), unit_name(unit)?.to_owned()));
        self.0.extend(masked_in(source).filter_map(pair));
    }

    /// The units that are masked on some of the nodes that `role` reaches.
    pub fn seen_by(&self, role: &str) -> BTreeSet<&str> {
        let masks = self.0.iter();
        let near = masks.filter(|(other, _)| serves(other, role) || serves(role, other));
        near.map(|(_, unit)| unit.as_str()).collect()
    }
}

/// The entries with `mask: true` in a MachineConfig, or in a Butane or Ignition config.
pub fn masked_in(source: &Element) -> impl Iterator<Item = &Element> {
    let config = edit::get(source, &["spec", "config"]).unwrap_or(source);
    let units = match edit::get(config, &["systemd", "units"]).map(|it| &it.value) {
        Some(Value::List(units)) => units.as_slice(),
        _ => &[],
    };
    units
        .iter()
        .filter(|unit| edit::flag(unit, "mask") == Some(true))
}
