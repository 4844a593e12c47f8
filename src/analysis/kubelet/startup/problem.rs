//! What is wrong with a configuration, before it is known which file is to blame.

use mcfgd_core::base::{Diagnostic, Severity};

use crate::kubelet::schema::key::Key;

/// What would happen if the kubelet were given the configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consequence {
    /// The kubelet would not start.
    Stops,
    /// The kubelet would run as if the key were not there.
    Ignored,
    /// The kubelet would run, and the node would be of no use.
    Unusable,
    /// Perhaps nothing, so the problem is only a warning.
    Uncertain,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub consequence: Consequence,
    /// The keys whose values cause the problem.
    pub keys: Vec<Key>,
    pub cause: String,
    pub remedy: String,
    /// The problem is the key's name, not its value. `extraKubeletKeys` can allow such a name.
    pub is_in_name: bool,
}

impl Problem {
    pub fn new(
        consequence: Consequence,
        keys: Vec<Key>,
        cause: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            consequence,
            keys,
            cause: cause.into(),
            remedy: remedy.into(),
            is_in_name: false,
        }
    }

    pub(crate) fn in_name(
        consequence: Consequence,
        key: Key,
        cause: String,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            is_in_name: true,
            ..Self::new(consequence, vec![key], cause, remedy)
        }
    }

    /// An error, unless the consequence is uncertain. The caller adds the place.
    pub fn diagnostic(&self) -> Diagnostic {
        match self.consequence {
            Consequence::Stops => {
                Diagnostic::error(format!("the kubelet would not start: {}", self.cause))
            }
            Consequence::Ignored | Consequence::Unusable => Diagnostic::error(&self.cause),
            Consequence::Uncertain => Diagnostic::warning(&self.cause),
        }
        .help(&self.remedy)
        .waivable()
    }
}

/// Makes a warning of `diagnostic`. Its message then starts with the `condition` under which it holds.
pub fn as_warning(diagnostic: Diagnostic, condition: &str) -> Diagnostic {
    Diagnostic {
        severity: Severity::Warning,
        message: format!("{condition}, {}", diagnostic.message),
        ..diagnostic
    }
}

/// Whether `word` is so near to `known` that it is surely a typo, and not a name that mcfgd has not heard of.
pub fn is_typo(word: &str, known: &str) -> bool {
    strsim::damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase()) <= 2
}
