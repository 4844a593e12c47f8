//! A checksum at the end of a JSON object, so that damage which leaves the JSON valid is noticed too.

use mcfgd_core::base::Digest;

const OPENING: &[u8] = b",\"sha256\":\"";
const CLOSING: &[u8] = b"\"}";
const DIGITS: usize = 64;

/// `json` is an object with at least one field.
pub fn add(mut json: Vec<u8>) -> Vec<u8> {
    json.pop();
    let digest = Digest::of(&json);
    [&json, OPENING, digest.short(DIGITS).as_bytes(), CLOSING].concat()
}

/// Whether the checksum is right. `None` if there is none.
pub fn is_intact(json: &[u8]) -> Option<bool> {
    let rest = json.trim_ascii_end().strip_suffix(CLOSING)?;
    let (rest, digits) = rest.split_at_checked(rest.len().checked_sub(DIGITS)?)?;
    let body = rest.strip_suffix(OPENING)?;
    Some(Digest::of(body).short(DIGITS).as_bytes() == digits)
}
