//! From a checker's answers to a verdict on the change.

use std::collections::BTreeSet;

use mcfgd_core::base::{Diagnostic, HostPath, Place, text};
use serde::{Deserialize, Serialize};

use super::staging::Staging;

/// How much of a checker's words is quoted.
const LONGEST_QUOTE: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Accepted,
    /// With what it printed, in which the files have their real paths.
    Rejected(String),
    /// With why it could not be run, or did not end.
    Silent(String),
}

/// What is known when a checker does not accept the files as they will be.
pub struct Case<'a> {
    pub program: &'a str,
    pub staging: &'a Staging,
    /// The files that change, by the paths under which the program opens them.
    pub changed: &'a [HostPath],
    /// The files that are not world-readable.
    pub private: &'a BTreeSet<HostPath>,
}

/// `before` is the answer on the files as they are now, if there are any.
///
/// A checker can fail for reasons that have nothing to do with the change, such as a missing host key. So its
/// failure is an error only if it accepts today's files, or if it has something new to say about a changed one.
pub fn judge(case: &Case, after: &Answer, before: Option<&Answer>) -> Option<Diagnostic> {
    let program = case.program;
    let words = match after {
        Answer::Accepted => return None,
        Answer::Rejected(words) => words,
        Answer::Silent(why) => {
            let warning =
                Diagnostic::warning(format!("{program} could not check its files: {why}"));
            return Some(warning.help("check them by hand"));
        }
    };
    let old_words = match before {
        Some(Answer::Rejected(old_words)) => old_words,
        _ => "",
    };
    let new_lines = Vec::from_iter(words.lines().filter(|line| !old_words.contains(line)));
    let named = case
        .changed
        .iter()
        .find(|path| new_lines.iter().any(|line| names(line, path)));
    let quote = quote(case, words);
    let finding = if named.is_some() || before == Some(&Answer::Accepted) {
        Diagnostic::error(format!(
            "{program} refuses its files as they would be: {quote}"
        ))
        .help("correct the file")
    } else {
        Diagnostic::warning(format!(
            "{program} could not check its files, as it fails without this change too: {quote}"
        ))
        .help("mend that on the node, or check the files by hand")
    };
    Some(
        finding.at(named
            .or(case.changed.first())
            .map(|path| Place::whole(path.as_str()))
            .as_ref()),
    )
}

/// Whether `line` has all of `path`, and not only the start of a longer one.
fn names(line: &str, path: &HostPath) -> bool {
    let continues_path = |c: char| c.is_alphanumeric() || matches!(c, '.' | '/' | '-' | '_');
    line.split(path.as_str())
        .skip(1)
        .any(|rest| !rest.starts_with(continues_path))
}

/// The checker's words on one line, without the lines of a file that it repeats and without any word of a private file.
fn quote(case: &Case, words: &str) -> String {
    let texts = Vec::from_iter(
        case.staging
            .files()
            .map(|(path, bytes)| (path, String::from_utf8_lossy(bytes))),
    );
    let is_repeated = |line: &str| {
        texts
            .iter()
            .any(|(_, text)| text.lines().any(|own| own.trim() == line))
    };
    let is_pointer = |line: &str| line.starts_with('^');
    let mut secrets = BTreeSet::new();
    for (_, text) in texts
        .iter()
        .filter(|(path, _)| case.private.contains(*path))
    {
        let settings = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("# "));
        secrets.extend(
            settings
                .flat_map(|line| line.split(|c| !is_in_word(c)))
                .filter(|word| word.len() > 2),
        );
    }
    let mask = |token: &str| {
        if texts.iter().any(|(path, _)| token.contains(path.as_str())) {
            return token.to_owned();
        }
        let masked = token.split_inclusive(|c| !is_in_word(c)).map(|piece| {
            let word = piece.trim_end_matches(|c| !is_in_word(c));
            if secrets.contains(word) {
                piece.replacen(word, "…", 1)
            } else {
                piece.to_owned()
            }
        });
        masked.collect::<String>()
    };
    let lines = words
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !is_repeated(line) && !is_pointer(line));
    let lines =
        Vec::from_iter(lines.map(|line| Vec::from_iter(line.split(' ').map(mask)).join(" ")));
    text::shorten(&lines.join("; "), LONGEST_QUOTE).into_owned()
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
