//! What the node knows to have no effect, for the cluster to show on the objects. Pure.

use std::collections::{BTreeMap, BTreeSet};

use mcfgd_core::{base::text, model::WithoutEffect};

use super::Sight;

pub fn by_object(sight: &Sight) -> WithoutEffect {
    let ledger = sight.ledger;
    let mut sentences = BTreeMap::<&str, Vec<String>>::new();
    for warning in sight
        .outlook
        .iter()
        .flat_map(|outlook| outlook.found.warnings())
    {
        let files = warning
            .without_effect
            .iter()
            .filter_map(|path| ledger.owned.get(path));
        // A file that is not there to be patched has no owner.
        let patches = warning
            .without_effect
            .iter()
            .flat_map(|path| ledger.rendering.patches_of(path));
        let objects = files
            .map(|owned| &owned.claim.object)
            .chain(patches.map(|patch| &patch.origin.object));
        for object in BTreeSet::from_iter(objects) {
            sentences
                .entry(object)
                .or_default()
                .push(warning.message.clone());
        }
    }
    let mut inactive = BTreeMap::<&str, Vec<_>>::new();
    for (path, owned) in &ledger.owned {
        if sight.is_awaited(path) || sight.lacks_policy(path) {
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
