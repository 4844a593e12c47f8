//! Keeps the values of Secrets out of messages.
//!
//! The checks are written not to quote a private file, but other programs' words reach messages too. So a finding on
//! a file from a Secret loses its text if that has anything in common with the value, and every other text loses those
//! parts of the value that could be a credential.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{Rendering, SecretRef};
use crate::base::{Content, Diagnostic, Diagnostics, HostPath, Place};

const SHORTEST_CREDENTIAL: usize = 6;
/// Letters alone are taken for a word up to this length.
const LONGEST_WORD: usize = 13;

#[derive(Default)]
pub struct Censor(Vec<SecretFile>);

struct SecretFile {
    path: HostPath,
    object: String,
    source: SecretRef,
    value: Content,
}

impl Censor {
    pub fn of<'a>(renderings: impl IntoIterator<Item = &'a Rendering>) -> Self {
        let secrets = renderings.into_iter().flat_map(Rendering::secrets);
        let files = secrets.filter_map(|(path, entry, source)| {
            Some(SecretFile {
                path: path.clone(),
                object: entry.origin.object.clone(),
                source: source.clone(),
                value: entry.contents()?.clone(),
            })
        });
        Self(files.collect())
    }

    pub fn text(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for file in &self.0 {
            let value = String::from_utf8_lossy(&file.value);
            let mut quoted = Vec::from_iter(credentials(&value).filter(|part| text.contains(part)));
            quoted.sort_by_key(|part| Reverse(part.len()));
            for part in quoted {
                text = text.replace(part, "…");
            }
        }
        text
    }

    pub fn diagnostics(&self, found: Diagnostics) -> Diagnostics {
        if self.0.is_empty() {
            return found;
        }
        let mut safe = Diagnostics::default();
        safe.extend(found.into_iter().map(|finding| self.diagnostic(finding)));
        safe
    }

    pub fn diagnostic(&self, mut finding: Diagnostic) -> Diagnostic {
        for file in &self.0 {
            if finding.places.iter().any(|at| file.has(at, &finding)) {
                finding = file.censor(finding.without_lines());
            }
        }
        finding.message = self.text(&finding.message);
        finding.help = finding.help.map(|help| self.text(&help));
        finding
    }
}

impl SecretFile {
    /// A link above the file may give its place another path.
    fn has(&self, place: &Place, finding: &Diagnostic) -> bool {
        let is_namesake = place.file.rsplit('/').next() == Some(self.path.name());
        *place.file == *self.path.as_str()
            || (is_namesake && finding.object.as_ref() == Some(&self.object))
    }

    fn censor(&self, mut finding: Diagnostic) -> Diagnostic {
        let path = &self.path;
        let value = String::from_utf8_lossy(&self.value);
        let quotes = |text: &str| has_in_common(&text.replace(path.as_str(), " "), &value);
        if quotes(&finding.message) {
            finding.message = format!(
                "{} does not pass a check, whose words are withheld as they may quote it",
                self.source
            );
        } else if !finding.help.as_deref().is_some_and(quotes) {
            return finding;
        }
        finding.help(format!(
            "to see all of this finding, check a copy of the value with `mcfgd new copy {path}=FILE | mcfgd validate -`"
        ))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// A message may quote a word, the start of a long one, or in backticks anything at all.
fn has_in_common(message: &str, value: &str) -> bool {
    let (message, value) = (message.to_lowercase(), value.to_lowercase());
    let of_value = BTreeSet::from_iter(words(&value));
    let is_from_value = |word: &str| {
        of_value.contains(word) || (word.len() >= SHORTEST_CREDENTIAL && value.contains(word))
    };
    let mut quoted = message.split('`').skip(1).step_by(2);
    words(&message).any(is_from_value) || quoted.any(|part| value.contains(part))
}

/// The whole of `value`, and those of its fields that are neither plain words nor names of hosts or files.
fn credentials(value: &str) -> impl Iterator<Item = &str> {
    let is_word = |field: &str| {
        field.len() <= LONGEST_WORD
            && field.starts_with(char::is_alphabetic)
            && field.chars().skip(1).all(char::is_lowercase)
    };
    let is_name = |field: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        field.contains('.') && field.chars().all(is_plain)
    };
    let fields = value.split(|c: char| c.is_whitespace() || "\"'=:,;@/\\{}[]()<>".contains(c));
    fields
        .filter(move |field| !is_word(field) && !is_name(field))
        .chain([value.trim()])
        .filter(|part| part.len() >= SHORTEST_CREDENTIAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn censor(value: &str) -> Censor {
        Censor(vec![SecretFile {
            path: HostPath::clean("/etc/a"),
            object: "a".to_owned(),
            source: SecretRef {
                name: "s".to_owned(),
                key: "k".to_owned(),
                version: String::new(),
            },
            value: value.into(),
        }])
    }

    #[test]
    fn another_programs_words_lose_credentials_and_keep_the_rest() {
        let proxy = censor("Environment=HTTP_PROXY=http://admin:s3cr3t!x@proxy.example.org:3128\n");
        assert_eq!(
            proxy.text("Environment: admin:s3cr3t!x@proxy.example.org refused"),
            "Environment: admin:…@proxy.example.org refused"
        );
        assert_eq!(censor("swordfish\n").text("not swordfish"), "not …");
    }

    #[test]
    fn a_finding_on_the_file_keeps_its_words_only_if_none_is_from_the_value() {
        let shown = |message: &str| {
            let finding = Diagnostic::error(message).at(&Place::whole("/etc/a"));
            censor("pin = 42 %$\n").diagnostic(finding).message
        };
        assert_eq!(shown("/etc/a is not JSON"), "/etc/a is not JSON");
        for quoting in ["unknown key PIN", "42 is too high", "`%$` is no number"] {
            assert!(shown(quoting).contains("withheld"), "{quoting}");
        }
    }
}
