//! Checks on drop-ins, and on what manifests expect of units.

use std::collections::BTreeMap;

use mcfgd_core::{
    base::{Diagnostic, Diagnostics, HostPath, Tree},
    model::{Rendering, UnitExpectation},
    unit::{self, InstallState, Wish},
};

use crate::plan::{Cause, Draft, disruption::switches::ESSENTIAL};

const USE_CONVERT: &str = "mcfgd never writes or deletes the links that enable or mask a unit; \
                           `mcfgd convert FILE` turns `enabled: true` and `mask: true` into drop-ins that do the same";

/// With no node, it is not known whether a unit is in the state that a manifest expects. Few are masked.
pub fn warn_of_expectations(rendering: &Rendering, found: &mut Diagnostics) {
    for (name, expectation) in &rendering.units {
        let field = match (expectation.enabled, expectation.masked) {
            (_, Some(true)) => "mask: true".to_owned(),
            (Some(wanted), _) => format!("enabled: {wanted}"),
            _ => continue,
        };
        let warning = Diagnostic::warning(format!(
            "`{field}` is not acted on, so a node refuses it unless {name} is in that state already"
        ));
        found.push(expectation.origin.blame(warning.help(USE_CONVERT)));
    }
}

/// Refuses a drop-in that turns off a unit which the node needs. That would show only at the unit's next start.
pub fn check_stays_on(path: &HostPath, bytes: &[u8], kubelet_unit: &str) -> Option<Diagnostic> {
    let is_needed = |name: &str| name == kubelet_unit || ESSENTIAL.contains(&name);
    let mut wishes = unit::wishes(path, bytes).into_iter();
    let (name, _) = wishes.find(|(name, wish)| *wish == Wish::Off && is_needed(name))?;
    let error = Diagnostic::error(format!(
        "{path} would keep {name} from starting, and the node needs it"
    ));
    Some(error.help("remove the mask"))
}

impl Draft<'_> {
    pub(crate) fn check_units(&mut self, found: &mut Diagnostics) {
        let mut units = BTreeMap::new();
        for change in self
            .changes
            .iter()
            .filter(|change| change.cause == Cause::Desired)
        {
            let Some(unit) = &change.drop_in else {
                continue;
            };
            let path = &change.step.path;
            let Some(wanted) = self.layout.wanted.get(path) else {
                units
                    .entry(unit)
                    .or_insert_with(|| change.claim.object.clone().into());
                continue;
            };
            units.insert(unit, wanted.origin.clone());
            // Through the tree, as the drop-in may be a link; one to /dev/null has nothing to check.
            if let Ok(Some(bytes)) = self.layout.tree().read(path) {
                found.extend(
                    unit::check_drop_in(path, unit, &bytes)
                        .into_iter()
                        .chain(unit::check_against_release(
                            self.layout.tree(),
                            path,
                            &bytes,
                        ))
                        .chain(check_stays_on(path, &bytes, self.kubelet.unit()))
                        .map(|fault| wanted.origin.blame(fault)),
                );
            }
        }
        for (unit, origin) in units {
            let new = unit::check_merged_change(self.before(), self.layout.tree(), unit);
            found.extend(new.into_iter().map(|fault| origin.blame(fault)));
        }
        for (name, expectation) in &self.desired.units {
            if let Err(fault) = check_expectation(self.layout.tree(), name, expectation) {
                let applied = self.context.ledger.rendering.units.get(name) == Some(expectation);
                let fault = expectation.origin.blame(fault);
                if applied {
                    self.standing.push(fault);
                } else {
                    found.push(fault);
                }
            }
        }
    }
}

fn check_expectation(
    tree: &dyn Tree,
    name: &str,
    expectation: &UnitExpectation,
) -> Result<(), Diagnostic> {
    let state = unit::install_state(tree, name);
    let state = state
        .map_err(|cause| Diagnostic::error(format!("cannot read the unit {name}: {cause}")))?;
    // A static unit is as enabled, and as disabled, as it can be.
    let enabled =
        |wanted| state == InstallState::Static || (state == InstallState::Enabled) == wanted;
    let field = match (expectation.enabled, expectation.masked) {
        (_, Some(wanted)) if (state == InstallState::Masked) != wanted => format!("mask: {wanted}"),
        (Some(wanted), _) if !enabled(wanted) => format!("enabled: {wanted}"),
        _ => return Ok(()),
    };
    let state = format!("{state:?}").to_lowercase();
    Err(Diagnostic::error(format!(
        "`{field}` is refused: {name} is {state} on this node"
    ))
    .help(USE_CONVERT))
}
