//! What is wrong with a configuration, before it is known whose fault that is.

use super::schema::Key;
use crate::base::{Diagnostic, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    Stops,
    /// The kubelet would run as if the key were not there.
    Ignored,
    /// The kubelet would run, and the node would be of no use.
    Unusable,
    /// Only worth a warning.
    Doubtful,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub harm: Harm,
    /// The keys whose values make the fault.
    pub keys: Vec<Key>,
    pub cause: String,
    pub remedy: String,
    /// The fault lies in the key's name, which a kubelet that mcfgd does not know may well have.
    pub is_in_name: bool,
}

impl Fault {
    pub fn new(
        harm: Harm,
        keys: Vec<Key>,
        cause: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            harm,
            keys,
            cause: cause.into(),
            remedy: remedy.into(),
            is_in_name: false,
        }
    }

    pub fn in_name(harm: Harm, key: Key, cause: String, remedy: impl Into<String>) -> Self {
        Self {
            is_in_name: true,
            ..Self::new(harm, vec![key], cause, remedy)
        }
    }

    /// An error unless the fault is only doubtful. It has no place yet.
    pub fn diagnostic(&self) -> Diagnostic {
        match self.harm {
            Harm::Stops => {
                Diagnostic::error(format!("the kubelet would not start: {}", self.cause))
            }
            Harm::Ignored | Harm::Unusable => Diagnostic::error(&self.cause),
            Harm::Doubtful => Diagnostic::warning(&self.cause),
        }
        .help(&self.remedy)
    }
}

/// `diagnostic` as a warning, with the reason why it is no more than that.
pub fn excused(diagnostic: Diagnostic, reason: &str) -> Diagnostic {
    Diagnostic {
        severity: Severity::Warning,
        message: format!("{reason}, {}", diagnostic.message),
        ..diagnostic
    }
}

/// Whether `word` is so near to `known` that it can hardly be another name that mcfgd has not heard of.
pub fn is_slip(word: &str, known: &str) -> bool {
    strsim::damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase()) <= 2
}
