//! Diagnostics as a compiler shows them, but never with the contents of a file entry.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::{
    base::{Diagnostic, Diagnostics, Place, text::printable},
    kubelet,
};

/// Characters shown on each side of a fault in a long line.
const CONTEXT: usize = 70;
/// What follows each of these is hidden, up to the end of its quotes or of the line.
const SECRET_AFTER: [&str; 3] = ["Environment=", "SetCredential=", "data:"];
/// The same for the text under these keys, which include the usual slips for `contents` and `source`.
const SECRET_KEYS: [&str; 6] = [
    "contents",
    "content",
    "source",
    "inline",
    "passwordHash",
    "password",
];

pub fn diagnostics(found: &Diagnostics) {
    found.warnings().chain(found.errors()).for_each(diagnostic);
}

/// With no line of the input, for output that ends up in logs and tickets.
pub fn unquoted(found: &Diagnostics) {
    for mut bare in found.warnings().chain(found.errors()).cloned() {
        bare.places.iter_mut().for_each(|place| place.text = None);
        diagnostic(&bare);
    }
}

pub fn diagnostic(diagnostic: &Diagnostic) {
    let level = if diagnostic.is_error() {
        Level::ERROR
    } else {
        Level::WARNING
    };
    let mut group = Group::with_title(level.primary_title(printable(&diagnostic.message)));
    for (index, place) in diagnostic.places.iter().enumerate() {
        let (file, line) = (printable(&place.file), place.line as usize);
        let kind = if index == 0 {
            AnnotationKind::Primary
        } else {
            AnnotationKind::Context
        };
        group = match excerpt(place) {
            Some(Excerpt { text, span, column }) if column == place.column as usize => group
                .element(
                    Snippet::source(text)
                        .line_start(line)
                        .path(file)
                        .annotation(kind.span(span)),
                ),
            // Part of the line is left out, so the column cannot be counted from what is shown.
            Some(Excerpt { text, span, .. }) => group
                .element(
                    Origin::path(file)
                        .line(line)
                        .char_column(place.column as usize),
                )
                .element(
                    Snippet::source(text)
                        .line_start(line)
                        .annotation(kind.span(span)),
                ),
            None if line == 0 => group.element(Origin::path(file)),
            None => group.element(
                Origin::path(file)
                    .line(line)
                    .char_column(place.column as usize),
            ),
        };
    }
    if let (true, Some(object)) = (diagnostic.places.is_empty(), &diagnostic.object) {
        group = group.element(Level::NOTE.message(format!("in the object {}", printable(object))));
    }
    if let Some(help) = &diagnostic.help {
        group = group.element(
            Level::HELP.message(help.lines().map(printable).collect::<Vec<_>>().join("\n")),
        );
    }
    super::err(&(Renderer::styled().term_width(4 * CONTEXT).render(&[group]) + "\n\n"));
}

struct Excerpt {
    text: String,
    /// In bytes.
    span: std::ops::Range<usize>,
    /// Where the span starts in `text`, from 1.
    column: usize,
}

fn excerpt(place: &Place) -> Option<Excerpt> {
    let line = place
        .text
        .as_ref()?
        .lines()
        .nth((place.line as usize).checked_sub(1)?)
        .filter(|line| !kubelet::holds_secret_flag(line))?;
    let start = (place.column as usize).saturating_sub(1);
    let end = start + (place.width as usize).clamp(1, CONTEXT);
    let mut hidden = secret_ranges(line).peekable();
    let (mut parts, mut elided) = ([String::new(), String::new(), String::new()], false);
    for (index, (at, c)) in line.char_indices().enumerate().take(end + CONTEXT + 1) {
        while hidden.next_if(|range| range.end <= at).is_some() {}
        let is_far = index + CONTEXT < start || index == end + CONTEXT;
        let hides = is_far || hidden.peek().is_some_and(|range| range.contains(&at));
        let part = &mut parts[usize::from(index >= start) + usize::from(index >= end)];
        if !hides {
            part.push(c);
        } else if !elided {
            part.push('…');
        }
        elided = hides;
    }
    let [before, marked, after] = parts.map(|part| printable(&part).into_owned());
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
