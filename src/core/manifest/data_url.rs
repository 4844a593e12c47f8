//! `data:` URLs, as strictly as Ignition reads them. A browser's rules would accept more and change the bytes.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    PAD.with_decode_allow_trailing_bits(true),
);
const MEDIA_TYPES: [&str; 9] = [
    "text",
    "image",
    "audio",
    "video",
    "application",
    "message",
    "multipart",
    "x-",
    "X-",
];

/// Offsets count characters of the URL from 1. The data itself may be a secret and is never shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadUrl {
    #[error("it does not start with `data:`")]
    Scheme,
    #[error(
        "what stands between `data:` and the first comma is malformed, or the comma is missing"
    )]
    Header,
    #[error("character {0} is a line break")]
    LineBreak(usize),
    #[error("character {0} must be percent-encoded")]
    Unescaped(usize),
    #[error("the `%` at character {0} is not followed by two hexadecimal digits")]
    Percent(usize),
    #[error("character {0} is not in the standard base64 alphabet")]
    Alphabet(usize),
    #[error("the base64 is cut short or wrongly padded")]
    Padding,
}

impl BadUrl {
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Scheme | Self::Header => {
                "write `data:,TEXT` with percent-encoding, or `data:;base64,BASE64`"
            }
            Self::LineBreak(_) => {
                "keep the URL on one line; a block scalar needs `|-` to drop its last line break"
            }
            Self::Unescaped(_) => {
                "write a space as %20 and `#` as %23, and so on, or use `data:;base64,`"
            }
            Self::Percent(_) => "write a percent sign as %25",
            Self::Alphabet(_) | Self::Padding => "encode the file again with `base64 -w0`",
        }
    }
}

/// A lookup table of letters, digits and `more`. Most of a manifest's bytes are checked against one.
const fn alphabet(mut more: &[u8]) -> [bool; 256] {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric();
        byte += 1;
    }
    while let [first, rest @ ..] = more {
        table[*first as usize] = true;
        more = rest;
    }
    table
}

const IN_BASE64: [bool; 256] = alphabet(b"+/=");
const UNESCAPED: [bool; 256] = alphabet(b"!$%&'()*+,-./:;=?@_~");

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Base64,
    Percent,
}

pub fn decode(url: &str) -> Result<Vec<u8>, BadUrl> {
    let rest = url.strip_prefix("data:").ok_or(BadUrl::Scheme)?;
    let (encoding, data) = header(rest).ok_or(BadUrl::Header)?;
    let is_base64 = encoding == Encoding::Base64;
    // Everything before the first fault is ASCII, so an offset in bytes is also one in characters.
    let start = url.len() - data.len() + 1;
    let allowed = if is_base64 { &IN_BASE64 } else { &UNESCAPED };
    match data
        .bytes()
        .enumerate()
        .find(|(_, byte)| !allowed[usize::from(*byte)])
    {
        Some((at, b'\n' | b'\r')) => Err(BadUrl::LineBreak(start + at)),
        Some((at, _)) if is_base64 => Err(BadUrl::Alphabet(start + at)),
        Some((at, _)) => Err(BadUrl::Unescaped(start + at)),
        None if is_base64 => BASE64.decode(data).map_err(|_| BadUrl::Padding),
        None => unescape(data).map_err(|at| BadUrl::Percent(start + at)),
    }
}

/// Reads `[type/subtype][;name=value]...[;base64],` and returns the encoding and the data that follows.
fn header(mut rest: &str) -> Option<(Encoding, &str)> {
    if !rest.starts_with([';', ',']) {
        let (media_type, tail) = token(rest);
        MEDIA_TYPES
            .iter()
            .find(|known| media_type.starts_with(**known))?;
        rest = token(tail.strip_prefix('/')?).1;
    }
    loop {
        if let Some(data) = rest.strip_prefix(";base64,") {
            return Some((Encoding::Base64, data));
        }
        let Some(parameter) = rest.strip_prefix(';') else {
            return Some((Encoding::Percent, rest.strip_prefix(',')?));
        };
        let (name, tail) = token(parameter);
        if name.is_empty() {
            return None;
        }
        let value = tail.strip_prefix('=')?;
        rest = match (value.strip_prefix('"'), token(value)) {
            (Some(quoted), _) => after_quote(quoted)?,
            (None, (word, tail)) if !word.is_empty() && unescape(word).is_ok() => tail,
            _ => return None,
        };
    }
}

