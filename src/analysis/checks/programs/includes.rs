//! Where a program's configuration names other files that its checker reads.

use std::ops::Range;

use mcfgd_core::base::HostPath;
use toml::de::{DeTable, DeValue};

pub struct Include {
    /// Where the path stands in the text, without any quotes around it.
    pub range: Range<usize>,
    pub path: HostPath,
    pub kind: IncludeKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IncludeKind {
    /// More configuration. The path may have wildcards.
    Files,
    /// A folder of more configuration.
    Folder,
    /// A file with no includes of its own, such as a key.
    Data,
}

struct Word<'a> {
    text: &'a str,
    range: Range<usize>,
}

/// The words of each line of `text`. Double quotes hold a word together, and `=` may follow the first word.
fn lines_of_words(text: &str) -> Vec<Vec<Word<'_>>> {
    let mut lines = Vec::new();
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        let mut words = Vec::<Word>::new();
        let mut rest = line;
        loop {
            rest = rest
                .trim_start_matches(|c: char| c.is_whitespace() || (c == '=' && words.len() == 1));
            let is_quoted = rest.starts_with('"');
            rest = rest.strip_prefix('"').unwrap_or(rest);
            if rest.is_empty() {
                break;
            }
            let ends_word = |c: char| {
                if is_quoted {
                    matches!(c, '"' | '\n')
                } else {
                    c.is_whitespace() || (c == '=' && words.is_empty())
                }
            };
            let length = rest.find(ends_word).unwrap_or(rest.len());
            let start = line_start + line.len() - rest.len();
            words.push(Word {
                text: &rest[..length],
                range: start..start + length,
            });
            rest = &rest[length..];
            if is_quoted {
                rest = rest.strip_prefix('"').unwrap_or(rest);
            }
        }
        lines.push(words);
        line_start += line.len();
    }
    lines
}

/// The arguments of each line whose first word `kind_of` knows. `resolve` gives an argument's path.
fn by_keyword(
    text: &str,
    kind_of: impl Fn(&str) -> Option<IncludeKind>,
    resolve: impl Fn(&str) -> HostPath,
) -> Vec<Include> {
    let mut includes = Vec::new();
    for words in lines_of_words(text) {
        let Some(kind) = words.first().and_then(|keyword| kind_of(keyword.text)) else {
            continue;
        };
        let arguments = words
            .into_iter()
            .skip(1)
            .take_while(|word| !word.text.starts_with('#'));
        includes.extend(arguments.map(|word| Include {
            path: resolve(word.text),
            range: word.range,
            kind,
        }));
    }
    includes
}

pub fn of_sshd(_: &HostPath, text: &str) -> Vec<Include> {
    let kind_of = |keyword: &str| match keyword.to_lowercase().as_str() {
        "include" => Some(IncludeKind::Files),
        "hostkey" | "hostcertificate" => Some(IncludeKind::Data),
        _ => None,
    };
    // A relative path starts at /etc/ssh, whichever file it stands in.
    let main_file = HostPath::clean("/etc/ssh/sshd_config");
    by_keyword(text, kind_of, |path| main_file.beside(path))
}

pub fn of_sudo(file: &HostPath, text: &str) -> Vec<Include> {
    let kind_of = |keyword: &str| match keyword {
        "@include" | "#include" => Some(IncludeKind::Files),
        "@includedir" | "#includedir" => Some(IncludeKind::Folder),
        _ => None,
    };
    let mut includes = by_keyword(text, kind_of, |path| file.beside(path));
    // `%h` is the hostname, and a backslash escapes a space. visudo reads such a file where it is.
    includes.retain(|include| !include.path.as_str().contains(['%', '\\']));
    includes
}

pub fn of_chrony(_: &HostPath, text: &str) -> Vec<Include> {
    let kind_of = |keyword: &str| match keyword.to_lowercase().as_str() {
        "include" => Some(IncludeKind::Files),
        "confdir" => Some(IncludeKind::Folder),
        _ => None,
    };
    by_keyword(text, kind_of, HostPath::clean)
}

pub fn of_containerd(file: &HostPath, text: &str) -> Vec<Include> {
    let Ok(table) = DeTable::parse(text) else {
        return Vec::new();
    };
    let Some(DeValue::Array(imports)) = table
        .get_ref()
        .get("imports")
        .map(|imports| imports.get_ref())
    else {
        return Vec::new();
    };
    let include = |import: &toml::Spanned<DeValue>| {
        let path = import.get_ref().as_str()?;
        let start = import.span().start + text.get(import.span())?.find(path)?;
        Some(Include {
            range: start..start + path.len(),
            path: file.beside(path),
            kind: IncludeKind::Files,
        })
    };
    imports.iter().filter_map(include).collect()
}
