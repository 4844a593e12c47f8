//! What the node knows to have no effect, for the cluster to show on the objects. Pure.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{
    base::{Diagnostics, HostPath, text},
    model::WithoutEffect,
    stored::{Ledger, State},
};

/// `found` has the diagnostics of the latest plan, and `snippets` are those that the kubelet reads.
pub fn by_object(
    state: &State,
    ledger: &Ledger,
    found: Option<&Diagnostics>,
    snippets: &[HostPath],
) -> WithoutEffect {
    let mut sentences = BTreeMap::<&str, Vec<String>>::new();
    for warning in found.into_iter().flat_map(Diagnostics::warnings) {
        let files = warning
            .without_effect
            .iter()
            .filter_map(|path| ledger.owned.get(path));
        for object in BTreeSet::from_iter(files.map(|owned| &owned.claim.object)) {
            sentences
                .entry(object)
                .or_default()
                .push(warning.message.clone());
        }
    }
    let mut inactive = BTreeMap::<&str, Vec<_>>::new();
    for (path, owned) in &ledger.owned {
        let awaits_kubelet = state
            .deferred
            .as_ref()
            .is_some_and(|deferred| deferred.undo.contains_key(&owned.claim.declared));
        // A snippet with no policy is active once the kubelet has started again, whatever the cause.
        if awaits_kubelet || (ledger.inactive.contains_key(path) && !snippets.contains(path)) {
            inactive.entry(&owned.claim.object).or_default().push(path);
        }
    }
    for (object, paths) in inactive {
        let sentence = format!("no policy restarted anything for {}", text::list(paths));
        sentences.entry(object).or_default().push(sentence);
    }
    let joined = sentences
        .into_iter()
        .map(|(object, sentences)| (object.to_owned(), sentences.join("; ")));
    BTreeMap::from_iter(joined).into()
}
