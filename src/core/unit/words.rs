//! Splits a value into words, undoing quotes and backslashes.

use super::syntax::BLANKS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadWord {
    #[error("a quote is never closed")]
    OpenQuote,
    #[error("a backslash starts no escape that systemd knows")]
    Escape,
    #[error("its escapes do not make UTF-8")]
    NotText,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// C escapes, and no others.
    Strict,
    /// C escapes; any other backslash stays.
    KeepUnknown,
    /// The value of a `$VARIABLE`: a backslash only protects what follows, and a quote may stay open.
    Variable,
}

/// Takes the first word, and the blanks around it, off `text`. On an error `text` is unchanged.
pub fn next(text: &mut &str, style: Style) -> Result<Option<String>, BadWord> {
    let mut chars = text.trim_start_matches(BLANKS).chars();
    if chars.as_str().is_empty() {
        return Ok(None);
    }
    let mut word = Vec::new();
    let mut quote = None;
    let push = |word: &mut Vec<u8>, c: char| word.extend(c.encode_utf8(&mut [0; 4]).bytes());
    while let Some(c) = chars.next() {
        match c {
            '\\' if style == Style::Variable => {
                if let Some(protected) = chars.next() {
                    push(&mut word, protected);
                }
            }
            '\\' => match unescape(chars.as_str()) {
                Some((bytes, rest)) => {
                    word.extend(bytes);
                    chars = rest.chars();
                }
                None if style == Style::Strict => return Err(BadWord::Escape),
                None => {
                    push(&mut word, c);
                    if let Some(next) = chars.next() {
                        push(&mut word, next);
                    }
                }
            },
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote.is_none() && BLANKS.contains(&c) => break,
            _ => push(&mut word, c),
        }
    }
    if quote.is_some() && style != Style::Variable {
        return Err(BadWord::OpenQuote);
    }
    let word = String::from_utf8(word).map_err(|_| BadWord::NotText)?;
    *text = chars.as_str().trim_start_matches(BLANKS);
    Ok(Some(word))
}

pub struct Split {
    /// The words before the first error, which are the ones that systemd keeps.
    pub words: Vec<String>,
    pub error: Option<BadWord>,
}

pub fn split(mut text: &str, style: Style) -> Split {
    let mut words = Vec::new();
    loop {
        match next(&mut text, style) {
            Ok(Some(word)) => words.push(word),
            end => {
                return Split {
                    words,
                    error: end.err(),
                };
            }
        }
    }
}

/// The bytes that the escape at the start of `text` (after its backslash) stands for, and what follows it.
fn unescape(text: &str) -> Option<(Vec<u8>, &str)> {
    let number = |skip: usize, digits: usize, radix: u32| {
        let (digits, rest) = text.get(skip..)?.split_at_checked(digits)?;
        let value = digits.chars().try_fold(0_u32, |value, c| {
            value.checked_mul(radix)?.checked_add(c.to_digit(radix)?)
        });
        value.filter(|value| *value != 0).map(|value| (value, rest))
    };
    let byte = |(value, rest)| Some((vec![u8::try_from(value).ok()?], rest));
    let character = |(value, rest)| Some((char::from_u32(value)?.to_string().into_bytes(), rest));
    let simple = match *text.as_bytes().first()? {
        b'x' => return byte(number(1, 2, 16)?),
        b'0'..=b'7' => return byte(number(0, 3, 8)?),
        b'u' => return character(number(1, 4, 16)?),
        b'U' => return character(number(1, 8, 16)?),
        b'a' => 7,
        b'b' => 8,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 11,
        b'f' => 12,
        b'r' => b'\r',
        b's' => b' ',
        same @ (b'\\' | b'"' | b'\'') => same,
        _ => return None,
    };
    Some((vec![simple], text.get(1..)?))
}
