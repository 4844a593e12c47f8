//! Why the command line of a unit cannot be worked out from its files.

use crate::base::{HostPath, Place};

/// Longer than any command that the kernel runs. Expansion stops here, so variables cannot use up memory.
pub const LONGEST_COMMAND: usize = 2 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unknown {
    #[error("the unit is masked")]
    Masked,
    #[error("the unit has no ExecStart")]
    NoCommand,
    #[error("the unit has more than one ExecStart command")]
    SeveralCommands,
    #[error("systemd cannot read the ExecStart at {0}: {1}")]
    BadCommand(Place, String),
    #[error("the ExecStart at {0} runs in a shell")]
    Shell(Place),
    #[error("the value of the specifier %{0} is not known from files")]
    Specifier(char),
    #[error("systemd sets ${0} only when the unit starts")]
    Variable(String),
    #[error("the environment file {0} is missing, so the unit cannot start")]
    MissingFile(HostPath),
    #[error("the environment file {0} is not UTF-8 text, so the unit cannot start")]
    NotText(HostPath),
    #[error("a comment in {0} ends in a backslash, which releases of systemd read differently")]
    Ambiguous(HostPath),
    #[error("it is longer than Linux allows")]
    TooLong,
    #[error("{0}")]
    Unreadable(String),
}

impl From<std::io::Error> for Unknown {
    fn from(error: std::io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}
