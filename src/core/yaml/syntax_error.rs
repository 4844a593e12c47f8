//! The cause of a syntax error in plain words, and its remedy.

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::limits::too_deep;
use crate::base::{Diagnostic, Place};

/// Text that copying, merging or templating leaves in a file. The parser notices it only later, or vaguely.
struct Leftover {
    mark: &'static str,
    position: Position,
    cause: &'static str,
    remedy: &'static str,
}

/// Where on a line a mark breaks the syntax. Anywhere else it is part of a value.
#[derive(PartialEq)]
enum Position {
    LineStart,
    LineStartOrBeforeValue,
}

const LEFTOVERS: [Leftover; 5] = [
    Leftover {
        mark: "```",
        position: Position::LineStart,
        cause: "a Markdown code fence",
        remedy: "remove the fences around the text",
    },
    Leftover {
        mark: "<<<<<<<",
        position: Position::LineStart,
        cause: "the marker of a merge conflict",
        remedy: "finish the merge",
    },
    Leftover {
        mark: "//",
        position: Position::LineStart,
        cause: "a `//` comment",
        remedy: "remove it; YAML's comments start with `#`, and JSON has none",
    },
    Leftover {
        mark: "{{",
        position: Position::LineStart,
        cause: "a template that is not filled in",
        remedy: "run the template through its tool first",
    },
    Leftover {
        mark: "\u{a0}",
        position: Position::LineStartOrBeforeValue,
        cause: "a no-break space (U+00A0), which only looks like a space",
        remedy: "replace it with a plain space",
    },
];

/// Explains the parser's `error`, which lies at `place` in `text`.
pub fn explain(error: &ScanError, text: &str, place: &Place) -> Diagnostic {
    if let Some(before) = before_second_json_object(text) {
        return Diagnostic::error("one JSON object follows another, but a file holds only one")
            .at(&place.after(before))
            .help("put a line with `---` between them, or give each a file of its own");
    }
    let fault = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(place),
        ErrorKind::UnexpectedCharacter { .. } => {
            invalid("unexpected character").help("put the value in quotes")
        }
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar
        | ErrorKind::TabAtBlockScalarStart => {
            invalid("a tab is used as indentation").help("indent with spaces")
        }
        ErrorKind::UnknownAnchor => invalid(&error.info())
            .help("define the anchor first, or quote a value that starts with `*`"),
        _ => invalid(&error.info())
            .help("check the indentation, quotes and brackets here and on the lines above"),
    };
    leftover_near(place).unwrap_or_else(|| fault.at(place))
}

/// What precedes the second object, if `text` starts as the output of `jq '.items[]'` does.
fn before_second_json_object(text: &str) -> Option<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (first, rest) = text.split_at_checked(values.byte_offset())?;
    let rest = rest.trim_start_matches([',', ' ', '\t', '\r', '\n']);
    text.strip_suffix(rest)
        .filter(|_| first.ends_with('}') && rest.starts_with('{'))
}

fn invalid(cause: &str) -> Diagnostic {
    Diagnostic::error(format!("invalid YAML: {cause}"))
}

/// Looks at the line of `place` and the two lines above it.
fn leftover_near(place: &Place) -> Option<Diagnostic> {
    let lines = (1..=place.line).zip(place.text.as_ref()?.lines());
    for (number, line) in lines.skip(place.line.saturating_sub(3) as usize) {
        for leftover in &LEFTOVERS {
            let Some((before, _)) = line.split_once(leftover.mark) else {
                continue;
            };
            let is_before_value = leftover.position == Position::LineStartOrBeforeValue
                && before.ends_with([':', '-']);
            if before.trim().is_empty() || is_before_value {
                let place = Place {
                    line: number,
                    width: leftover.mark.chars().count() as u32,
                    ..place.after(before)
                };
                return Some(invalid(leftover.cause).at(&place).help(leftover.remedy));
            }
        }
    }
    None
}
