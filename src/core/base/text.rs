//! Small helpers for messages.

use std::{borrow::Cow, error::Error, fmt::Display};

/// `text` with control and direction-changing characters spelt out, so that users' text cannot control a
/// terminal or forge a log line. Tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_terminal_control) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_terminal_control(c) {
            out.extend(c.escape_default())
        } else {
            out.push(c)
        }
    }
    Cow::Owned(out)
}

/// Whether a terminal would obey `c` rather than show it.
pub fn is_terminal_control(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether `c` shows as nothing, or as a space that it is not.
pub fn is_invisible(c: char) -> bool {
    // These are Unicode's default ignorable code points.
    (c.is_whitespace() && !c.is_ascii())
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{e0000}'..='\u{e0fff}')
}

/// The name of a character for which [`is_invisible`] holds.
pub fn invisible_name(c: char) -> String {
    let what = match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        _ => "an invisible character",
    };
    format!("{what} (U+{:04X})", u32::from(c))
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 128;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let length = word.chars().count();
    let most = (length / 3).max(1);
    candidates
        .into_iter()
        // This spares most of the slow comparisons.
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= most)
        .map(|candidate| {
            (
                strsim::damerau_levenshtein(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, _)| *distance <= most)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// `word`, cut short where it would no longer fit a message.
pub fn brief(word: &str) -> Cow<'_, str> {
    const SHOWN: usize = 100;
    word.char_indices()
        .nth(SHOWN)
        .map_or(word.into(), |(end, _)| {
            format!("{}...", &word[..end]).into()
        })
}

/// "1 file", "2 files".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// "a, b, c", cut short where it would no longer fit a message.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown = items
        .by_ref()
        .take(SHOWN)
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `text`, cut to at most `most` bytes. A text that was cut ends in an ellipsis.
pub fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!(
        "{}…",
        &text[..text.floor_char_boundary(most.saturating_sub('…'.len_utf8()))]
    ))
}

/// The innermost error, which is the one that says "connection refused".
pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelt_out() {
        assert_eq!(
            printable("a\x1b[2J\n\u{202e}é\t"),
            "a\\u{1b}[2J\\n\\u{202e}é\t"
        );
    }

    #[test]
    fn suggests_only_near_words() {
        assert_eq!(closest("content", ["mode", "contents"]), Some("contents"));
        assert_eq!(closest("MAXPODS", ["maxPods"]), Some("maxPods"));
        assert_eq!(closest("spec", ["maxPods", "port"]), None);
    }
}
