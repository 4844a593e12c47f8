//! The kubelet of one view, with its configuration merged by the rules of the node's release.

use std::borrow::Cow;

use mcfgd_core::base::{Diagnostic, Place, Tree};

use super::{
    effective::Config,
    merge::{Base, Layers},
};
use crate::kubelet::{
    discovery::{facts::Facts, setup::Kubelet, version::Release},
    review::view::View,
    schema::{flags, key::Key},
    startup::{problem::Consequence, rules::Surroundings, run::Checker},
};

pub struct Merged<'a> {
    pub tree: &'a dyn Tree,
    pub kubelet: &'a Kubelet,
    pub layers: &'a Layers,
    pub config: Cow<'a, Config>,
}

impl<'a> Merged<'a> {
    pub fn new(View { tree, kubelet }: View<'a>, release: Release) -> Self {
        let config = if kubelet.config.release == release {
            Cow::Borrowed(&kubelet.config)
        } else {
            Cow::Owned(kubelet.layers.merge(release))
        };
        Self {
            tree,
            kubelet,
            layers: &kubelet.layers,
            config,
        }
    }

    /// The same kubelet with the layers of `guess`, if there is one.
    pub(crate) fn or_guess(&'a self, guess: Option<&'a Layers>) -> Self {
        let config = match guess {
            Some(layers) => Cow::Owned(layers.merge(self.config.release)),
            None => Cow::Borrowed(&*self.config),
        };
        Self {
            layers: guess.unwrap_or(self.layers),
            config,
            ..*self
        }
    }

    /// Everything that is wrong, except what is wrong with a managed snippet on its own. Where several keys make a
    /// problem together, one of the `changed` gets the blame.
    pub(crate) fn problems(
        &self,
        checker: Checker,
        facts: &Facts,
        changed: &[Key],
    ) -> Vec<Diagnostic> {
        let Ok(command) = &self.kubelet.command else {
            return Vec::new();
        };
        let owners = checker.owners;
        let layers = self.layers;
        let mut found = Vec::new();
        for flag in &command.flags {
            if let Some(problem) = flags::check(flag, self.config.release) {
                let place = Place::whole(flag.file.as_str());
                found.push(owners.blame(&flag.file, problem.diagnostic().at(&place)));
            }
        }
        let unmanaged = layers
            .snippets()
            .iter()
            .filter(|snippet| !owners.is_managed(&snippet.path));
        for file in layers.base_file().into_iter().chain(unmanaged) {
            found.extend(file.load_errors.clone());
        }
        if let (Base::Unknown, Some(path)) = (&layers.base, &command.base) {
            let error = Diagnostic::error(format!(
                "the kubelet would not start: its --config, {path}, is not there"
            ));
            found.push(error.at(&command.place).help(format!(
                "on a node that has not joined yet, {} writes it",
                self.kubelet.distribution.name
            )));
            found.extend(checker.without_base(layers, &self.config));
            return found;
        }
        let node = Surroundings {
            tree: self.tree,
            facts,
            command,
        };
        for mut problem in checker.merged(layers, &self.config, Some(&node)) {
            problem
                .keys
                .sort_by_key(|key| !changed.iter().any(|other| other.overlaps(key)));
            let is_gate_name =
                problem.is_in_name && problem.keys.iter().all(|key| key.top() == "featureGates");
            let is_harmless = is_gate_name && self.kubelet.distribution.ignores_unknown_gates;
            if problem.consequence != Consequence::Ignored && !is_harmless {
                found.push(owners.locate(layers, &problem.keys, problem.diagnostic()));
            }
        }
        found
    }
}
