//! Lines and tables for a terminal.

use std::{fmt::Display, io};

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
use anstyle::Style;
use mcfgd_core::{base::text, stored::LogLine};

use super::{
    output::{err, out},
    style::DIM,
};

const LONG: usize = 256 << 10;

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

    /// A service's log, with `margin` before each line.
    #[allow(clippy::disallowed_methods, reason = "it goes to a terminal")]
    pub fn log(&mut self, margin: &str, lines: &[LogLine]) -> &mut Self {
        for line in lines {
            self.lead(DIM, margin, line.disclose());
        }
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
        // Colours are stripped here, because a stream that strips them would make one write for each line.
        match AutoStream::choice(&io::stdout()) {
            ColorChoice::Never => out(&strip_str(&self.0).to_string()),
            _ => out(&self.0),
        }
    }

    /// Prints the lines so far if they are many, so that a long page is never in memory whole.
    pub fn print_if_long(&mut self) {
        if self.0.len() >= LONG {
            self.print();
            self.0.clear();
        }
    }

    pub fn print_to_stderr(&self) {
        err(&self.0);
    }
}
