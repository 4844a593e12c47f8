//! Runs a check when the kubelet's release is not known.

use std::collections::BTreeSet;

use mcfgd_core::base::Diagnostic;

use super::problem::as_warning;
use crate::kubelet::discovery::version::{ASSUMED, EXPECTED, NEXT, Release};

struct Finding {
    diagnostic: Diagnostic,
    /// The releases on which the check gave it, in order.
    releases: Vec<Release>,
}

impl Finding {
    fn is_on_all(&self) -> bool {
        self.releases.len() == EXPECTED.count()
    }
}

/// Runs `check` for each expected release. An error on only some of them becomes a warning that names them, unless
/// every release has one such error or another.
pub fn on_all(check: impl Fn(Release) -> Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut findings: Vec<Finding> = Vec::new();
    for release in EXPECTED {
        for diagnostic in check(release) {
            match findings
                .iter_mut()
                .find(|seen| seen.diagnostic == diagnostic)
            {
                Some(seen) => seen.releases.push(release),
                None => findings.push(Finding {
                    diagnostic,
                    releases: vec![release],
                }),
            }
        }
    }
    let errors = || {
        findings
            .iter()
            .filter(|finding| finding.diagnostic.is_error())
    };
    let failing = errors()
        .filter(|error| !error.is_on_all())
        .flat_map(|error| &error.releases);
    let fails_on_all = BTreeSet::from_iter(failing).len() == EXPECTED.count();

    let mut found = Vec::new();
    for finding in &findings {
        let diagnostic = &finding.diagnostic;
        if finding.is_on_all() {
            found.push(diagnostic.clone());
            continue;
        }
        // Every gate gets a warning on the next release. With no sign that a node runs it, that would be noise.
        if !diagnostic.is_error() && finding.releases == [NEXT] {
            continue;
        }
        // An error on some releases says more than a warning about the same place on others.
        if !diagnostic.is_error()
            && errors().any(|error| error.diagnostic.places == diagnostic.places)
        {
            continue;
        }
        let mut conditional = as_warning(
            diagnostic.clone(),
            &format!("on {}", describe(&finding.releases)),
        );
        if fails_on_all {
            conditional.severity = diagnostic.severity;
        }
        found.push(conditional);
    }
    found
}

/// Runs `check` for the assumed release. An error becomes a warning if some later release finds nothing at its place.
pub fn on_assumed(check: impl Fn(Release) -> Vec<Diagnostic>) -> Vec<Diagnostic> {
    let found = check(ASSUMED);
    if found.is_empty() {
        return found;
    }
    let later = Vec::from_iter((ASSUMED + 1..=NEXT).map(&check));
    let soften = |diagnostic: Diagnostic| {
        let passes =
            |found: &Vec<Diagnostic>| found.iter().all(|other| other.places != diagnostic.places);
        if diagnostic.is_error() && later.iter().any(passes) {
            as_warning(diagnostic, &format!("on 1.{ASSUMED}"))
        } else {
            diagnostic
        }
    };
    found.into_iter().map(soften).collect()
}

/// "1.30 to 1.33", or "1.30, 1.32".
fn describe(releases: &[Release]) -> String {
    match releases {
        [first, .., last] if (last - first) as usize == releases.len() - 1 => {
            format!("1.{first} to 1.{last}")
        }
        _ => Vec::from_iter(releases.iter().map(|release| format!("1.{release}"))).join(", "),
    }
}
