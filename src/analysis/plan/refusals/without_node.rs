//! The checks that need no node: for `validate`, and for the cluster's controller.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Overlay, Place, Planned, Tree},
    model::{Body, Censor, Entry, KUBELET_UNIT, NodeValues, Rendering},
    unit,
};

use super::{
    contents::{Waiver, apply_waiver, extent, waive_snippet_errors},
    paths::{Admitted, PathRules, in_placing_order},
    private::without_private_lines,
    units::{check_stays_on, warn_of_expectations},
};
use crate::{
    checks::{Candidate, Checker, Extent},
    kubelet::{self, Rules, Version},
    plan::files::{file_patches, layout::FILE_MODE},
};

/// What is known of the nodes. Where a verdict depends on something unknown, it is a warning.
#[derive(Clone, Default)]
pub struct Assumptions<'a> {
    /// The name and the contents of the kubelet's base file.
    pub base_config: Option<(&'a str, &'a [u8])>,
    pub kubelet_version: Option<Version>,
    pub rules: Rules,
    /// The renderings that nodes have already. The content checks only warn of a file that one of them has too.
    pub in_use: Vec<&'a Rendering>,
    /// One node's values for the templates.
    pub node: Option<&'a NodeValues>,
}

/// An entry whose path is allowed.
struct Placed<'a> {
    declared: &'a HostPath,
    entry: &'a Entry,
}

pub fn validate(rendering: &Rendering, assumptions: &Assumptions, found: &mut Diagnostics) {
    let mut findings = Diagnostics::default();
    let has_templates = rendering.has_templates();
    match assumptions.node.filter(|_| has_templates) {
        Some(values) => {
            let mut filled = rendering.clone();
            findings.record(filled.fill_templates(values));
            check(&filled, assumptions, &mut findings);
        }
        None => {
            check(rendering, assumptions, &mut findings);
            if has_templates {
                findings.extend(check_with_samples(rendering, assumptions));
            }
        }
    }
    found.extend(Censor::of([rendering]).diagnostics(findings));
}

/// The findings on those lines of the templates that have no placeholder. Even they may depend on a value, so they
/// are only warnings.
fn check_with_samples(rendering: &Rendering, assumptions: &Assumptions) -> Vec<Diagnostic> {
    let mut findings = Diagnostics::default();
    let mut filled = rendering.clone();
    findings.record(filled.fill_templates(&NodeValues::samples(&rendering.placeholders())));
    check(&filled, assumptions, &mut findings);
    let line_at = |place: &Place| {
        let entry = rendering.entries.get(&HostPath::new(&place.file).ok()?)?;
        let mut lines = entry.template()?.split('\n');
        lines.nth((place.line as usize).checked_sub(1)?)
    };
    let is_on_a_plain_line = |finding: &Diagnostic| {
        let line = finding.places.first().and_then(line_at);
        line.is_some_and(|line| !line.contains("{{"))
    };
    let findings = findings.into_iter().filter(is_on_a_plain_line);
    findings.map(Diagnostic::into_warning).collect()
}

/// Of a file whose contents are not known, only the path is checked.
fn check(rendering: &Rendering, assumptions: &Assumptions, found: &mut Diagnostics) {
    let mut findings = Diagnostics::default();
    let mut files = Overlay::default();
    let placed = place(rendering, &mut files, &mut findings);
    let leaves = placed
        .iter()
        .filter(|(_, placed)| placed.entry.body != Body::Folder);
    let managed = leaves
        .map(|(physical, placed)| (physical.clone(), placed.entry.origin.clone()))
        .collect();
    kubelet::validate(
        &files,
        &managed,
        assumptions.base_config,
        assumptions.kubelet_version,
        &assumptions.rules,
        &mut findings,
    );
    let tree: &dyn Tree = &files;
    let mode_of = |place: &Place| {
        let physical = tree.resolve(&HostPath::new(&place.file).ok()?).ok()?;
        placed.get(&physical)?.entry.mode
    };
    found.extend(without_private_lines(
        waive_snippet_errors(rendering, findings),
        mode_of,
    ));

    warn_of_expectations(rendering, found);

    let kubelet = kubelet::inspect(tree);
    let rules = PathRules::new(tree, &kubelet);
    for patch in &rendering.file_patches {
        let fault = file_patches::admit(&rules, tree, &kubelet, &patch.path).err();
        found.extend(fault.map(|fault| patch.origin.blame(fault)));
    }
    let checker = Checker::new(tree, &kubelet, jiff::Timestamp::now());
    for (physical, Placed { declared, entry }) in &placed {
        let (Some(extent), Ok(bytes)) =
            (extent(&entry.body, Extent::Fragment), tree.bytes(physical))
        else {
            continue;
        };
        let candidate = Candidate {
            declared,
            physical,
            bytes: &bytes,
            mode: entry.mode.unwrap_or(FILE_MODE),
            extent,
            original: None,
        };
        for finding in checker.check(&candidate) {
            let waiver = Waiver::of(rendering, declared, &assumptions.in_use);
            found.push(entry.origin.blame(apply_waiver(finding, waiver)));
        }
    }
}

/// Puts the rendering's entries into `files`, and checks their paths and the drop-ins. Returns them by physical path.
fn place<'a>(
    rendering: &'a Rendering,
    files: &mut Overlay,
    found: &mut Diagnostics,
) -> BTreeMap<HostPath, Placed<'a>> {
    let rules = PathRules::new(files, &kubelet::inspect(files));
    let mut placed = BTreeMap::new();
    for (declared, entry) in in_placing_order(rendering) {
        let admitted = rules.admit(files, declared, &entry.body);
        let Some(Admitted {
            physical, drop_in, ..
        }) = found.record(admitted.map_err(|fault| entry.origin.blame(fault)))
        else {
            continue;
        };
        if entry.is_unfilled() {
            continue;
        }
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
            let faults = unit::check_drop_in(&physical, &unit, bytes)
                .into_iter()
                .chain(unit::check_without_unit(&physical, &unit, bytes))
                .chain(check_stays_on(&physical, bytes, KUBELET_UNIT));
            found.extend(faults.map(|fault| entry.origin.blame(fault)));
        }
        files.put(physical.clone(), planned);
        placed.insert(physical, Placed { declared, entry });
    }
    placed
}
