//! Durations as Kubernetes writes them.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;

/// Go's syntax (`90s`, `1h30m`, `1.5h`) with `d` for 24 hours, and never negative. The error is a cause such as
/// "it is negative". The result is at most 292 years, so it can be added to any clock.
pub fn duration(text: &str) -> Result<Duration, String> {
    let too_long = || "it is too long".to_owned();
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = match text.strip_prefix('+').unwrap_or(text) {
        "0" => return Ok(Duration::ZERO),
        "" => return Err("it is empty".into()),
        rest if rest.starts_with('-') => return Err("it is negative".into()),
        rest => rest,
    };
    let mut total = 0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err("each part must start with a number".into());
        }
        let unit = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3_600 * SECOND,
            "d" => 86_400 * SECOND,
            _ => return Err("each number needs one of the units ns, us, ms, s, m, h and d".into()),
        };
        let whole: u64 = if whole.is_empty() {
            0
        } else {
            whole.parse().map_err(|_| too_long())?
        };
        let part = fraction.bytes().rev().fold(0, |part, digit| {
            (part + u128::from(digit - b'0') * unit) / 10
        });
        total = (u128::from(whole) * unit + part).saturating_add(total);
        rest = tail;
    }
    i64::try_from(total)
        .map(|nanos| Duration::from_nanos(nanos.unsigned_abs()))
        .map_err(|_| too_long())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations_and_days() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("250ms", 250),
            ("1h30m", 5_400_000),
            ("1.5m", 90_000),
            (".5s", 500),
            ("1d", 86_400_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in [
            "",
            "10",
            "-1s",
            "s",
            ".s",
            "1.2.3s",
            "1w",
            "1 s",
            "1h30",
            "999999d",
            "99999999999999999999999s",
        ] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
