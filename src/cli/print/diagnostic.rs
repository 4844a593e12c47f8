//! Diagnostics as a compiler shows them, but never with the contents of a file entry.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use mcfgd_core::base::{
    Diagnostic, Diagnostics,
    text::{self, printable},
};

use super::{
    BAD, Page,
    excerpt::{CONTEXT, Excerpt, excerpt},
    output::err,
    warned,
};

pub fn diagnostics(found: &Diagnostics) {
    let new = found
        .warnings()
        .filter(|warning| !warned::was_printed(warning));
    new.chain(found.errors()).for_each(diagnostic);
}

/// With no line of the input, for output that ends up in logs and tickets.
pub fn unquoted(found: &Diagnostics) {
    for finding in found.warnings().chain(found.errors()) {
        diagnostic(&finding.clone().without_lines());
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
        let file = printable(&place.file);
        let line = place.line as usize;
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
    if diagnostic.places.is_empty()
        && let Some(object) = &diagnostic.object
    {
        group = group.element(Level::NOTE.message(format!("in the object {}", printable(object))));
    }
    if let Some(help) = &diagnostic.help {
        group = group.element(
            Level::HELP.message(help.lines().map(printable).collect::<Vec<_>>().join("\n")),
        );
    }
    err(&(Renderer::styled().term_width(4 * CONTEXT).render(&[group]) + "\n\n"));
}

/// The line that closes a list of errors.
pub fn refusal(found: &Diagnostics, then: &str) {
    Page::default()
        .lead(
            BAD,
            "Refused:",
            format!("{}.{then}", text::count(found.errors().count(), "error")),
        )
        .print_to_stderr();
}
