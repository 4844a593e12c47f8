//! How a command ends.

use mcfgd_core::base::Diagnostic;
use mcfgd_engine::{Fault, store::StoreError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Refused = 1,
    RolledBack = 3,
    NeedsAPerson = 4,
}

/// What ends a command before it has a result.
pub enum Error {
    /// The arguments or the manifests are wrong.
    Input(Diagnostic),
    Host(Fault),
}

impl Error {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Host(fault) if fault.needs_a_person() => Exit::NeedsAPerson,
            _ => Exit::Refused,
        }
    }

    pub fn into_diagnostic(self) -> Diagnostic {
        match self {
            Self::Input(diagnostic) => diagnostic,
            Self::Host(fault) => fault.describe(),
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Input(diagnostic)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Host(fault)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Host(error.into())
    }
}
