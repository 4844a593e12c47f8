//! Text from a service's log.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Censor;

/// One line. It may hold anything that the service knows, so it is no string and has no `Display`: causes, reasons
/// and events are strings, and it cannot become part of one.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LogLine(String);

impl LogLine {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.0.contains(words)
    }

    pub fn censored(&self, censor: &Censor) -> Self {
        Self(censor.text(&self.0))
    }

    /// The only way to the text. clippy.toml forbids it wherever no reason is given.
    pub fn disclose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for LogLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<log line>")
    }
}
