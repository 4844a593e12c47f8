//! The lines of a unit file: comments, continuations, section headers and assignments.

use std::{iter, sync::Arc};

use crate::base::{HostPath, Place};

/// What systemd takes for white space.
pub const BLANKS: [char; 4] = [' ', '\t', '\n', '\r'];
const LONGEST_LINE: usize = 1 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Item {
    Section(String),
    Assignment {
        key: String,
        value: String,
    },
    /// Neither of those. systemd skips it.
    Junk,
    /// systemd reads no further in this file, for this reason.
    Broken(&'static str),
}

/// One logical line. Its place is its key, or else the whole of its first physical line.
pub struct Line {
    pub item: Item,
    pub place: Place,
}

/// An assignment and the section that it is in.
#[derive(Clone)]
pub struct Directive {
    pub section: Arc<str>,
    pub key: String,
    pub value: String,
    pub file: HostPath,
    pub place: Place,
}

/// The assignments that systemd takes from a file.
pub fn directives(file: &HostPath, bytes: &[u8]) -> Vec<Directive> {
    let mut directives = Vec::new();
    let mut section = None::<Arc<str>>;
    for Line { item, place } in lines(file, bytes) {
        match (item, &section) {
            (Item::Broken(_), _) => break,
            (Item::Section(name), _) => section = Some(name.into()),
            (Item::Assignment { key, value }, Some(section)) => {
                directives.push(Directive {
                    section: section.clone(),
                    key,
                    value,
                    file: file.clone(),
                    place,
                });
            }
            _ => {}
        }
    }
    directives
}

/// An empty assignment resets a list. These are the assignments after the last such reset.
pub fn since_reset<'a>(
    directives: impl DoubleEndedIterator<Item = &'a Directive>,
) -> Vec<&'a Directive> {
    let mut kept = Vec::from_iter(
        directives
            .rev()
            .take_while(|directive| !directive.value.is_empty()),
    );
    kept.reverse();
    kept
}

/// Every line but blank ones and comments.
pub fn lines<'a>(file: &HostPath, bytes: &'a [u8]) -> impl Iterator<Item = Line> + use<'a> {
    let file = Arc::<str>::from(file.as_str());
    let text = Arc::<str>::from(String::from_utf8_lossy(bytes));
    let mut physical = physical_lines(bytes);
    let mut bom_seen = false;
    iter::from_fn(move || {
        loop {
            let mut joined = Vec::new();
            let mut first = None;
            for (number, mut line) in physical.by_ref() {
                // systemd drops comments before anything else. So a comment may stand inside a continued line,
                // but a `#` after a byte order mark starts none.
                if matches!(
                    line.iter().find(|byte| !matches!(byte, b' ' | b'\t')),
                    Some(b'#' | b';')
                ) {
                    continue;
                }
                if !bom_seen && let Some(rest) = line.strip_prefix(BOM) {
                    line = rest;
                    bom_seen = true;
                }
                first.get_or_insert((number, line));
                joined.extend_from_slice(line);
                if line.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0 {
                    break;
                }
                joined.pop();
                joined.push(b' ');
            }
            let (line, start) = first?;
            let Some(item) = item(&joined) else { continue };
            let start = String::from_utf8_lossy(start);
            let indent = start.len() - start.trim_start_matches(BLANKS).len();
            let shown = if let Item::Assignment { key, .. } = &item {
                key
            } else {
                start.trim_matches(BLANKS)
            };
            let small = |n: usize| u32::try_from(n).unwrap_or(u32::MAX);
            let column = small(indent + 1);
            let width = small(shown.chars().count());
            return Some(Line {
                item,
                place: Place {
                    file: file.clone(),
                    line,
                    column,
                    width,
                    text: Some(text.clone()),
                },
            });
        }
    })
}

/// A line ends at a CR, an LF or a NUL, or at a run with one of each. Only LFs are counted, as by editors.
fn physical_lines(mut rest: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    let ends = |byte: &u8| matches!(byte, b'\n' | b'\r' | 0);
    let mut next_number = 1_u32;
    iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (line, mut tail) = rest.split_at(rest.iter().position(ends).unwrap_or(rest.len()));
        let number = next_number;
        let mut seen = Vec::new();
        while let [byte, after @ ..] = tail
            && ends(byte)
            && !seen.contains(byte)
            && !seen.contains(&0)
        {
            seen.push(*byte);
            tail = after;
        }
        next_number = number.saturating_add(seen.contains(&b'\n').into());
        rest = tail;
        Some((number, line))
    })
}

fn item(line: &[u8]) -> Option<Item> {
    if line.len() >= LONGEST_LINE {
        return Some(Item::Broken("this line is longer than 1 MiB"));
    }
    let Some(line) = str::from_utf8(line).ok().filter(|line| is_text(line)) else {
        return Some(Item::Broken("this line is not valid UTF-8"));
    };
    let line = line.trim_matches(BLANKS);
    if line.is_empty() {
        return None;
    }
    Some(match (line.strip_prefix('['), line.split_once('=')) {
        (Some(header), _) => match header.strip_suffix(']') {
            Some(name) if is_plain(name) => Item::Section(name.to_owned()),
            Some(_) => {
                Item::Broken("this section header has a quote, a backslash or a control character")
            }
            None => Item::Broken("this section header does not end in `]`"),
        },
        (None, Some((key, value))) if !key.is_empty() => Item::Assignment {
            key: key.trim_matches(BLANKS).to_owned(),
            value: value.trim_matches(BLANKS).to_owned(),
        },
        _ => Item::Junk,
    })
}

/// To systemd, Unicode's noncharacters are not UTF-8.
pub fn is_text(text: &str) -> bool {
    !text
        .chars()
        .any(|c| matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe)
}

/// Whether `text` is free of quotes, backslashes and control characters.
pub fn is_plain(text: &str) -> bool {
    !text.contains(|c: char| c.is_ascii_control() || matches!(c, '"' | '\'' | '\\'))
}
