//! Keeps a warning from being printed by both ends of a pipe, as in `mcfgd kubelet set … | mcfgd apply -f -`.
//!
//! The first command must print it, since it cannot know who reads on. It also says so in a YAML comment.

use std::{collections::BTreeSet, io, sync::OnceLock};

use mcfgd_core::base::{Diagnostic, Diagnostics, text::printable};
use rustix::fs::{FileType, fstat};

const MARK: &str = "# Printed as a warning: ";

static PRINTED_UPSTREAM: OnceLock<BTreeSet<String>> = OnceLock::new();

/// The comments that end the manifests. There are none unless these go into a pipe.
pub fn comments(found: &Diagnostics) -> String {
    let is_pipe = fstat(io::stdout())
        .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo);
    if !is_pipe {
        return String::new();
    }
    let comment = |warning: &Diagnostic| format!("{MARK}{}\n", printable(&warning.message));
    found.warnings().map(comment).collect()
}

/// Takes note of such comments in standard input.
pub fn note_comments(input: &[u8]) {
    PRINTED_UPSTREAM.get_or_init(|| {
        let text = String::from_utf8_lossy(input);
        let messages = text.lines().filter_map(|line| line.strip_prefix(MARK));
        messages.map(str::to_owned).collect()
    });
}

pub fn was_printed(warning: &Diagnostic) -> bool {
    let printed = PRINTED_UPSTREAM.get();
    printed.is_some_and(|messages| messages.contains(&*printable(&warning.message)))
}
