//! Executable scripts whose first line the kernel cannot use.
//!
//! These are warnings, because a script that is only ever run as `sh FILE` may still work.

use mcfgd_core::base::{Diagnostic, Diagnostics};

use crate::checks::file::{Extent, File};

/// The kernel reads no more of a script's first line than this.
const LONGEST_FIRST_LINE: usize = 256;

pub fn check(file: &File, found: &mut Diagnostics) {
    if file.mode & 0o111 == 0 || file.extent != Extent::Whole {
        return;
    }
    let start = &file.bytes[..file.bytes.len().min(LONGEST_FIRST_LINE)];
    let (text, _, _) = encoding_rs::UTF_8.decode(start);
    if !text.trim_start().starts_with("#!") {
        return;
    }
    let first_line = text.split('\n').next().unwrap_or_default();
    let (cause, remedy) = if !text.starts_with("#!") {
        (
            "`#!` is not at its very start",
            "remove the blank lines and spaces before it",
        )
    } else if !start.starts_with(b"#!") {
        (
            "it starts with a byte order mark",
            "save it as UTF-8 without a byte order mark",
        )
    } else if first_line.ends_with('\r') {
        ("its first line ends in CRLF", "save it with LF line ends")
    } else {
        return;
    };
    let warning = Diagnostic::warning(format!("the script cannot be run: {cause}"));
    found.push(warning.at(&file.whole().after("")).help(remedy));
}
