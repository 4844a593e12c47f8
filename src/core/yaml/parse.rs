//! Bytes to documents, in bounded memory.

use std::borrow::Cow;

use super::{
    builder::{self, Repeats},
    limits::{CopyAllowance, MAX_BYTES, MAX_COPIED_BYTES},
    node::{Element, Value},
    scalar,
};
use crate::base::{Diagnostic, Place};

/// To quote a line, a diagnostic needs a copy of the whole text. In a longer file it gives only the position.
const LONGEST_QUOTED: usize = 4 << 20;

/// One node for each document that is not empty. `file` only names the text in places.
pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Element>, Diagnostic> {
    documents(file, bytes, MAX_COPIED_BYTES, Repeats::ByMerge).map(without_empty)
}

/// As `parse`, but keeps an empty document as a null, and lets the caller say where a key may repeat.
pub fn parse_all(file: &str, bytes: &[u8], repeats: Repeats) -> Result<Vec<Element>, Diagnostic> {
    documents(file, bytes, MAX_COPIED_BYTES, repeats)
}

/// As `parse`, for text inside a document. A file may hold thousands of such texts, so the aliases of each get only
/// as much memory as a text of its length could fill without them.
pub fn parse_embedded(name: &str, text: &str) -> Result<Vec<Element>, Diagnostic> {
    let copied_bytes = MAX_COPIED_BYTES.min(text.len().saturating_mul(size_of::<Element>() / 2));
    documents(name, text.as_bytes(), copied_bytes, Repeats::ByMerge).map(without_empty)
}

fn without_empty(mut documents: Vec<Element>) -> Vec<Element> {
    documents.retain(|node| !matches!(node.value, Value::Null));
    documents
}

fn documents(
    file: &str,
    bytes: &[u8],
    copied_bytes: usize,
    repeats: Repeats,
) -> Result<Vec<Element>, Diagnostic> {
    let whole = Place::whole(file);
    if bytes.len() > MAX_BYTES {
        let message = format!(
            "the file is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        );
        return Err(Diagnostic::error(message)
            .at(&whole)
            .help("split it into several files"));
    }
    let text = decode(bytes, &whole)?;
    if may_have_a_secret(&text) {
        let documents = builder::build(&text, whole, CopyAllowance(copied_bytes), repeats);
        return documents.map_err(without_quotes);
    }
    let whole = Place {
        text: (text.len() <= LONGEST_QUOTED).then(|| text.as_ref().into()),
        ..whole
    };
    builder::build(&text, whole, CopyAllowance(copied_bytes), repeats)
}

/// It goes by the text, since a syntax error must not quote a Secret either.
fn may_have_a_secret(text: &str) -> bool {
    let follows_kind = |(at, _): (usize, &str)| {
        let before = text[..at].trim_end_matches(['S', 's', ' ', '\t', '"', '\'', ':']);
        before.ends_with("kind")
    };
    text.contains("stringData") || text.match_indices("ecret").any(follows_kind)
}

/// Leaves out what the message has in backticks, since a slip in the indentation turns a value into a key.
fn without_quotes(mut fault: Diagnostic) -> Diagnostic {
    let outside = Vec::from_iter(fault.message.split('`').step_by(2));
    fault.message = outside.join("`…`");
    fault
}

/// UTF-8, or the UTF-16 that a byte order mark announces.
fn decode<'a>(bytes: &'a [u8], whole: &Place) -> Result<Cow<'a, str>, Diagnostic> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next();
        return Err(Diagnostic::error("the file is not UTF-8 text")
            .at(&whole.after(before.unwrap_or_default()))
            .help("save it as UTF-8"));
    }
    // Most files are plain ASCII, which is much faster to check by bytes.
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n'));
    if !is_plain && let Some((at, c)) = text.char_indices().find(|(_, c)| !scalar::is_literal(*c)) {
        let message = format!(
            "the character U+{:04X} is not allowed in YAML",
            u32::from(c)
        );
        return Err(Diagnostic::error(message)
            .at(&whole.after(&text[..at]))
            .help("remove it, or write it as a \\u escape inside double quotes"));
    }
    Ok(text)
}
