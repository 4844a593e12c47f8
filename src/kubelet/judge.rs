//! Turns what is wrong with a kubelet's files into diagnostics that point at whoever wrote them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Rules, checks,
    config::{Config, Layers, Source},
    document::Document,
    fault::{Fault, Harm},
    gates, older,
    schema::Key,
    values,
    version::Release,
};
use crate::{
    base::{Diagnostic, Diagnostics, HostPath, Place, Tree},
    model::Origin,
};

pub type Managed = BTreeMap<HostPath, Origin>;

pub struct Judge<'a> {
    /// The files after the change.
    pub tree: &'a dyn Tree,
    pub managed: &'a Managed,
    pub rules: &'a Rules,
}

impl<'a> Judge<'a> {
    /// The object that supplies the file at `path`, or the link there.
    pub fn owner(&self, path: &HostPath) -> Option<&'a Origin> {
        [self.tree.locate(path), self.tree.resolve(path)]
            .into_iter()
            .flatten()
            .find_map(|path| self.managed.get(&path))
    }

    pub fn owner_of(&self, source: Source) -> Option<&'a Origin> {
        match source {
            Source::Default => None,
            Source::Base(file) | Source::Snippet(file) => self.owner(&file.path),
            Source::Flag(flag) => self.owner(&flag.flag.file),
        }
    }

    /// Adds the object behind the file at `path`, if there is one.
    pub fn blame(&self, path: &HostPath, diagnostic: Diagnostic) -> Diagnostic {
        match self.owner(path) {
            Some(origin) => origin.blame(diagnostic),
            None => diagnostic,
        }
    }

    /// Points `diagnostic` at the first of `keys` that a managed file sets, or else at the first that any does.
    pub fn locate(&self, layers: &Layers, keys: &[Key], diagnostic: Diagnostic) -> Diagnostic {
        let sources = || keys.iter().map(|key| (key, layers.source(key)));
        let managed = sources().find(|(_, source)| self.owner_of(*source).is_some());
        match managed.or_else(|| sources().find(|(_, source)| !matches!(source, Source::Default))) {
            Some((key, Source::Base(file) | Source::Snippet(file))) => {
                self.blame(&file.path, diagnostic.at(&file.place(key)))
            }
            Some((_, Source::Flag(flag))) => self.blame(
                &flag.flag.file,
                diagnostic.at(&Place::whole(flag.flag.file.as_str())),
            ),
            _ => diagnostic,
        }
    }

    /// All that is wrong with a managed snippet on its own, whether or not a later one would cover it up.
    pub fn snippet(&self, snippet: &Document, release: Release) -> Vec<Diagnostic> {
        let mut found = snippet.fatal.clone();
        found.extend(snippet.surplus.iter().map(|place| {
            Diagnostic::error("the kubelet would ignore every document after the first")
                .at(place)
                .help("merge the documents, or give each a file of its own")
        }));
        let mut refused = Vec::new();
        for (key, _) in Key::default().leaves(&snippet.settings) {
            if let Some(protected) = self
                .rules
                .protects(&key)
                .filter(|_| refused.len() < Diagnostics::MOST)
            {
                let fault = Diagnostic::error(format!(
                    "`{protected}` is managed by the platform, and a snippet cannot name it"
                ));
                found.push(
                    fault
                        .at(&snippet.place(&key))
                        .help("remove it, and change it where the platform sets it"),
                );
                refused.push(key);
            }
        }
        for fault in [
            self.single_values(&snippet.settings, release),
            older::check(&snippet.settings, release),
        ]
        .concat()
        {
            if let Some(key) = fault
                .keys
                .first()
                .filter(|key| !refused.iter().any(|other| other.overlaps(key)))
            {
                found.push(fault.diagnostic().at(&snippet.place(key)));
            }
        }
        found
            .into_iter()
            .map(|diagnostic| self.blame(&snippet.path, diagnostic))
            .collect()
    }

    /// What is wrong with the merged configuration, but for what [`snippet`](Self::snippet) reports.
    pub fn merged(
        &self,
        layers: &Layers,
        config: &Config,
        machine: Option<&checks::Machine>,
    ) -> Vec<Fault> {
        let single = self.single_values(&config.values, config.release);
        let is_reported = |fault: &Fault| {
            let by_managed_snippet = |key| match layers.source(key) {
                Source::Snippet(snippet) => self.owner(&snippet.path).is_some(),
                _ => false,
            };
            fault.keys.iter().any(by_managed_snippet)
        };
        // A rule across keys says nothing new where one of them is wrong in itself.
        let wrong = Vec::from_iter(
            single
                .iter()
                .filter(|fault| fault.harm == Harm::Stops)
                .flat_map(|fault| &fault.keys),
        );
        let mut faults = checks::check(config, machine);
        faults.retain(|fault| {
            !fault
                .keys
                .iter()
                .any(|key| wrong.iter().any(|other| other.overlaps(key)))
        });
        faults.retain(|fault| !self.rules.lets_through(fault));
        faults.truncate(Diagnostics::MOST);
        faults.extend(single.iter().filter(|fault| !is_reported(fault)).cloned());
        faults
    }

    fn single_values(&self, settings: &Value, release: Release) -> Vec<Fault> {
        let mut faults = values::check(settings, release);
        faults.extend(gates::check(&settings["featureGates"], release));
        faults.retain(|fault| !self.rules.lets_through(fault));
        faults
    }

    /// Managed files in `folder` that the kubelet would pass over, other than `snippets`, by physical path.
    pub fn strays(&self, folder: &HostPath, snippets: &BTreeSet<&HostPath>) -> Vec<Diagnostic> {
        let folder = self.tree.resolve(folder).unwrap_or_else(|_| folder.clone());
        let is_read = |path: &HostPath| path.name().ends_with(".conf") || snippets.contains(path);
        let strays = self.managed.iter().filter(|(path, _)| {
            path.below(folder.as_str())
                .is_some_and(|rest| !rest.is_empty())
        });
        let fault = |(path, origin): (&HostPath, &Origin)| {
            let stem = path
                .name()
                .rsplit_once('.')
                .map_or(path.name(), |(stem, _)| stem);
            let fault = Diagnostic::error(format!(
                "the kubelet would ignore {path}: it reads only names that end in .conf"
            ));
            origin.blame(fault.help(format!("name it {stem}.conf")))
        };
        strays
            .filter(|(path, _)| !is_read(path))
            .map(fault)
            .collect()
    }

    /// Warns of each key of a managed snippet that something stronger hides.
    pub fn hidden(&self, layers: &Layers, config: &Config) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for snippet in layers
            .snippets()
            .iter()
            .filter(|snippet| self.owner(&snippet.path).is_some())
        {
            let leaves = Key::default().leaves(&snippet.settings);
            for (key, value) in leaves.into_iter().filter(|(key, _)| key.kind().is_some()) {
                if found.len() > Diagnostics::MOST {
                    return found;
                }
                if let Some((by, remedy)) = hider(layers, config, snippet, &key, value) {
                    let warning =
                        Diagnostic::warning(format!("`{key}` has no effect: {by}")).help(remedy);
                    found.push(self.blame(&snippet.path, warning.at(&snippet.place(&key))));
                }
            }
        }
        found
    }
}