/// Splits `text` after its leading MIME token.
fn token(text: &str) -> (&str, &str) {
    let ends = |c: char| !c.is_ascii_graphic() || r#"()<>@,;:\"/[]?="#.contains(c);
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

/// What follows the closing quote of a quoted value, which may have Go's escapes.
fn after_quote(mut rest: &str) -> Option<&str> {
    loop {
        let number = |from, to, radix| {
            u32::from_str_radix(
                rest.get(from..to)
                    .filter(|digits: &&str| !digits.starts_with('+'))?,
                radix,
            )
            .ok()
        };
        let length = match rest.as_bytes() {
            [b'"', ..] => return rest.get(1..),
            [
                b'\\',
                b'a' | b'b' | b'f' | b'n' | b'r' | b't' | b'v' | b'\\' | b'"',
                ..,
            ] => 2,
            [b'\\', b'0'..=b'3', ..] => number(1, 4, 8).and(Some(4))?,
            [b'\\', b'x', ..] => number(2, 4, 16).and(Some(4))?,
            [b'\\', b'u', ..] => number(2, 6, 16).and_then(char::from_u32).and(Some(6))?,
            [b'\\', b'U', ..] => number(2, 10, 16).and_then(char::from_u32).and(Some(10))?,
            [byte @ b' '..=b'~', ..] if !matches!(byte, b'\\' | b'#') => 1,
            _ => return None,
        };
        rest = rest.get(length..)?;
    }
}

/// The error is the offset of a stray `%`.
fn unescape(text: &str) -> Result<Vec<u8>, usize> {
    let mut out = Vec::with_capacity(text.len());
    let mut from = 0;
    for (at, _) in text.match_indices('%') {
        let digit = |at: usize| char::from(*text.as_bytes().get(at)?).to_digit(16);
        let (high, low) = digit(at + 1).zip(digit(at + 2)).ok_or(at)?;
        out.extend_from_slice(&text.as_bytes()[from..at]);
        out.push((high * 16 + low) as u8);
        from = at + 3;
    }
    out.extend_from_slice(&text.as_bytes()[from..]);
    Ok(out)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn decodes_each_spelling() {
        for (url, text) in [
            ("data:,", ""),
            ("data:;base64,", ""),
            ("data:,a+b%20c%0a,;=?'", "a+b c\n,;=?'"),
            ("data:text/plain,a", "a"),
            ("data:text/plain;charset=utf-8;base64,YQ==", "a"),
            ("data:;charset=utf-8,a", "a"),
            ("data:x-own/;name=\"a, \\\"b\";base64,YWI=", "ab"),
            ("data:;base64,YR==", "a"),
            (r#"data:;name="\x41\101\u0041",a"#, "a"),
        ] {
            assert_eq!(decode(url), Ok(text.into()), "{url}");
        }
    }

    #[test]
    fn refuses_what_ignition_refuses() {
        for (url, fault) in [
            ("DATA:,a", BadUrl::Scheme),
            ("data:a", BadUrl::Header),
            ("data:base64,YQ==", BadUrl::Header),
            ("data:plain/text,a", BadUrl::Header),
            ("data:text/plain; charset=utf-8,a", BadUrl::Header),
            ("data:;BASE64,YQ==", BadUrl::Header),
            ("data:;base64;charset=utf-8,YQ==", BadUrl::Header),
            ("data:;charset=,a", BadUrl::Header),
            (r#"data:;name="\x4",a"#, BadUrl::Header),
            ("data:,a b", BadUrl::Unescaped(8)),
            ("data:,a#b", BadUrl::Unescaped(8)),
            ("data:,\"", BadUrl::Unescaped(7)),
            ("data:,é", BadUrl::Unescaped(7)),
            ("data:,a\n", BadUrl::LineBreak(8)),
            ("data:;base64,YQ==\n", BadUrl::LineBreak(18)),
            ("data:,%zz", BadUrl::Percent(7)),
            ("data:,a%4", BadUrl::Percent(8)),
            ("data:;base64,YQ", BadUrl::Padding),
            ("data:;base64,YQ==YQ==", BadUrl::Padding),
            ("data:;base64, YQ==", BadUrl::Alphabet(14)),
            ("data:;base64,-_-_", BadUrl::Alphabet(14)),
            ("data:;base64,YQ%3D%3D", BadUrl::Alphabet(16)),
        ] {
            assert_eq!(decode(url), Err(fault), "{url}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn both_encodings_give_the_bytes_back(bytes: Vec<u8>) {
            let spell = |byte: &u8| match byte {
                b'a'..=b'z' | b'+' | b',' | b';' => char::from(*byte).to_string(),
                _ => format!("%{byte:02x}"),
            };
            prop_assert_eq!(&decode(&format!("data:,{}", bytes.iter().map(spell).collect::<String>())).unwrap(), &bytes);
            prop_assert_eq!(decode(&format!("data:;base64,{}", BASE64.encode(&bytes))).unwrap(), bytes);
        }

        #[test]
        fn no_character_of_the_data_is_dropped(data in "[a4%#é \n,;+]{0,6}") {
            if let Ok(bytes) = decode(&format!("data:,{data}")) {
                prop_assert_eq!(bytes.len(), data.len() - 2 * data.matches('%').count());
            }
        }

        #[test]
        fn any_header_is_judged_without_a_panic(header in "(text|/|;|=|\"|\\\\|%|é|base64|a){0,8}") {
            let result = decode(&format!("data:{header},"));
            prop_assert!(result == Ok(Vec::new()) || result == Err(BadUrl::Header));
        }
    }
}
