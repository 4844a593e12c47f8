//! Kubernetes quantities such as `500m` and `1Gi`.

use std::fmt;

/// One, in the billionths that a quantity counts.
pub const UNIT: i128 = 1_000_000_000;
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Notation {
    Binary,
    Decimal,
    Exponent,
}

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    /// Rounded away from zero, and saturated.
    pub nanos: i128,
    /// Whether the kubelet can take it as an integer. That goes by spelling: `512Mi` is one, `0.5Gi` is not.
    pub is_integer: bool,
    notation: Notation,
}

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.is_empty() || fraction.contains('.') {
            return None;
        }
        let position = |suffixes: &[&str]| {
            (0..)
                .zip(suffixes)
                .find(|(_, known)| **known == suffix)
                .map(|(at, _)| at)
        };
        let (notation, tens, twos): (_, i64, i64) = match (position(&DECIMAL), position(&BINARY)) {
            (Some(at), _) => (Notation::Decimal, at * 3 - 9, 0),
            (_, Some(at)) => (Notation::Binary, 0, at * 10),
            _ => (
                Notation::Exponent,
                suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
                0,
            ),
        };

        // Digits beyond these cannot change a verdict, and would overflow.
        let kept = &fraction[..fraction.len().min(12)];
        let append =
            |sum: i128, digit: u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
        let mantissa = whole
            .bytes()
            .chain(kept.bytes())
            .fold(0, append)
            .saturating_mul(1 << twos);
        let scale = tens + 9 - kept.len() as i64;
        let factor = 10i128.saturating_pow(scale.unsigned_abs().min(39) as u32);
        let size = match scale {
            0.. => mantissa.saturating_mul(factor),
            _ => mantissa / factor + i128::from(mantissa % factor != 0),
        };

        let digits = whole.trim_start_matches('0').len().max(1) as i64;
        let is_integer = match notation {
            Notation::Binary => fraction.is_empty() && digits + twos * 3 / 10 <= 14,
            _ => digits + fraction.len() as i64 <= 18 && tens >= fraction.len() as i64,
        } && size / UNIT <= i64::MAX.into();
        Some(Self {
            nanos: if text.starts_with('-') { -size } else { size },
            is_integer,
            notation,
        })
    }

    /// An amount of memory or storage, for messages.
    pub fn bytes(nanos: i128) -> Self {
        Self {
            nanos,
            is_integer: nanos % UNIT == 0,
            notation: Notation::Binary,
        }
    }
}

/// The spelling that Kubernetes prints: the same notation, with the largest suffix that leaves no fraction.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reduced = |mut number: i128, by: i128, most: usize| {
            let mut steps = 0;
            while number % by == 0 && steps < most {
                number /= by;
                steps += 1;
            }
            (number, steps)
        };
        if self.nanos == 0 {
            return f.write_str("0");
        }
        if self.notation == Notation::Binary
            && self.nanos % UNIT == 0
            && (self.nanos / UNIT).abs() >= 1024
        {
            let (number, steps) = reduced(self.nanos / UNIT, 1024, BINARY.len() - 1);
            return write!(f, "{number}{}", BINARY[steps]);
        }
        match reduced(self.nanos, 1000, DECIMAL.len() - 1) {
            (number, steps) if self.notation != Notation::Exponent || steps == 3 => {
                write!(f, "{number}{}", DECIMAL[steps])
            }
            (number, steps) => write!(f, "{number}e{}", steps as i64 * 3 - 9),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_as_kubernetes_does() {
        for (text, shown) in [
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("2000", "2k"),
            ("104857600", "104857600"),
            (".5", "500m"),
            ("+1e+10", "10e9"),
            ("-1.Gi", "-1Gi"),
            ("Mi", "0"),
            ("1E", "1E"),
            ("1e-20", "1e-9"),
        ] {
            assert_eq!(Quantity::parse(text).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn refuses_other_suffixes() {
        for text in [
            "", "1GB", "1K", "1 Gi", "1e", "1e3Ki", "<5", "1.2.3", "5%", "1gi", "é",
        ] {
            assert!(Quantity::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn an_integer_is_known_by_its_spelling() {
        let is_integer = |text: &str| Quantity::parse(text).unwrap().is_integer;
        assert!(["512Mi", "1.5M", "1e9", "0"].into_iter().all(is_integer));
        assert!(
            ![
                "0.5Gi",
                "100m",
                "1.0",
                "100Ti",
                "1e999999999",
                &"9".repeat(99)
            ]
            .into_iter()
            .any(is_integer)
        );
    }
}
