//! A fault of the host: its disk, D-Bus, the API server or the state folder.
//!
//! A fault of the input is a [`Diagnostic`]. There is no way to make a `Fault` from one, so a manifest is never
//! blamed for the host, nor the host for a manifest.

use std::fmt;

use mcfgd_api::ApiError;
use mcfgd_core::base::Diagnostic;
use mcfgd_host::{DiskError, systemd::BusError};

use crate::store::StoreError;

#[derive(Clone, Debug)]
pub struct Fault {
    kind: Kind,
    diagnostic: Box<Diagnostic>,
    /// It came in the middle of a change, whose journal is still open.
    is_midway: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// D-Bus or the API server does not answer, and may be back in a moment.
    Outage,
    /// The disk or systemd answered with an error.
    Error,
    /// The state folder is damaged, or from a newer release.
    UnusableState,
}

impl Fault {
    fn new(kind: Kind, diagnostic: Diagnostic) -> Self {
        Self {
            kind,
            diagnostic: Box::new(diagnostic),
            is_midway: false,
        }
    }

    /// The same fault, in the middle of a change. The journal stays, so the next run carries on.
    pub(crate) fn midway(self) -> Self {
        Self {
            is_midway: true,
            ..self
        }
    }

    pub fn is_outage(&self) -> bool {
        self.kind == Kind::Outage
    }

    /// False where nothing was changed and the state is sound.
    pub fn needs_a_person(&self) -> bool {
        self.is_midway || self.kind == Kind::UnusableState
    }

    /// The cause and the remedy, for printing.
    pub fn describe(&self) -> Diagnostic {
        let Diagnostic { message, help, .. } = &*self.diagnostic;
        if !self.is_midway {
            return (*self.diagnostic).clone();
        }
        let remedy = help.as_deref().unwrap_or("mend that");
        Diagnostic::error(format!("a change is unfinished: {message}")).help(format!(
            "{remedy}; then `mcfgd apply` or the daemon finishes it"
        ))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe().fmt(f)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Disk(error) => error.into(),
            other => Self::new(Kind::UnusableState, other.into()),
        }
    }
}

impl From<DiskError> for Fault {
    fn from(error: DiskError) -> Self {
        Self::new(Kind::Error, error.into())
    }
}

impl From<BusError> for Fault {
    fn from(error: BusError) -> Self {
        let kind = if error.is_outage() {
            Kind::Outage
        } else {
            Kind::Error
        };
        Self::new(kind, error.into())
    }
}

impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        Self::new(Kind::Outage, Diagnostic::error(error.to_string()))
    }
}
