//! SHA-256 sums.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::text;

const DIGITS: usize = 64;

/// In lowercase hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(text::hex(&Sha256::digest(bytes)))
    }

    pub fn parse(digits: &str) -> Option<Self> {
        let is_digest =
            digits.len() == DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_digest.then(|| Self(digits.to_owned()))
    }

    /// The first `digits` digits, for names.
    pub fn short(&self, digits: usize) -> &str {
        self.0.get(..digits).unwrap_or(&self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
