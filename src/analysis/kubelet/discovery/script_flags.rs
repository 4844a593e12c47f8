//! Finds what look like flags in a script or another text that mcfgd cannot run.

use mcfgd_core::base::HostPath;

use crate::kubelet::schema::flags::{self, Flag};

/// `content` without its comment lines, and with continued lines joined, as in a script or a unit file.
pub fn logical_lines(content: &[u8]) -> String {
    let text = String::from_utf8_lossy(content);
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']));
    Vec::from_iter(lines).join("\n").replace("\\\n", " ")
}

/// The words of `text`, roughly as a shell splits them. Of `ARGS=--v=2`, only the flag is kept.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| c.is_whitespace() || ";&|()".contains(c));
    words
        .map(|word| word.replace(['"', '\'', '\\'], ""))
        .filter(|word| !word.is_empty())
        .map(|word| {
            match word
                .split_once("--")
                .filter(|(before, _)| before.ends_with(['=', ':']))
            {
                Some((_, flag)) => format!("--{}", flag.trim_start_matches('-')),
                None => word,
            }
        })
}

/// What looks like a flag in `texts`, each with its file, whether or not it reaches the kubelet.
pub fn flags_in<'a>(texts: impl IntoIterator<Item = (&'a str, &'a HostPath)>) -> Vec<Flag> {
    let words = Vec::from_iter(
        texts
            .into_iter()
            .flat_map(|(text, file)| words(text).map(move |word| (word, file))),
    );
    let mut flags = flags::parse(words.iter().map(|(word, file)| (word, *file)));
    flags.retain(|flag| !flag.name.is_empty());
    flags
}
