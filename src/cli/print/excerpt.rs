//! The line of a fault as a terminal shows it: shortened, and with likely secrets left out.

use mcfgd_analysis::kubelet;
use mcfgd_core::base::{Place, text::printable};

/// Characters shown on each side of a fault in a long line.
pub const CONTEXT: usize = 70;
/// What follows each of these is hidden, up to the end of its quotes or of the line.
const SECRET_AFTER: [&str; 3] = ["Environment=", "SetCredential=", "data:"];
/// The same for the text under these keys, which include the usual misspellings of `contents` and `source`.
const SECRET_KEYS: [&str; 6] = [
    "contents",
    "content",
    "source",
    "inline",
    "passwordHash",
    "password",
];

pub struct Excerpt {
    pub text: String,
    /// In bytes.
    pub span: std::ops::Range<usize>,
    /// Where the span starts in `text`, from 1.
    pub column: usize,
}

pub fn excerpt(place: &Place) -> Option<Excerpt> {
    let line = place
        .text
        .as_ref()?
        .lines()
        .nth((place.line as usize).checked_sub(1)?)
        .filter(|line| !kubelet::holds_secret_flag(line))?;
    let start = (place.column as usize).saturating_sub(1);
    let end = start + (place.width as usize).clamp(1, CONTEXT);
    let mut hidden = secret_ranges(line).peekable();
    let [mut before, mut marked, mut after] = [const { String::new() }; 3];
    let mut elided = false;
    for (index, (at, c)) in line.char_indices().enumerate().take(end + CONTEXT + 1) {
        while hidden.next_if(|range| range.end <= at).is_some() {}
        let is_far = index + CONTEXT < start || index == end + CONTEXT;
        let hides = is_far || hidden.peek().is_some_and(|range| range.contains(&at));
        let part = if index < start {
            &mut before
        } else if index < end {
            &mut marked
        } else {
            &mut after
        };
        if !hides {
            part.push(c);
        } else if !elided {
            part.push('…');
        }
        elided = hides;
    }
    let [before, marked, after] = [before, marked, after].map(|part| printable(&part).into_owned());
    Some(Excerpt {
        span: before.len()..before.len() + marked.len(),
        column: before.chars().count() + 1,
        text: before + &marked + &after,
    })
}

/// In order: the payloads of `data:` URLs, and the other values that are likely to be secrets.
fn secret_ranges(line: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let is_json = line.trim_start().starts_with(['{', '[', '"']);
    let mut from = 0;
    std::iter::from_fn(move || {
        let rest = line.get(from..)?;
        // `metadata:` is not the start of a `data:` URL.
        let mut places = rest
            .char_indices()
            .filter(|(at, _)| !rest[..*at].ends_with("meta"));
        let start = places.find_map(|(at, _)| Some(at + secret_offset(&rest[at..])?))?;
        let closes =
            |&(quote, _): &(usize, &str)| is_json && !rest[..start + quote].ends_with('\\');
        let end = rest[start..]
            .match_indices('"')
            .find(closes)
            .map_or(rest.len(), |(quote, _)| start + quote);
        let range = from + start..from + end;
        from += end;
        Some(range)
    })
}

/// Where the secret starts, if `text` starts with what leads up to one.
fn secret_offset(text: &str) -> Option<usize> {
    if let Some(rest) = SECRET_AFTER
        .iter()
        .find_map(|marker| text.strip_prefix(marker))
    {
        let comma = rest
            .bytes()
            .take(CONTEXT)
            .position(|byte| byte == b',')
            .filter(|_| text.starts_with("data:"));
        return Some(text.len() - rest.len() + comma.map_or(0, |comma| comma + 1));
    }
    let value = SECRET_KEYS.iter().find_map(|key| {
        text.strip_prefix(key)?
            .trim_start_matches('"')
            .strip_prefix(':')
    })?;
    let value = value.trim_start();
    let value = value.strip_prefix(['"', '\'']).unwrap_or(value);
    let is_plain_text =
        !value.starts_with(['|', '>', '{', '[', '"', '\'']) && !value.starts_with("data:");
    is_plain_text.then_some(text.len() - value.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_hides_contents_and_keeps_the_fault_marked() {
        for (line, column, width, shown, marked) in [
            (
                "  source: data:;base64,c2VjcmV0 x",
                11,
                30,
                "  source: data:;base64,…",
                "data:;base64,…",
            ),
            (
                r#"{"source":"data:,secret","mod":1}"#,
                26,
                5,
                r#"{"source":"data:,…","mod":1}"#,
                r#""mod""#,
            ),
            (
                "Environment=\"TOKEN=secret",
                1,
                11,
                "Environment=…",
                "Environment",
            ),
            ("  content: secret", 3, 7, "  content: …", "content"),
            (
                r#"{"source": "secret", "a": 1}"#,
                12,
                8,
                r#"{"source": "…", "a": 1}"#,
                r#""…""#,
            ),
            (
                "metadata: {nam: \x1b}",
                12,
                3,
                "metadata: {nam: \\u{1b}}",
                "nam",
            ),
        ] {
            let place = Place {
                file: "f".into(),
                line: 2,
                column,
                width,
                text: Some(format!("secret\n{line}\nsecret").into()),
            };
            let Excerpt { text, span, .. } = excerpt(&place).unwrap();
            assert_eq!((text.as_str(), &text[span]), (shown, marked));
        }
    }
}
