//! Files whose contents the manifests do not give in full: those from a Secret, and templates.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Body, Entry, NodeValues, Placeholders, Rendering, Template};
use crate::{
    base::{Content, Diagnostic, HostPath},
    manifest::MAX_FILE_BYTES,
};

/// A Secret's values, by key.
pub type SecretData = BTreeMap<String, Content>;

/// What a file's `contents` are, if they are not just its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Filling {
    /// The value of a Secret. It is empty wherever the value is withheld, which a real one never is.
    Secret(SecretRef),
    Template,
    /// A template with one node's values.
    Filled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretRef {
    pub name: String,
    pub key: String,
    /// A keyed hash, which stands for the value wherever that is withheld. Empty if the value was never known.
    pub version: String,
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key {} of the Secret {}", self.key, self.name)
    }
}

impl Entry {
    pub fn secret(&self) -> Option<&SecretRef> {
        match &self.filling {
            Some(Filling::Secret(secret)) => Some(secret),
            _ => None,
        }
    }

    /// Without what is appended.
    pub fn contents(&self) -> Option<&Content> {
        match &self.body {
            Body::File { contents, .. } => contents.as_ref(),
            _ => None,
        }
    }

    pub fn set_contents(&mut self, new: Content) {
        if let Body::File { contents, .. } = &mut self.body {
            *contents = Some(new);
        }
    }

    pub fn template(&self) -> Option<&str> {
        let is_template = self.filling == Some(Filling::Template);
        str::from_utf8(self.contents().filter(|_| is_template)?).ok()
    }

    fn lacks_its_secret(&self) -> bool {
        self.secret().is_some() && self.contents() == Some(&Content::default())
    }

    /// Whether its contents are not yet what the file should hold.
    pub fn is_unfilled(&self) -> bool {
        self.filling == Some(Filling::Template) || self.lacks_its_secret()
    }

    pub fn withhold_secret(&mut self) {
        if self.secret().is_some() {
            self.set_contents(Content::default());
        }
    }
}

impl Rendering {
    pub fn secrets(&self) -> impl Iterator<Item = (&HostPath, &Entry, &SecretRef)> {
        let entries = self.entries.iter();
        entries.filter_map(|(path, entry)| Some((path, &**entry, entry.secret()?)))
    }

    pub fn has_secrets(&self) -> bool {
        self.secrets().next().is_some()
    }

    pub fn is_secret(&self, path: &HostPath) -> bool {
        self.entry(path).and_then(Entry::secret).is_some()
    }

    pub fn lacks_secrets(&self) -> bool {
        self.entries.values().any(|it| it.lacks_its_secret())
    }

    /// Removes the values of its Secrets. Its name stays the same.
    pub fn withhold_secrets(&mut self) {
        for (_, entry) in self.entries_mut() {
            entry.withhold_secret();
        }
    }

    pub fn has_templates(&self) -> bool {
        self.entries.values().any(|it| it.template().is_some())
    }

    /// Those of all its templates.
    pub fn placeholders(&self) -> Placeholders {
        let templates = self.entries.values().filter_map(|it| it.template());
        templates
            .flat_map(Template::parse)
            .flat_map(Template::placeholders)
            .collect()
    }

    /// Fills its templates in for the node that has `values`. After an error it stays as it was.
    pub fn fill_templates(&mut self, values: &NodeValues) -> Result<(), Diagnostic> {
        let mut filled = BTreeMap::new();
        for (path, entry) in &self.entries {
            if let Some(text) = entry.template() {
                let content =
                    fill(path, text, values).map_err(|fault| entry.origin.blame(fault))?;
                filled.insert(path.clone(), content);
            }
        }
        self.values = values.clone().only(&self.placeholders());
        self.name = self.values.config_name(&self.name);
        for (path, entry) in self.entries_mut() {
            if let Some(content) = filled.remove(path) {
                entry.set_contents(content);
                entry.filling = Some(Filling::Filled);
            }
        }
        Ok(())
    }
}

fn fill(path: &HostPath, text: &str, values: &NodeValues) -> Result<Content, Diagnostic> {
    let cannot = |why: String| Diagnostic::error(format!("{path} cannot be filled in: {why}"));
    let parse = || Template::parse(text).map_err(|error| cannot(format!("its template {error}")));
    let values = values
        .pick(&parse()?.placeholders().collect())
        .map_err(|why| {
            cannot(format!("the node {why}")).help(
                "set that on the Node; with no cluster, give the Node's manifest with --node-object",
            )
        })?;
    let parts = parse()?.fill(&values);
    if parts.iter().map(|part| part.len()).sum::<usize>() > MAX_FILE_BYTES {
        let excess = format!("it would be larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(cannot(excess).help("use fewer placeholders, or shorter values"));
    }
    Ok(parts.concat().into_bytes().into())
}
