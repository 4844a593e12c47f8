//! Variables: their names, and the syntax of an `EnvironmentFile=`, which is not quite a shell's.

use std::{iter::Peekable, str::Chars};

use super::syntax::{BLANKS, is_text};

pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a comment that ends in a backslash takes the next line with it, as it did until systemd 254.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comments {
    Continue,
    End,
}

/// The assignments in order, or `None` where systemd rejects the whole file as not being text.
pub fn parse_file(bytes: &[u8], comments: Comments) -> Option<Vec<(String, String)>> {
    // Bytes that are not UTF-8 are harmless in a comment. They become U+FFFF here, which `is_text` rejects below
    // if it turns up in a name or a value.
    let pieces = bytes.utf8_chunks().flat_map(|chunk| {
        [
            chunk.valid(),
            if chunk.invalid().is_empty() {
                ""
            } else {
                "\u{ffff}"
            },
        ]
    });
    let text = String::from_iter(pieces);
    let mut chars = text.chars().peekable();
    let mut found = Vec::new();
    while let Some(first) = chars.find(|c| !BLANKS.contains(c)) {
        if matches!(first, '#' | ';') {
            while let Some(c) = chars.next_if(within_line) {
                chars.next_if(|next| {
                    c == '\\' && (comments == Comments::Continue || within_line(next))
                });
            }
            continue;
        }
        let mut name = String::from(first);
        name.extend(std::iter::from_fn(|| {
            chars.next_if(|c| *c != '=' && within_line(c))
        }));
        if chars.next() == Some('=') {
            found.push((name.trim_end_matches(BLANKS).to_owned(), value(&mut chars)));
        }
    }
    let readable = !bytes.contains(&0)
        && found
            .iter()
            .all(|(name, value)| is_text(name) && is_text(value));
    found.retain(|(name, _)| is_name(name));
    readable.then_some(found)
}

fn within_line(c: &char) -> bool {
    !matches!(c, '\n' | '\r')
}

/// A value is any number of quoted pieces, then perhaps an unquoted one, in which quotes are ordinary characters.
fn value(chars: &mut Peekable<Chars>) -> String {
    let mut value = String::new();
    while let Some(opener) = chars.next_if(|c| matches!(c, ' ' | '\t' | '\'' | '"')) {
        while !BLANKS.contains(&opener)
            && let Some(c) = chars.next().filter(|c| *c != opener)
        {
            if (opener, c) != ('"', '\\') {
                value.push(c);
                continue;
            }
            match chars.next() {
                Some(special @ ('"' | '\\' | '`' | '$')) => value.push(special),
                Some('\n') | None => {}
                Some(other) => value.extend([c, other]),
            }
        }
    }
    let mut kept = value.len();
    while let Some(c) = chars.next_if(within_line) {
        value.extend(if c == '\\' {
            chars.next().filter(within_line)
        } else {
            Some(c)
        });
        if !BLANKS.contains(&c) {
            kept = value.len();
        }
    }
    value.truncate(kept);
    value
}
