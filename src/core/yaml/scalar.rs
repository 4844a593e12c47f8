//! What an unquoted or tagged scalar means to Kubernetes.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::Value;

/// Whether `c` may stand for itself in a file. The rest is refused by Kubernetes' parser or, worse, taken for a line
/// break that no editor shows, so that a key could hide in a comment.
pub fn is_literal(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r')
        || !(c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}'))
}

/// The value of unquoted `text`, or `None` where it is a string.
pub fn plain(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Value::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Value::Float(f64::NEG_INFINITY),
        _ if text.starts_with("._") => return None,
        _ if text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) => {
            let number = text.replace('_', "");
            return integer(&number)
                .map(Value::Int)
                .or_else(|| float(&number).map(Value::Float));
        }
        _ => return None,
    })
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    // `from_str_radix` would accept a second sign.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let number = if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    };
    (number >= i64::MIN.into()).then_some(number)
}

fn float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The value of `text` under the tag `!!name`, or `None` where it is not of that type.
pub fn tagged(name: &str, text: &str) -> Option<Value> {
    match (name, plain(text)) {
        ("binary", _) => {
            let bytes = BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .ok()?;
            String::from_utf8(bytes).ok().map(Value::String)
        }
        ("float", Some(Value::Int(number))) => Some(Value::Float(number as f64)),
        ("null", value @ Some(Value::Null))
        | ("bool", value @ Some(Value::Bool(_)))
        | ("int", value @ Some(Value::Int(_)))
        | ("float", value @ Some(Value::Float(_))) => value,
        ("null" | "bool" | "int" | "float", _) => None,
        _ => Some(Value::String(text.to_owned())),
    }
}
