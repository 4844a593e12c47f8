//! Values as the kubelet's Go libraries read and print them.

use std::ops::RangeInclusive;

use mcfgd_core::base;

pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1_000 * MILLISECOND;

/// Nanoseconds. Unlike mcfgd's own durations, Go's may be negative and have no days.
pub fn duration(text: &str) -> Option<i64> {
    let (sign, rest) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    if text.contains('d') || text.starts_with("-+") {
        return None;
    }
    i64::try_from(base::duration(rest).ok()?.as_nanos())
        .ok()
        .map(|nanos| sign * nanos)
}

/// "1m30s", "2h0m0s", "1.5ms".
pub fn duration_text(nanos: i64) -> String {
    let decimal = |n: u64, digits: u32| {
        let fraction = format!(
            ".{:0width$}",
            n % 10u64.pow(digits),
            width = digits as usize
        );
        format!(
            "{}{}",
            n / 10u64.pow(digits),
            fraction.trim_end_matches('0').trim_end_matches('.')
        )
    };
    const MINUTE: u64 = 60 * SECOND.unsigned_abs();
    let n = nanos.unsigned_abs();
    let text = match (n, n / MINUTE) {
        (0, _) => "0s".to_owned(),
        (..1_000, _) => format!("{n}ns"),
        (..1_000_000, _) => format!("{}\u{b5}s", decimal(n, 3)),
        (..1_000_000_000, _) => format!("{}ms", decimal(n, 6)),
        (_, 0) => format!("{}s", decimal(n, 9)),
        (_, minutes @ ..60) => format!("{minutes}m{}s", decimal(n % MINUTE, 9)),
        (_, minutes) => format!(
            "{}h{}m{}s",
            minutes / 60,
            minutes % 60,
            decimal(n % MINUTE, 9)
        ),
    };
    if nanos < 0 { format!("-{text}") } else { text }
}

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// An integer as a flag takes it, where a prefix chooses the base.
pub fn integer(text: &str) -> Option<i64> {
    let (sign, rest) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let rest = rest.to_ascii_lowercase().replace('_', "");
    let (radix, digits) = match rest.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (if rest.starts_with('0') { 8 } else { 10 }, rest.as_str()),
    };
    i64::from_str_radix(&format!("{sign}{digits}"), radix)
        .ok()
        .filter(|_| !digits.starts_with(['+', '-']))
}

/// `name` as Go's JSON decoder compares it with a field: in one case, where two letters outside ASCII count too.
pub fn folded(name: &str) -> String {
    name.replace('\u{17f}', "s")
        .replace('\u{212a}', "k")
        .to_ascii_lowercase()
}

/// A list such as `0-3,8`, as ranges that are in order and neither touch nor overlap.
#[derive(Debug, PartialEq, Eq)]
pub struct CpuSet(Vec<RangeInclusive<u64>>);

impl CpuSet {
    pub fn parse(text: &str) -> Option<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first = first.parse::<u32>().ok()?;
            let last = last.parse::<u32>().ok()?;
            (first <= last).then_some((u64::from(first), u64::from(last)))
        };
        let mut parts = text.split(',').map(range).collect::<Option<Vec<_>>>()?;
        parts.sort_unstable();
        let mut ranges: Vec<RangeInclusive<u64>> = Vec::new();
        for (first, last) in parts {
            match ranges.last_mut() {
                Some(open) if first <= open.end() + 1 => {
                    *open = *open.start()..=last.max(*open.end())
                }
                _ => ranges.push(first..=last),
            }
        }
        Some(Self(ranges))
    }

    pub fn count(&self) -> u64 {
        self.0
            .iter()
            .map(|range| range.end() - range.start() + 1)
            .sum()
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().all(|mine| {
            other
                .0
                .iter()
                .any(|range| range.contains(mine.start()) && range.contains(mine.end()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_print_as_go_prints_them() {
        for (text, shown) in [
            ("0", "0s"),
            ("1.5m", "1m30s"),
            ("168h", "168h0m0s"),
            ("1500us", "1.5ms"),
            ("-61.25s", "-1m1.25s"),
            ("1001ns", "1.001\u{b5}s"),
            ("10s", "10s"),
        ] {
            assert_eq!(duration_text(duration(text).unwrap()), shown);
        }
        assert!(
            ["1d", "", "5", "--1s", "-+1s"]
                .iter()
                .all(|text| duration(text).is_none())
        );
    }

    #[test]
    fn a_prefix_chooses_an_integers_base() {
        assert_eq!(
            ["0x10", "-010", "0", "+9"].map(integer),
            [Some(16), Some(-8), Some(0), Some(9)]
        );
        assert!(
            ["09", "", "0x-1", "é1", "1.0"]
                .iter()
                .all(|text| integer(text).is_none())
        );
    }

    #[test]
    fn cpu_sets_count_each_cpu_once() {
        let set = |text| CpuSet::parse(text).unwrap();
        assert_eq!(set("4,0-2,1-3,8").count(), 6);
        assert!(set("1-2").is_within(&set("0-1,2-3")) && !set("3-4").is_within(&set("0-3")));
        assert!(
            ["0, 1", "1-0", "a", "0,", "-1"]
                .iter()
                .all(|text| CpuSet::parse(text).is_none())
        );
    }
}
