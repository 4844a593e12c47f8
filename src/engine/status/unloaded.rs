//! The files that keep a canary from passing. Pure.

use std::collections::BTreeMap;

use mcfgd_analysis::plan::policy_for;
use mcfgd_core::{
    base::HostPath,
    model::{Action, Unloaded},
    stored::{Ledger, State},
};

/// Those that wait for a unit's next start, unless a policy of `None` accepts that.
pub fn files(state: &State, ledger: &Ledger) -> Vec<Unloaded> {
    let is_accepted = |declared: &HostPath| {
        let owned = ledger
            .owned
            .iter()
            .find(|(_, owned)| owned.claim.declared == *declared);
        let policy = owned
            .and_then(|(path, owned)| policy_for(&ledger.rendering.policies, path, &owned.claim));
        policy.is_some_and(|policy| policy.actions == [Action::None])
    };
    let readers = state
        .proof
        .awaited()
        .into_iter()
        .flat_map(|awaited| &awaited.readers);
    let units = BTreeMap::from_iter(
        readers.flat_map(|(unit, reader)| reader.paths.iter().map(move |path| (path, unit))),
    );
    let untried = units.into_iter().filter(|(path, _)| !is_accepted(path));
    untried
        .map(|(path, unit)| Unloaded {
            path: path.clone(),
            unit: unit.clone(),
        })
        .collect()
}
