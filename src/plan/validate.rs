//! The checks that need no node: for `validate`, and for the cluster's controller.

use std::collections::BTreeMap;

use super::{
    paths::{Admitted, PathRules, in_placing_order},
    private::without_private_lines,
};
use crate::{
    base::{Diagnostics, HostPath, Overlay, Place, Planned, Tree},
    kubelet::{self, Rules, Version},
    model::{Body, Rendering},
    unit,
};

/// What is known of the nodes. Where a verdict depends on something unknown, it is a warning.
#[derive(Default)]
pub struct Assumptions<'a> {
    /// The name and the contents of the kubelet's base file.
    pub base_config: Option<(&'a str, &'a [u8])>,
    pub kubelet_version: Option<Version>,
    pub rules: Rules,
}

pub fn validate(rendering: &Rendering, assumptions: &Assumptions, found: &mut Diagnostics) {
    let mut files = Overlay::default();
    let rules = PathRules::new(&files, &kubelet::inspect(&files));
    let mut managed = BTreeMap::new();
    let mut modes = BTreeMap::new();
    let mut findings = Diagnostics::default();
    for (declared, entry) in in_placing_order(rendering) {
        let Admitted {
            physical, drop_in, ..
        } = match rules.admit(&files, declared, &entry.body) {
            Ok(admitted) => admitted,
            Err(fault) => {
                findings.push(entry.origin.blame(fault));
                continue;
            }
        };
        let planned = match &entry.body {
            Body::Folder => Planned::Folder,
            Body::Link { target } => Planned::Link(target.clone()),
            Body::File { contents, append } => Planned::File(
                [contents.as_deref().unwrap_or_default(), append]
                    .concat()
                    .into(),
            ),
        };
        if let (Some(unit), Planned::File(bytes)) = (drop_in, &planned) {
            let faults = unit::check_drop_in(&physical, &unit, bytes).into_iter();
            findings.extend(
                faults
                    .chain(unit::check_without_unit(&physical, &unit, bytes))
                    .map(|f| entry.origin.blame(f)),
            );
        }
        if planned != Planned::Folder {
            managed.insert(physical.clone(), entry.origin.clone());
        }
        modes.extend(entry.mode.map(|mode| (physical.clone(), mode)));
        files.put(physical, planned);
    }
    let Assumptions {
        base_config,
        kubelet_version,
        rules,
    } = assumptions;
    kubelet::validate(
        &files,
        &managed,
        *base_config,
        *kubelet_version,
        rules,
        &mut findings,
    );
    let physical = |place: &Place| {
        (&files as &dyn Tree)
            .resolve(&HostPath::new(&place.file).ok()?)
            .ok()
    };
    found.extend(without_private_lines(findings, |place| {
        modes.get(&physical(place)?).copied()
    }));
}
