//! All output. Results go to standard output, diagnostics and progress to standard error, and users' text
//! reaches either only with its control characters spelt out.

mod diagnostic;
pub mod diff;
mod manifests;
pub mod plan;

use std::{
    fmt::Display,
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
use anstyle::{AnsiColor, Style};
use serde::Serialize;

pub use self::{
    diagnostic::{diagnostic, diagnostics, unquoted},
    manifests::manifests,
};
use crate::{
    base::{Diagnostics, text},
    reconcile::Event,
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

static LOST: AtomicBool = AtomicBool::new(false);

/// Text for a terminal. Its colours are dropped where it goes elsewhere.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: impl Display) -> &mut Self {
        self.lead(Style::new(), &text.to_string(), "")
    }

    /// A line that starts with words in `style`.
    pub fn lead(&mut self, style: Style, lead: &str, rest: impl Display) -> &mut Self {
        let rest = rest.to_string();
        let space = if rest.is_empty() { "" } else { " " };
        self.0 += &format!(
            "{style}{}{style:#}{space}{}\n",
            text::printable(lead),
            text::printable(&rest)
        );
        self
    }

    /// Rows in aligned columns.
    pub fn table<const N: usize>(
        &mut self,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let widths: [usize; N] = std::array::from_fn(|n| {
            rows.iter()
                .map(|row| row[n].chars().count())
                .max()
                .unwrap_or(0)
        });
        for row in rows {
            let padded = |(cell, width): (&String, usize)| {
                cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
            };
            self.line(
                row.iter()
                    .zip(widths)
                    .map(padded)
                    .collect::<String>()
                    .trim_end(),
            );
        }
        self
    }

    pub fn print(&self) {
        // In one write, where a stream that strips colours would make one for each line.
        match AutoStream::choice(&io::stdout()) {
            ColorChoice::Never => out(&strip_str(&self.0).to_string()),
            _ => out(&self.0),
        }
    }

    pub fn print_to_stderr(&self) {
        err(&self.0);
    }
}

/// Exactly `text`, for output that programs read.
pub fn out(text: &str) {
    let mut stdout = io::stdout();
    written(
        stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush()),
    );
}

pub fn json(value: &impl Serialize) {
    match serde_json::to_string_pretty(value) {
        Ok(text) => out(&(escape_rest(&text) + "\n")),
        Err(cause) => written(Err(cause.into())),
    }
}

/// JSON escapes only ASCII's control characters, and terminals obey others too.
fn escape_rest(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && text::steers(c) {
            escaped += &format!("\\u{:04x}", u32::from(c))
        } else {
            escaped.push(c)
        }
    }
    escaped
}

fn err(text: &str) {
    if anstream::stderr()
        .write_all(text.as_bytes())
        .is_err_and(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
    {
        LOST.store(true, Ordering::Relaxed);
    }
}

/// Output that fails must not stop a change halfway, so the failure is kept for the exit status.
fn written(result: io::Result<()>) {
    if let Some(cause) = result
        .err()
        .filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
    {
        LOST.store(true, Ordering::Relaxed);
        err(&format!(
            "{BAD}error{BAD:#}: cannot write the output: {cause}\n"
        ));
    }
}

pub fn was_lost() -> bool {
    LOST.load(Ordering::Relaxed)
}

pub fn progress(event: &Event) {
    let mut page = Page::default();
    match event {
        Event::Doing(what) => page.lead(DIM, "..", what),
        Event::Trouble(what) => page.lead(WARN, "!!", what),
        Event::Recorded(record) if record.revision.is_none() => {
            page.lead(WARN, "!!", record.reason.clone().unwrap_or_default())
        }
        Event::Recorded(_) | Event::Planned { .. } => return,
    }
    .print_to_stderr();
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
