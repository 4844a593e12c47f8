//! How a reconcile ended.

use serde::Serialize;

use crate::{
    base::{Diagnostic, Diagnostics},
    host::{DiskError, systemd::BusError},
    plan::Plan,
    render::Skipped,
    store::{Ending, Record, StoreError},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Unchanged,
    Applied,
    /// Written; it is verified on the next boot.
    Rebooting,
    /// Nothing is written until the pods have gone.
    Draining,
    /// Not tried, for a reason that `status` gives.
    Held,
    /// Not tried, as the input is still changing.
    Superseded,
    Refused,
    RolledBack,
    /// Rolled back, and still not healthy.
    Failed,
}

pub struct Report {
    pub outcome: Outcome,
    pub plan: Option<Plan>,
    pub skipped: Vec<Skipped>,
    pub diagnostics: Diagnostics,
    /// The history's entry, if it came to a change.
    pub record: Option<Record>,
    /// What else the operator should know, such as what a drain waits for.
    pub notes: Vec<String>,
    /// Whether all on the node that was to be verified has been.
    pub verified: bool,
    /// For [`Goal::Follow`](super::Goal::Follow).
    pub last_revision: u64,
}

impl Report {
    pub(super) fn new(outcome: Outcome) -> Self {
        let diagnostics = Diagnostics::default();
        Self {
            outcome,
            plan: None,
            skipped: Vec::new(),
            diagnostics,
            record: None,
            notes: Vec::new(),
            verified: false,
            last_revision: 0,
        }
    }

    pub fn refused(diagnostics: Diagnostics) -> Self {
        Self {
            diagnostics,
            ..Self::new(Outcome::Refused)
        }
    }

    pub(super) fn draining(waits_for: Vec<String>) -> Self {
        Self {
            notes: waits_for,
            ..Self::new(Outcome::Draining)
        }
    }

    pub(super) fn of(record: Record) -> Self {
        let outcome = match record.result {
            Ending::Applied | Ending::Unverified => Outcome::Applied,
            Ending::RolledBack => Outcome::RolledBack,
            Ending::Failed | Ending::Other => Outcome::Failed,
        };
        Self {
            record: Some(record),
            ..Self::new(outcome)
        }
    }
}

/// The machine, rather than the input, stopped the work.
#[derive(Debug)]
pub struct Fault {
    pub diagnostic: Diagnostic,
    /// False where nothing was changed and the state is sound.
    pub needs_a_person: bool,
}

impl Fault {
    /// The same fault, in the middle of a change. The journal stays, so the next run carries on.
    pub(super) fn midway(self) -> Self {
        let Diagnostic { message, help, .. } = self.diagnostic;
        let remedy = format!(
            "{}; then `mcfgd apply` or the daemon finishes it",
            help.unwrap_or_default()
        );
        Self {
            diagnostic: Diagnostic::error(format!("a change is unfinished: {message}"))
                .help(remedy),
            needs_a_person: true,
        }
    }
}

impl From<Diagnostic> for Fault {
    fn from(diagnostic: Diagnostic) -> Self {
        Self {
            diagnostic,
            needs_a_person: false,
        }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self {
            needs_a_person: !matches!(error, StoreError::Disk(_)),
            diagnostic: error.into(),
        }
    }
}

impl From<DiskError> for Fault {
    fn from(error: DiskError) -> Self {
        Diagnostic::from(error).into()
    }
}

impl From<BusError> for Fault {
    fn from(error: BusError) -> Self {
        Diagnostic::from(error).into()
    }
}
