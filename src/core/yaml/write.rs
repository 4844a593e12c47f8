//! Values to YAML that reads the same under YAML 1.1 and 1.2.
//!
//! Patched static pods and computed snippets are written with this, so other bytes for the same value would make an
//! upgrade change those files.

use serde::Serialize;

use super::{Element, Value, parse, scalar};
use crate::base::Diagnostic;

/// One document in kubectl's layout, with keys in the order in which `value` gives them.
pub fn to_string(value: &impl Serialize) -> Result<String, Diagnostic> {
    // By way of JSON text, because `serde_json::Value` would sort the keys.
    let json = serde_json::to_string(value).map_err(|error| {
        Diagnostic::error(format!("the value cannot be written as YAML: {error}"))
    })?;
    let mut out = String::new();
    match parse("generated YAML", escaped(&json).as_bytes())?.first() {
        Some(node) => match node.as_str() {
            Some(text) => out.extend([&inline(text), "\n"]),
            None => write(&mut out, node, 0),
        },
        None => out.push_str("null\n"),
    }
    Ok(out)
}

/// Writes `node` where `out` ends, and its further lines at `indent`.
fn write(out: &mut String, node: &Element, indent: usize) {
    match &node.value {
        Value::List(items) if !items.is_empty() => {
            for item in items {
                pad(out, indent);
                out.push_str("- ");
                write(out, item, indent + 2);
            }
        }
        Value::Map(pairs) if !pairs.is_empty() => {
            for (key, node) in pairs {
                pad(out, indent);
                out.push_str(&inline(&key.name));
                let (separator, indent) = match &node.value {
                    Value::List(items) if !items.is_empty() => (":\n", indent),
                    Value::Map(pairs) if !pairs.is_empty() => (":\n", indent + 2),
                    _ => (": ", indent + 2),
                };
                out.push_str(separator);
                write(out, node, indent);
            }
        }
        Value::String(text) if fits_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                if !line.is_empty() {
                    pad(out, indent);
                }
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&inline(text), "\n"]),
        _ => out.extend([&node.to_json().to_string(), "\n"]),
    }
}

/// Indents, if `out` is at the start of a line.
fn pad(out: &mut String, indent: usize) {
    if out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

fn needs_escape(c: char) -> bool {
    !scalar::is_literal(c)
        || matches!(c, '\r' | '\u{feff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text with white space at its edges, or at the end of a line, is safer from editors in quotes.
fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.contains(needs_escape)
        && !text.lines().any(|line| line.ends_with([' ', '\t']))
}

/// `text` on one line: bare only where no YAML reader could take it for anything else.
fn inline(text: &str) -> String {
    let bare = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:;,+=%@()".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && scalar::plain(text).is_none()
        // Dates, base-60 numbers and numbers too large for Kubernetes are not strings to other readers.
        && !(text.starts_with(|c: char| c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_hexdigit() || " -+_.:xoTtZ".contains(c)));
    if bare {
        text.to_owned()
    } else {
        escaped(&serde_json::Value::from(text).to_string())
    }
}

/// JSON as YAML, which allows fewer characters to stand for themselves.
fn escaped(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        if needs_escape(c) {
            out.push_str(&format!("\\u{:04x}", u32::from(c)))
        } else {
            out.push(c)
        }
    }
    out
}
