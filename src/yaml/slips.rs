//! What copying, merging and templating leave in a file. The parser trips over these only later, or vaguely.

use crate::base::{Diagnostic, Place};

/// A mark, whether it counts only at the start of a line, the cause and the remedy.
const SLIPS: [(&str, bool, &str, &str); 5] = [
    (
        "```",
        true,
        "a Markdown code fence",
        "remove the fences around the text",
    ),
    (
        "<<<<<<<",
        true,
        "the marker of a merge conflict",
        "finish the merge",
    ),
    (
        "//",
        true,
        "a `//` comment",
        "remove it; YAML's comments start with `#`, and JSON has none",
    ),
    (
        "{{",
        true,
        "a template that is not filled in",
        "run the template through its tool first",
    ),
    (
        "\u{a0}",
        false,
        "a no-break space (U+00A0), which only looks like a space",
        "replace it with a plain space",
    ),
];

/// The likely cause of a syntax error at `place`, on its line or the two above.
pub fn near(place: &Place) -> Option<Diagnostic> {
    let lines = (1..=place.line).zip(place.text.as_ref()?.lines());
    lines
        .skip(place.line.saturating_sub(3) as usize)
        .find_map(|(number, line)| {
            SLIPS.iter().find_map(|&(mark, leads, cause, remedy)| {
                let (before, _) = line.split_once(mark)?;
                let is_syntax =
                    before.trim().is_empty() || (!leads && before.ends_with([':', '-']));
                let (column, width) = (
                    u32::try_from(before.chars().count() + 1).ok()?,
                    mark.chars().count() as u32,
                );
                let place = Place {
                    line: number,
                    column,
                    width,
                    ..place.clone()
                };
                is_syntax.then(|| {
                    Diagnostic::error(format!("invalid YAML: {cause}"))
                        .at(&place)
                        .help(remedy)
                })
            })
        })
}
