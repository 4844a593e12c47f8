//! `/etc/passwd`, `/etc/group` and `/etc/shadow`.

use std::collections::BTreeSet;

use mcfgd_core::base::{Diagnostic, Diagnostics, text};

use super::format::Format;
use crate::checks::file::{Extent, File};

pub const FORMAT: Format = Format::lines(|file| Database::of(file).is_some(), check);

#[derive(Clone, Copy, PartialEq)]
enum Database {
    Passwd,
    Group,
    Shadow,
}

impl Database {
    fn of(file: &File) -> Option<Self> {
        match file.path.as_str() {
            "/etc/passwd" => Some(Self::Passwd),
            "/etc/group" => Some(Self::Group),
            "/etc/shadow" => Some(Self::Shadow),
            _ => None,
        }
    }

    /// The names of a line's fields. Those that end in `ID` are numbers.
    fn layout(self) -> &'static str {
        match self {
            Self::Passwd => "NAME:x:UID:GID:COMMENT:HOME:SHELL",
            Self::Group => "NAME:x:GID:MEMBERS",
            Self::Shadow => "NAME:HASH:CHANGED:MIN:MAX:WARN:INACTIVE:EXPIRES:",
        }
    }

    fn is_well_formed(self, line: &str) -> bool {
        let names = self.layout().split(':');
        line.split(':').count() == names.clone().count()
            && names
                .zip(line.split(':'))
                .all(|(name, field)| !name.ends_with("ID") || field.parse::<u32>().is_ok())
    }
}

fn check(file: &File, found: &mut Diagnostics) {
    let Some(database) = Database::of(file) else {
        return;
    };
    if file.has_byte_order_mark() {
        found.push(file.byte_order_mark_error("the C library"));
        return;
    }
    if let Some(at) = file.text().find("\r\n") {
        let fault = Diagnostic::error(
            "the lines end in CRLF, which becomes part of each line's last field",
        );
        found.push(
            fault
                .at(&file.place(at..at + 1))
                .help("save the file with LF line ends"),
        );
    }
    let mut has_root = false;
    // A line that starts with `+` or `-` refers to NIS.
    for line in file.lines(&['#', '+', '-']) {
        let mut fields = line.text.split(':');
        has_root |= fields.next() == Some("root")
            && (database == Database::Shadow || fields.nth(1) == Some("0"));
        if !database.is_well_formed(line.text) {
            let warning =
                Diagnostic::warning("this line is malformed, so its account may not work");
            found.push(
                warning
                    .at(&line.place)
                    .help(format!("write {}", database.layout())),
            );
        }
    }
    if file.extent == Extent::Whole {
        if !has_root {
            let fault = Diagnostic::error(format!("{} would have no entry for root", file.path))
                .at(&file.whole())
                .help("`contents` replaces the whole file; to add a line to the node's own file, use `append`");
            found.push(if database == Database::Passwd {
                fault
            } else {
                fault.into_warning()
            });
        }
        warn_of_dropped_accounts(file, found);
    }
}

fn warn_of_dropped_accounts(file: &File, found: &mut Diagnostics) {
    fn names(text: &str) -> BTreeSet<&str> {
        let entries = text
            .lines()
            .filter(|line| !line.starts_with(['#', '+', '-']));
        entries
            .filter_map(|line| Some(line.split_once(':')?.0))
            .collect()
    }
    let original = String::from_utf8_lossy(file.original.unwrap_or_default());
    let mut dropped = &names(&original) - &names(file.text());
    dropped.remove("root");
    if !dropped.is_empty() {
        let dropped = text::list(dropped.iter().map(|name| file.quote(name)));
        found.push(
            Diagnostic::warning(format!("the node would lose these accounts: {dropped}"))
                .at(&file.whole())
                .help("to add a line to the node's own file, use `append`"),
        );
    }
}
