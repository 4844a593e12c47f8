//! Writes to standard output and standard error, and remembers whether a write failed.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use mcfgd_core::base::text;
use serde::Serialize;

use super::style::BAD;

static LOST: AtomicBool = AtomicBool::new(false);

/// Exactly `text`, for output that programs read.
pub fn out(text: &str) {
    let mut stdout = io::stdout();
    note_failure(
        stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush()),
    );
}

pub fn json(value: &impl Serialize) {
    match serde_json::to_string_pretty(value) {
        Ok(text) => out(&(escape_terminal_controls(&text) + "\n")),
        Err(cause) => note_failure(Err(cause.into())),
    }
}

/// JSON escapes only ASCII's control characters, and terminals obey others too.
fn escape_terminal_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && text::is_terminal_control(c) {
            escaped += &format!("\\u{:04x}", u32::from(c))
        } else {
            escaped.push(c)
        }
    }
    escaped
}

pub fn err(text: &str) {
    if anstream::stderr()
        .write_all(text.as_bytes())
        .is_err_and(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
    {
        LOST.store(true, Ordering::Relaxed);
    }
}

/// Output that fails must not stop a change halfway, so the failure is kept for the exit status.
fn note_failure(result: io::Result<()>) {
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

/// Whether any output could not be written.
pub fn was_lost() -> bool {
    LOST.load(Ordering::Relaxed)
}
