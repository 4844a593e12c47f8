//! The kinds of value that keys take. Where releases of systemd differ, what any of them accepts passes.

use super::{
    environment, exec,
    name::Name,
    specifier,
    syntax::{BLANKS, is_text},
    words::{self, BadWord, Split, Style},
};

/// Longer spellings stand before their own prefixes.
const TIME_UNITS: &str = "seconds second sec s minutes minute min months month M msec ms m hours hour hr h \
    days day d weeks week w years year y usec us \u{b5}s \u{3bc}s";
const SIZE_UNITS: &str = "E P T G M K B";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
    /// Not checked.
    Any,
    Boolean,
    BooleanOr(&'static str),
    OneOf(&'static str),
    Time,
    Count,
    Range(i32, i32),
    Mode,
    Percent,
    CountLimit,
    SizeLimit,
    Memory,
    Tasks,
    Units,
    Command,
    Assignments,
    EnvironmentFile,
}

/// Neither text quotes the value, which may be a secret.
pub struct BadValue {
    pub cause: String,
    pub remedy: String,
}

impl ValueKind {
    /// Whether `text` is a sound list and then a comment. systemd takes such a list word by word.
    pub(super) fn has_words_before_comment(self, text: &str) -> bool {
        // A mark may also stand inside quotes.
        const MOST_MARKS: usize = 10;
        let marks = text.match_indices('#').take(MOST_MARKS);
        let mut lists = marks.filter_map(|(at, _)| text[..at].strip_suffix(BLANKS));
        matches!(self, Self::Assignments | Self::Units)
            && lists.any(|list| self.check(list).is_ok())
    }

    /// An empty value passes: it resets most keys.
    pub fn check(self, text: &str) -> Result<(), BadValue> {
        let listed = |words: &str| words.split(' ').any(|word| word == text);
        let unlimited = text == "infinity";
        let (valid, wanted) = match self {
            _ if text.is_empty() => return Ok(()),
            Self::Any => return Ok(()),
            Self::Command => return check_command(text),
            Self::Assignments => return check_assignments(text),
            Self::EnvironmentFile => return check_environment_file(text),
            Self::Boolean => (boolean(text).is_some(), "yes or no".into()),
            Self::BooleanOr(words) => (
                boolean(text).is_some() || listed(words),
                format!("one of yes, no, {}", words.replace(' ', ", ")),
            ),
            Self::OneOf(words) => (
                listed(words),
                format!("one of {}", words.replace(' ', ", ")),
            ),
            Self::Time => (
                unlimited || is_amount(text, TIME_UNITS),
                "a time such as 30, 500ms or 1min 30s, or infinity".into(),
            ),
            Self::Count => (count(text).is_some(), "a whole number".into()),
            Self::Range(low, high) => {
                let number = text
                    .strip_prefix('-')
                    .map_or_else(|| count(text), |digits| count(digits).map(|n| -n));
                (
                    number.is_some_and(|n| (low.into()..=high.into()).contains(&n)),
                    format!("a whole number from {low} to {high}"),
                )
            }
            Self::Mode => (
                u16::from_str_radix(text, 8).is_ok_and(|mode| mode <= 0o7777),
                "an octal mode such as 0750".into(),
            ),
            Self::Percent => (is_percent(text), "a percentage such as 50%".into()),
            Self::CountLimit => {
                let one = |text: &str| {
                    if text == "infinity" {
                        Some(i128::MAX)
                    } else {
                        count(text)
                    }
                };
                let ordered = halves(text).map(one);
                (
                    matches!(ordered, [Some(soft), Some(hard)] if soft <= hard),
                    "a whole number or infinity, or two as soft:hard with the lower first".into(),
                )
            }
            Self::SizeLimit => (
                halves(text)
                    .iter()
                    .all(|half| *half == "infinity" || is_amount(half, SIZE_UNITS)),
                "a size such as 64M or infinity, or two as soft:hard".into(),
            ),
            Self::Memory => (
                unlimited || is_percent(text) || is_amount(text, SIZE_UNITS),
                "a size such as 512M or 2G (not Mi, GB or g), a percentage, or infinity".into(),
            ),
            Self::Tasks => (
                unlimited || is_percent(text) || count(text).is_some(),
                "a whole number, a percentage, or infinity".into(),
            ),
            Self::Units => (
                text.split(BLANKS)
                    .all(|name| name.is_empty() || name.contains('%') || Name::parse(name).is_ok()),
                "unit names with their types, such as containerd.service, with spaces between"
                    .into(),
            ),
        };
        let comment = if text.contains(" #") {
            "; a comment needs a line of its own"
        } else {
            ""
        };
        if valid {
            Ok(())
        } else {
            bad_value(
                "systemd cannot parse its value",
                &format!("write {wanted}{comment}"),
            )
        }
    }
}

fn bad_value(cause: &str, remedy: &str) -> Result<(), BadValue> {
    Err(BadValue {
        cause: cause.to_owned(),
        remedy: remedy.to_owned(),
    })
}

fn bad_word(bad: BadWord) -> Result<(), BadValue> {
    match bad {
        BadWord::OpenQuote => bad_value(&bad.to_string(), "close it, or put a backslash before it"),
        BadWord::Escape => bad_value(&bad.to_string(), r"write \\ for a backslash"),
        // These are bytes that a program may well want.
        BadWord::NotText => Ok(()),
    }
}

fn bad_specifier() -> Result<(), BadValue> {
    bad_value(
        &exec::BadCommand::Specifier.to_string(),
        "write %% for a percent sign",
    )
}

fn check_command(text: &str) -> Result<(), BadValue> {
    let parsed = exec::parse(text);
    match parsed.error {
        Some(exec::BadCommand::Word(bad)) => bad_word(bad),
        Some(exec::BadCommand::Specifier) => bad_specifier(),
        Some(bad) => bad_value(
            &bad.to_string(),
            "start with the program's full path, then its arguments",
        ),
        None => Ok(()),
    }
}

fn check_assignments(text: &str) -> Result<(), BadValue> {
    let Split { words, error } = words::split(text, Style::Strict);
    let assigns = |word: &String| {
        word.split_once('=')
            .is_some_and(|(name, _)| environment::is_name(&name.replace('%', "_")))
            && is_text(word)
    };
    match error {
        Some(BadWord::NotText) => {
            bad_value(&BadWord::NotText.to_string(), "a variable holds only text")
        }
        Some(bad) => bad_word(bad),
        None if !words.iter().all(|word| specifier::all_valid(word)) => bad_specifier(),
        None if !words.iter().all(assigns) => bad_value(
            "one of its words is not NAME=value",
            "put quotes around an assignment that has spaces: Environment=\"NAME=one two\"",
        ),
        None => Ok(()),
    }
}

fn check_environment_file(text: &str) -> Result<(), BadValue> {
    let path = text.strip_prefix('-').unwrap_or(text);
    if !specifier::all_valid(path) {
        bad_specifier()
    } else if !path.starts_with(['/', '%']) || path.split('/').any(|part| part == "..") {
        bad_value(
            "its path is not absolute",
            "write one full path with no quotes and no `..`; a `-` before it makes the file optional",
        )
    } else {
        Ok(())
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "yes" | "y" | "true" | "t" | "on" => Some(true),
        "0" | "no" | "n" | "false" | "f" | "off" => Some(false),
        _ => None,
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_once(':').unwrap_or((text, text)).into()
}

fn count(text: &str) -> Option<i128> {
    let text = text.to_ascii_lowercase();
    let mut prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter();
    let based = prefixed.find_map(|(prefix, radix)| {
        Some((
            text.strip_prefix(prefix).filter(|rest| !rest.is_empty())?,
            radix,
        ))
    });
    let (digits, radix) = based.unwrap_or((&text, 10));
    u64::from_str_radix(digits, radix).ok().map(i128::from)
}

/// What follows the decimal number at the start of `text`.
fn after_number(text: &str) -> Option<&str> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let digit = |c: char| c.is_ascii_digit();
    let rest = text.trim_start_matches(digit);
    let rest = rest
        .strip_prefix('.')
        .map_or(rest, |fraction| fraction.trim_start_matches(digit));
    text.strip_suffix(rest)?.contains(digit).then_some(rest)
}

fn is_percent(text: &str) -> bool {
    matches!(after_number(text), Some("%" | "\u{2030}" | "\u{2031}"))
}

/// Numbers, each perhaps with one of `units`.
fn is_amount(text: &str, units: &str) -> bool {
    let mut text = text.trim_start_matches(BLANKS);
    while let Some(rest) = after_number(text).filter(|rest| !rest.starts_with('.')) {
        let rest = rest.trim_start_matches(BLANKS);
        text = units
            .split(' ')
            .find_map(|unit| rest.strip_prefix(unit))
            .unwrap_or(rest)
            .trim_start_matches(BLANKS);
        if text.is_empty() {
            return true;
        }
    }
    false
}
