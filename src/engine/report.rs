//! How a reconcile ended.

use mcfgd_analysis::plan::Plan;
use mcfgd_core::{
    base::Diagnostics,
    render::Skipped,
    stored::{Ending, Record, State},
};
use serde::Serialize;

use super::state::Verification;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Unchanged,
    Applied,
    /// Written; it is verified on the next boot.
    Rebooting,
    /// Nothing is written until the pods have gone.
    Draining,
    /// Not tried yet, for a reason that `status` gives.
    #[serde(rename = "held")]
    Waiting,
    /// Not tried, as the manifests are still being written.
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
    /// Of the node as the reconcile left it.
    pub verification: Verification,
    /// For [`Goal::Follow`](super::Goal::Follow).
    pub last_revision: u64,
}

impl Report {
    pub(super) fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            plan: None,
            skipped: Vec::new(),
            diagnostics: Diagnostics::default(),
            record: None,
            notes: Vec::new(),
            verification: Verification::Missing,
            last_revision: 0,
        }
    }

    pub fn refused(diagnostics: impl Into<Diagnostics>) -> Self {
        Self {
            diagnostics: diagnostics.into(),
            ..Self::new(Outcome::Refused)
        }
    }

    pub(super) fn waiting(outcome: Outcome, waits_for: Vec<String>) -> Self {
        Self {
            notes: waits_for,
            ..Self::new(outcome)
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

    /// An undo is applied, but to its reader it is a rollback.
    pub(crate) fn of_undo(record: Record, state: &State) -> Self {
        let is_broken = state.proof.broken().is_some();
        Self {
            outcome: if is_broken {
                Outcome::Failed
            } else {
                Outcome::RolledBack
            },
            ..Self::of(record)
        }
    }

    /// Whether the node has what was asked for, and all of its configuration is verified.
    pub fn is_verified(&self) -> bool {
        let passed = self
            .record
            .as_ref()
            .is_some_and(|record| record.result == Ending::Applied);
        self.verification == Verification::Complete
            && (passed || self.outcome == Outcome::Unchanged)
    }
}
