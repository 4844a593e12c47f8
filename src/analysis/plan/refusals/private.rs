//! Keeps the lines of private files out of diagnostics.

use mcfgd_core::base::{Diagnostics, Place, is_world_readable};

/// Removes the text from each place whose file is not world-readable, so that no terminal quotes it. `mode` gives
/// the mode of a place's file, or `None` if that is not a file on the node.
pub fn without_private_lines(
    findings: Diagnostics,
    mode: impl Fn(&Place) -> Option<u32>,
) -> Diagnostics {
    let mut safe = Diagnostics::default();
    for mut finding in findings {
        for place in &mut finding.places {
            if place.text.is_some() && mode(place).is_some_and(|mode| !is_world_readable(mode)) {
                place.text = None;
            }
        }
        safe.push(finding);
    }
    safe
}
