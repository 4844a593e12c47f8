//! Runs the checks on a snippet or on a merged configuration, under the operator's rules for keys.

use mcfgd_core::base::{Diagnostic, Diagnostics};
use serde_json::Value;

use super::{
    gates,
    problem::{Consequence, Problem, as_warning},
    rules, values,
};
use crate::kubelet::{
    config::{
        document::Document,
        effective::Config,
        merge::{Layers, Source},
        merge_before_1_32,
    },
    discovery::version::Release,
    review::{key_rules::Rules, owners::Owners},
    schema::key::Key,
};

#[derive(Clone, Copy)]
pub struct Checker<'a> {
    pub owners: Owners<'a>,
    pub rules: &'a Rules,
}

impl Checker<'_> {
    /// All that is wrong with a managed snippet on its own, whether or not a later one would cover it up.
    pub fn snippet(&self, snippet: &Document, release: Release) -> Vec<Diagnostic> {
        let mut found = snippet.load_errors.clone();
        found.extend(snippet.second_document.iter().map(|place| {
            Diagnostic::error("the kubelet would ignore every document after the first")
                .at(place)
                .help("merge the documents, or give each a file of its own")
        }));
        let mut refused = Vec::new();
        for (key, _) in Key::default().leaves(&snippet.settings) {
            if refused.len() < Diagnostics::MOST
                && let Some(protected) = self.rules.protects(&key)
            {
                let error = Diagnostic::error(format!(
                    "`{protected}` is managed by the platform, and a snippet cannot name it"
                ));
                found.push(
                    error
                        .at(&snippet.place(&key))
                        .help("remove it, and change it where the platform sets it"),
                );
                refused.push(key);
            }
        }
        for problem in [
            self.single_values(&snippet.settings, release),
            merge_before_1_32::check(&snippet.settings, release),
        ]
        .concat()
        {
            if let Some(key) = problem
                .keys
                .first()
                .filter(|key| !refused.iter().any(|other| other.overlaps(key)))
            {
                found.push(problem.diagnostic().at(&snippet.place(key)));
            }
        }
        found
            .into_iter()
            .map(|diagnostic| self.owners.blame(&snippet.path, diagnostic))
            .collect()
    }

    /// What is wrong with the merged configuration, except what [`snippet`](Self::snippet) reports.
    pub(crate) fn merged(
        &self,
        layers: &Layers,
        config: &Config,
        node: Option<&rules::Surroundings>,
    ) -> Vec<Problem> {
        let single = self.single_values(&config.values, config.release);
        let is_reported = |problem: &Problem| {
            let by_managed_snippet = |key| match layers.source(key) {
                Source::Snippet(snippet) => self.owners.is_managed(&snippet.path),
                _ => false,
            };
            problem.keys.iter().any(by_managed_snippet)
        };
        // A rule across keys says nothing new where one of them is wrong in itself.
        let wrong = Vec::from_iter(
            single
                .iter()
                .filter(|problem| problem.consequence == Consequence::Stops)
                .flat_map(|problem| &problem.keys),
        );
        let mut problems = rules::check(config, node);
        problems.retain(|problem| {
            !problem
                .keys
                .iter()
                .any(|key| wrong.iter().any(|other| other.overlaps(key)))
        });
        problems.retain(|problem| !self.rules.allows(problem));
        problems.truncate(Diagnostics::MOST);
        problems.extend(
            single
                .iter()
                .filter(|problem| !is_reported(problem))
                .cloned(),
        );
        problems
    }

    /// Checks the merged configuration when the base file is not known. A problem that the base file could
    /// correct is only a warning.
    pub(crate) fn without_base(&self, layers: &Layers, config: &Config) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for problem in self.merged(layers, config, None) {
            let diagnostic = self
                .owners
                .locate(layers, &problem.keys, problem.diagnostic());
            if diagnostic.object.is_none() {
                continue;
            }
            let is_default = |key| matches!(layers.source(key), Source::Default);
            if diagnostic.is_error() && problem.keys.iter().any(is_default) {
                found.push(as_warning(
                    diagnostic,
                    "unless the node's base file mends it",
                ));
            } else {
                found.push(diagnostic);
            }
        }
        found
    }

    fn single_values(&self, settings: &Value, release: Release) -> Vec<Problem> {
        let mut problems = values::check(settings, release);
        problems.extend(gates::check_each(&settings["featureGates"], release));
        problems.retain(|problem| !self.rules.allows(problem));
        problems
    }
}