/// What keeps `value` at `key` of `snippet` from taking effect, and the remedy.
fn hider(
    layers: &Layers,
    config: &Config,
    snippet: &Document,
    key: &Key,
    value: &Value,
) -> Option<(String, &'static str)> {
    let is_cpu = matches!(
        key.to_string().as_str(),
        "systemReserved.cpu" | "kubeReserved.cpu"
    );
    match layers.source(key) {
        Source::Flag(flag) => Some((
            format!(
                "the flag --{} from {} overrides it",
                flag.flag.name, flag.flag.file
            ),
            "remove the flag or the key",
        )),
        Source::Snippet(later) if later.path != snippet.path => (later.says(key) != Some(value))
            .then(|| {
                (
                    format!("{} is read later and sets it too", later.path),
                    "remove it from one of the two",
                )
            }),
        _ if value.is_null() || *value == false => None,
        _ if is_cpu && config.is_set("reservedSystemCPUs") => Some((
            "`reservedSystemCPUs` takes its place".into(),
            "remove one of the two",
        )),
        _ if key.top() == "mergeDefaultEvictionSettings" => Some((
            "the kubelet heeds it only in the base file".into(),
            "remove it; a snippet's `evictionHard` keeps the other thresholds anyway",
        )),
        _ if key.parts().last().is_some_and(|name| name == "splitStream") => {
            Some(("the kubelet takes it only as a flag".into(), "remove it"))
        }
        _ => None,
    }
}
